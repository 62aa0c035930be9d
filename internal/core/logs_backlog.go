package core

import (
	"container/heap"
	"context"
	"sync"

	"tutti/internal/stack"
)

const (
	// batchSize bounds the lines that are sent at once, by their weight.
	batchSize = 128 << 10
	// readAhead bounds those that wait for their turn in a merge. Without any, an engine would be asked for one
	// instance's log at a time wherever the instances have not written at the same time.
	readAhead = 32 << 20
)

// weight is about the memory that a line takes.
func weight(line *stack.LogLine) int { return len(line.Data) + 100 }

// batcher collects lines until they weigh enough to be passed on.
type batcher struct {
	lines      []stack.LogLine
	size, full int
	// pass takes the lines, and returns the slice to go on with.
	pass func([]stack.LogLine) ([]stack.LogLine, error)
}

func (b *batcher) add(line *stack.LogLine) error {
	if b.lines, b.size = append(b.lines, *line), b.size+weight(line); b.size < b.full {
		return nil
	}
	return b.flush()
}

func (b *batcher) flush() (err error) {
	if len(b.lines) > 0 {
		b.size = 0
		b.lines, err = b.pass(b.lines)
	}
	return err
}

// backlog merges what the instances have written so far.
func (f *logFollower) backlog(ctx context.Context, out *batcher) error {
	ctx, cancel := context.WithCancel(ctx)
	var readers sync.WaitGroup
	defer readers.Wait()
	defer cancel()
	instances := f.instances()
	share := readAhead / max(1, len(instances))
	size := min(batchSize/2, share/4)
	if len(instances) == 1 {
		share = 4 * size
	}
	sources := make([]*logSource, len(instances))
	for i, instance := range instances {
		c, source := &cursor{}, &logSource{ahead: make(chan []stack.LogLine, share/max(1, size)), spent: make(chan []stack.LogLine, 4)}
		f.cursors[instance.ID], sources[i] = c, source
		readers.Go(func() { f.readBacklog(ctx, instance, c, source, size) })
	}
	if err := mergeByTime(sources, out); err != nil {
		return err
	}
	return context.Cause(ctx)
}

func (f *logFollower) readBacklog(ctx context.Context, instance stack.Instance, c *cursor, to *logSource, size int) {
	defer close(to.ahead)
	lines := f.query.LogRange
	lines.Follow = false
	// Even with nothing to show, the last line tells where to go on from.
	silent := lines.Tail != nil && *lines.Tail == 0
	if silent {
		lines.Tail = new(1)
	}
	out := batcher{full: size, pass: func(batch []stack.LogLine) ([]stack.LogLine, error) {
		select {
		case to.ahead <- batch:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		select {
		case spent := <-to.spent:
			return spent[:0], nil
		default:
			return make([]stack.LogLine, 0, len(batch)), nil
		}
	}}
	f.read(ctx, instance, c, lines, func(line stack.LogLine) error {
		if silent && (!line.Note || !c.unreadable) {
			return nil
		}
		return out.add(&line)
	})
	_ = out.flush() // it fails only at the end
}

// logSource is one instance's log, in batches that are not empty. Those that have been merged go back to its reader.
type logSource struct {
	ahead, spent chan []stack.LogLine
	batch        []stack.LogLine
	next         int
}

func (s *logSource) head() *stack.LogLine { return &s.batch[s.next] }

// advance reports whether there is another line.
func (s *logSource) advance() (more bool) {
	if s.next++; s.next < len(s.batch) {
		return true
	}
	if s.batch != nil {
		select {
		case s.spent <- s.batch:
		default:
		}
	}
	s.next = 0
	s.batch, more = <-s.ahead
	return more
}

func mergeByTime(sources []*logSource, out *batcher) error {
	var open sourceHeap
	for _, source := range sources {
		if source.advance() {
			heap.Push(&open, source)
		}
	}
	for len(open) > 0 {
		line := open[0].head()
		if err := out.add(line); err != nil {
			return err
		}
		// The pieces of a long line stay together.
		if complete := line.Complete(); !open[0].advance() {
			heap.Pop(&open)
		} else if complete {
			heap.Fix(&open, 0)
		}
	}
	return out.flush()
}

type sourceHeap []*logSource

func (h sourceHeap) Len() int           { return len(h) }
func (h sourceHeap) Less(i, j int) bool { return h[i].head().Time.Before(h[j].head().Time) }
func (h sourceHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *sourceHeap) Push(x any)        { *h = append(*h, x.(*logSource)) }

func (h *sourceHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
