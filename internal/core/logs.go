package core

import (
	"container/heap"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"tutti/internal/stack"
	"tutti/internal/target"
)

// LogQuery selects the output of a stack.
type LogQuery struct {
	Selection
	stack.LogRange
	// Operation lifts Since for the instances that it created, whose engine's clock may lag behind this one.
	Operation string
	// UntilQuiet ends a follow once no selected instance runs and no operation does.
	UntilQuiet bool
}

// Logs sends the selected lines in batches. What is already written comes first, merged by time.
func (m *Manager) Logs(ctx context.Context, ref Ref, query LogQuery, send func([]stack.LogLine) error) error {
	c, release := m.acquire(ref)
	defer release()
	if err := c.observeAs(ctx, ref, query.Selection); err != nil {
		return err
	}
	if mute, ok := c.target.(target.Mute); ok && mute.NoLogs() != nil {
		return mute.NoLogs()
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if query.Follow = query.Follow && (query.Until.IsZero() || time.Now().Before(query.Until)); query.Follow && !query.Until.IsZero() {
		time.AfterFunc(time.Until(query.Until), cancel)
	}
	// The small buffer is all that a reader who stalls can make the daemon hold.
	f := &logFollower{stack: c, query: query, lines: make(chan stack.LogLine, 64), cursors: map[string]*cursor{}}
	done := make(chan error, 1)
	go func() {
		defer close(f.lines)
		done <- f.run(ctx)
	}()
	for line := range f.lines {
		batch := []stack.LogLine{line}
		for size := len(line.Data); len(f.lines) > 0 && size < 256<<10; size += len(line.Data) + 100 {
			line = <-f.lines
			batch = append(batch, line)
		}
		if err := send(batch); err != nil {
			return err
		}
	}
	if err := <-done; query.Until.IsZero() || time.Now().Before(query.Until) || !query.Follow {
		return err
	}
	return nil
}

type logFollower struct {
	stack   *controller
	query   LogQuery
	lines   chan stack.LogLine
	cursors map[string]*cursor
}

// cursor is how far an instance's log has been sent. Only the goroutine that reads that log uses it.
type cursor struct {
	last time.Time
	// unreadable is set for a log that gave an error, so that it is reported once.
	unreadable bool
}

func (f *logFollower) emit(ctx context.Context, line stack.LogLine) error {
	select {
	case f.lines <- line:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (f *logFollower) instances() []stack.Instance {
	var instances []stack.Instance
	for _, instance := range selected(f.stack.view.All(), f.query.Services, f.query.Index) {
		if !instance.OneOff || instance.Kind == stack.Process && (instance.PID != 0 || !instance.Live()) {
			instances = append(instances, instance)
		}
	}
	return instances
}

// read passes on one stretch of an instance's log. A log that cannot be read gets a note in place of its lines.
func (f *logFollower) read(ctx context.Context, instance stack.Instance, c *cursor, lines stack.LogRange, emit func(stack.LogLine) error) {
	if op := f.stack.operation(f.query.Operation); op != nil && !op.preexisting[instance.ID] {
		lines.Since = time.Time{}
	}
	if !c.last.IsZero() {
		lines.Since = c.last.Add(time.Nanosecond)
	}
	err := f.stack.target.Logs(ctx, instance, lines, func(line stack.LogLine) error {
		if line.Time.After(c.last) {
			c.last = line.Time
		}
		return emit(line)
	})
	if err != nil && ctx.Err() == nil && !c.unreadable {
		c.unreadable = true
		note := fmt.Appendf(nil, "its log cannot be read: %v\n", err)
		_ = emit(stack.LogLine{Service: instance.Service, Instance: instance.Name, Time: time.Now(), Note: true, Data: note}) // it fails only at the end
	}
}

func (f *logFollower) run(ctx context.Context) error {
	// An operation's own tree shows what its providers say.
	if f.query.Operation == "" {
		for _, line := range slices.Concat(f.stack.providerLogs(f.query), f.stack.failedLogs(f.query)) {
			if err := f.emit(ctx, line); err != nil {
				return err
			}
		}
	}
	if err := f.backlog(ctx); err != nil || !f.query.Follow {
		return err
	}
	return f.follow(ctx)
}

// backlog merges what the instances have written so far.
func (f *logFollower) backlog(ctx context.Context) error {
	lines := f.query.LogRange
	lines.Follow = false
	// Even with nothing to show, the last line tells where to go on from.
	silent := lines.Tail != nil && *lines.Tail == 0
	if silent {
		lines.Tail = new(1)
	}
	var readers sync.WaitGroup
	defer readers.Wait()
	var sources []chan stack.LogLine
	for _, instance := range f.instances() {
		c, source := &cursor{}, make(chan stack.LogLine, 8)
		f.cursors[instance.ID], sources = c, append(sources, source)
		readers.Go(func() {
			defer close(source)
			f.read(ctx, instance, c, lines, func(line stack.LogLine) error {
				if silent && (!line.Note || !c.unreadable) {
					return nil
				}
				select {
				case source <- line:
					return nil
				case <-ctx.Done():
					return context.Cause(ctx)
				}
			})
		})
	}
	var heads lineHeap
	for _, source := range sources {
		if line, ok := <-source; ok {
			heap.Push(&heads, &head{line, source})
		}
	}
	for len(heads) > 0 {
		first := heads[0]
		if err := f.emit(ctx, first.line); err != nil {
			return err
		}
		// The pieces of a long line stay together.
		complete, ok := first.line.Complete(), false
		if first.line, ok = <-first.source; !ok {
			heap.Pop(&heads)
		} else if complete {
			heap.Fix(&heads, 0)
		}
	}
	return context.Cause(ctx)
}

// reported is what a follower has been told of an instance.
type reported struct {
	finished time.Time
	health   stack.Health
}

// tell puts a note among the lines when an instance exits unasked, turns unhealthy or recovers.
func (f *logFollower) tell(ctx context.Context, told *reported, instance stack.Instance, ended bool) error {
	note := ""
	switch {
	case ended && !instance.FinishedAt.Equal(told.finished):
		if told.finished = instance.FinishedAt; !instance.Stopped {
			note = instance.Exit()
		}
		if note != "" && instance.Live() {
			note += ", and restarts"
		}
	case instance.Health == stack.HealthFailing && told.health != stack.HealthFailing:
		note = "is unhealthy: " + instance.CheckOutput
	case instance.Health == stack.HealthPassing && told.health == stack.HealthFailing:
		note = "is ready again"
	}
	if told.health = instance.Health; note == "" {
		return nil
	}
	return f.emit(ctx, stack.LogLine{Service: instance.Service, Instance: instance.Name, Time: time.Now(), Note: true, Data: []byte(note + "\n")})
}

// follow keeps one reader on each instance that has a run not yet read to its end.
func (f *logFollower) follow(ctx context.Context) error {
	type run struct{ started, finished time.Time }
	var readers sync.WaitGroup
	defer readers.Wait()
	reading, read, ended := map[string]bool{}, map[string]run{}, make(chan string)
	told := map[string]reported{}
	for {
		observed, changed := f.stack.view.Changed(), f.stack.changed.Wait()
		quiet := f.stack.state().current == nil
		present := map[string]bool{}
		for _, instance := range f.instances() {
			present[instance.ID], quiet = true, quiet && !instance.Live()
			now := run{instance.StartedAt, instance.FinishedAt}
			if instance.Unknown != "" {
				delete(read, instance.ID) // its stream is broken, and is opened again when the runtime is back
			}
			if before, seen := told[instance.ID]; seen && instance.Unknown == "" {
				// An exit is told after the last lines of its run, and a verdict at once.
				ended := !reading[instance.ID] && (read[instance.ID] == now || instance.Live())
				if err := f.tell(ctx, &before, instance, ended); err != nil {
					return err
				}
				told[instance.ID] = before
			} else if !seen {
				told[instance.ID] = reported{instance.FinishedAt, instance.Health}
			}
			if reading[instance.ID] || read[instance.ID] == now || instance.Unknown != "" {
				continue
			}
			if f.cursors[instance.ID] == nil {
				f.cursors[instance.ID] = &cursor{}
			}
			c := f.cursors[instance.ID]
			reading[instance.ID], read[instance.ID] = true, now
			readers.Go(func() {
				f.read(ctx, instance, c, stack.LogRange{Since: f.query.Since, Follow: true}, func(line stack.LogLine) error { return f.emit(ctx, line) })
				select {
				case ended <- instance.ID:
				case <-ctx.Done():
				}
			})
		}
		for id := range f.cursors {
			if !present[id] && !reading[id] {
				delete(f.cursors, id)
				delete(read, id)
				delete(told, id)
			}
		}
		if quiet && f.query.UntilQuiet && len(reading) == 0 {
			return nil
		}
		select {
		case id := <-ended:
			delete(reading, id)
		case <-observed:
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// head is the next line of one instance.
type head struct {
	line   stack.LogLine
	source <-chan stack.LogLine
}

type lineHeap []*head

func (h lineHeap) Len() int           { return len(h) }
func (h lineHeap) Less(i, j int) bool { return h[i].line.Time.Before(h[j].line.Time) }
func (h lineHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *lineHeap) Push(x any)        { *h = append(*h, x.(*head)) }

func (h *lineHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
