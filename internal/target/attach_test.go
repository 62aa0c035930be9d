package target

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"
)

func TestDecoupledOutputNeverWaitsAndMarksWhatItLeavesOut(t *testing.T) {
	reader, writer := io.Pipe()
	var notes strings.Builder
	streams, flush := Streams{Out: writer, Err: &notes}.Decoupled(t.Context())
	for range mostQueued>>20 + 3 {
		if _, err := streams.Out.Write(bytes.Repeat([]byte{'x'}, 1<<20)); err != nil {
			t.Fatal(err)
		}
	}
	go func() { writer.CloseWithError(flush()) }()
	if n, err := io.Copy(io.Discard, reader); n != mostQueued || err != nil || !strings.Contains(notes.String(), "3145728 bytes of output are missing") {
		t.Errorf("got %d bytes, %v, and the notes %q", n, err, notes.String())
	}
}

func TestDecoupledStreamsReportABrokenOutputAndWithholdTheInputsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		reader.Close()
		ctx, cancel := context.WithCancel(t.Context())
		streams, _ := Streams{In: strings.NewReader("typed"), Out: writer}.Decoupled(ctx)
		input := make(chan []byte, 1)
		go func() {
			all, _ := io.ReadAll(streams.In)
			input <- all
		}()
		_, _ = streams.Out.Write([]byte("first"))
		synctest.Wait()
		if _, err := streams.Out.Write([]byte("second")); !errors.Is(err, io.ErrClosedPipe) || len(input) > 0 {
			t.Errorf("the write gave %v, and the input has ended %d times", err, len(input))
		}
		if cancel(); string(<-input) != "typed" {
			t.Error("the input was not passed on")
		}
	})
}
