package supervisor

import (
	"context"
	"errors"
	"io"
	"os"
	"syscall"
	"testing"
)

func openDescriptors(t *testing.T) int {
	t.Helper()
	entries, err := os.ReadDir("/dev/fd")
	if err != nil {
		t.Fatal(err)
	}
	return len(entries)
}

func TestStreamsTakeTheDescriptorsThatTheBudgetCounts(t *testing.T) {
	before := openDescriptors(t)
	for _, spec := range []Spec{{}, {TTY: true}, {OpenStdin: true}, {TTY: true, OpenStdin: true}} {
		if _, err := startWithStdio(spec, Size{}, func([]uintptr) error { return syscall.ENOENT }); !errors.Is(err, syscall.ENOENT) {
			t.Fatal(err)
		}
		streams, err := startWithStdio(spec, Size{}, func([]uintptr) error { return nil })
		if err != nil {
			t.Fatal(err)
		}
		held := openDescriptors(t) - before
		if streams.close(); held != spec.descriptors() || openDescriptors(t) != before {
			t.Errorf("%+v held %d descriptors, and left %d", spec, held, openDescriptors(t)-before)
		}
	}
}

func TestInputThatIsGivenUpDoesNotBlockTheNext(t *testing.T) {
	var stdin *os.File
	streams, err := startWithStdio(Spec{OpenStdin: true}, Size{}, func(streams []uintptr) error {
		descriptor, err := syscall.Dup(int(streams[0]))
		stdin = os.NewFile(uintptr(descriptor), "stdin")
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	defer stdin.Close()
	ctx, giveUp := context.WithCancel(t.Context())
	go func() {
		_, _ = stdin.Read(make([]byte, 1)) // the write has begun
		giveUp()
	}()
	if err := streams.write(ctx, make([]byte, 8<<20)); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	go func() {
		_ = streams.write(t.Context(), []byte("x")) // what is read tells
		streams.close()
	}()
	if read, err := io.ReadAll(stdin); err != nil || read[len(read)-1] != 'x' {
		t.Errorf("the next input did not arrive: %v", err)
	}
}
