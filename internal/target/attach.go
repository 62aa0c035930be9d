package target

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"sync"

	"tutti/internal/host/background"
	"tutti/internal/host/terminal"
	"tutti/internal/stack"
)

// Attacher is Sessions that can join the streams of an instance's own program.
type Attacher interface {
	// Stdio says how a running instance's streams are set up.
	Stdio(ctx context.Context, instance stack.Instance) (Stdio, error)
	// Attach shows the last RecentLines of the present run, and stays until that ends or ctx does. It returns the run's exit
	// code. streams has a Terminal if the instance has one, of no size if the user has none, and In only if its input is open.
	// The end of In is not passed on. The caller looks for the detach keys; they are for an engine that has some of its own.
	Attach(ctx context.Context, instance stack.Instance, streams Streams, detachKeys string) (int, error)
}

// Stdio is the `tty` and the `stdin_open` that an instance was created with.
type Stdio struct{ TTY, OpenStdin bool }

// RecentLines is how much of the earlier output an attachment begins with.
const RecentLines = 20

// Replay shows output from before an attachment.
func (s Streams) Replay(stderr bool, output []byte) error {
	_, err := s.Output(stderr).Write(terminal.WithoutQueries(output))
	return err
}

// Output returns Err or Out.
func (s Streams) Output(stderr bool) io.Writer {
	if stderr {
		return s.Err
	}
	return s.Out
}

// Nudged is a size to pass through on the way to s, so that a program draws itself again even if it has that size already.
func (s Size) Nudged() Size { return Size{Rows: s.Rows + 1, Columns: s.Columns} }

// Decoupled returns streams for a runtime that would hold a program up for a slow reader, and hang up at the end of the
// input. Their input lasts as long as ctx. Their output never waits: what does not fit in a buffer is left out, with a
// note. flush returns when the rest has been written, or ctx ends.
func (s Streams) Decoupled(ctx context.Context) (_ Streams, flush func() error) {
	q := &outputQueue{streams: s, done: make(chan struct{})}
	go q.drain(ctx)
	if s.Out, s.Err = (queueWriter{q, false}), (queueWriter{q, true}); s.In != nil {
		s.In = io.MultiReader(s.In, untilDone{ctx})
	}
	return s, func() error {
		q.mu.Lock()
		q.closed = true
		q.noteLoss()
		q.mu.Unlock()
		q.changed.Fire()
		select {
		case <-q.done:
			return q.err
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

type untilDone struct{ ctx context.Context }

func (u untilDone) Read([]byte) (int, error) {
	<-u.ctx.Done()
	return 0, io.EOF
}

const mostQueued = 16 << 20

type chunk struct {
	stderr bool
	data   []byte
}

type outputQueue struct {
	streams Streams
	changed background.Signal
	done    chan struct{}

	mu     sync.Mutex
	chunks []chunk
	// queued counts the bytes that have yet to be written, and lost those left out since the last note.
	queued, lost int
	closed       bool
	err          error
}

type queueWriter struct {
	*outputQueue
	stderr bool
}

func (w queueWriter) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.err != nil:
		return 0, w.err
	case w.queued+len(data) > mostQueued, w.lost > 0 && w.queued > mostQueued/2: // one long gap is better than many
		w.lost += len(data)
	default:
		w.noteLoss()
		w.add(w.stderr, data)
	}
	return len(data), nil
}

func (q *outputQueue) add(stderr bool, data []byte) {
	if last := len(q.chunks) - 1; last >= 0 && q.chunks[last].stderr == stderr && len(q.chunks[last].data) < 32<<10 {
		q.chunks[last].data = append(q.chunks[last].data, data...)
	} else {
		q.chunks = append(q.chunks, chunk{stderr, bytes.Clone(data)})
	}
	q.queued += len(data)
	q.changed.Fire()
}

func (q *outputQueue) noteLoss() {
	if q.lost > 0 {
		q.add(true, fmt.Appendf(nil, "\r\n[tutti] %d bytes of output are missing here: they came faster than they were read; `tutti logs` has them\r\n", q.lost))
		q.lost = 0
	}
}

func (q *outputQueue) drain(ctx context.Context) {
	defer close(q.done)
	for {
		changed := q.changed.Wait()
		q.mu.Lock()
		chunks, closed := q.chunks, q.closed
		q.chunks = nil
		q.mu.Unlock()
		for _, c := range chunks {
			_, err := q.streams.Output(c.stderr).Write(c.data)
			q.mu.Lock()
			q.queued, q.err = q.queued-len(c.data), err
			q.mu.Unlock()
			if err != nil {
				return
			}
		}
		if closed {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}
