package process

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"testing"

	"tutti/internal/target"
)

func TestATetheredProgramEndsWithItsChildren(t *testing.T) {
	output, out, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	ctx, cancel := context.WithCancelCause(t.Context())
	ended, lost := make(chan error), errors.New("lost")
	go func() {
		defer out.Close()
		script := `trap "echo told; exit" TERM; (trap "" TERM; echo started; exec sleep 600) & wait`
		_, err := New(t.TempDir(), nil, nil, nil).runTethered(ctx, []string{"sh", "-c", script}, "/", os.Environ(), target.Streams{Out: out})
		ended <- err
	}()
	lines := bufio.NewReader(output)
	if line, err := lines.ReadString('\n'); line != "started\n" {
		t.Fatal(line, err)
	}
	if cancel(lost); !errors.Is(<-ended, lost) {
		t.Error("the run does not say why it has ended")
	}
	// The output ends only once the child that ignores SIGTERM has gone too.
	if rest, err := io.ReadAll(lines); string(rest) != "told\n" {
		t.Errorf("the program has said %q, %v", rest, err)
	}
}
