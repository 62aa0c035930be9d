package api

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"tutti/internal/api/live"
	"tutti/internal/host/background"
	"tutti/internal/stack"
	"tutti/internal/text"
)

type eventParams struct {
	After   int64    `query:"after" doc:"The id of the last event that was seen. The header Last-Event-ID does the same."`
	Stacks  []string `query:"stack" doc:"Only the stacks with this name or id, now or later; it may be repeated."`
	Types   []string `query:"type" doc:"Only events of this type, with their removals; it may be repeated."`
	Measure bool     `query:"measure" doc:"Record CPU and memory while the stream is open."`
}

// watch returns once the feed is current.
func (c *call) watch() (release func(), err error) {
	ready, release := c.watching.Hold()
	select {
	case <-ready:
		return release, nil
	case <-c.ctx.Done():
		release()
		return nil, context.Cause(c.ctx)
	}
}

// gathering is a reader's rest between two writes, in which a burst of changes becomes one.
const gathering = 40 * time.Millisecond

func (c *call) events(p eventParams) error {
	if header := c.r.Header.Get("Last-Event-ID"); header != "" {
		p.After, _ = strconv.ParseInt(header, 10, 64) // one that is none of ours means the beginning
	}
	for _, kind := range p.Types {
		if !slices.Contains(topicTypes, kind) {
			return stack.Invalidf("type cannot be %q; the choices are %s", text.Printable(kind), text.List(topicTypes))
		}
	}
	release, err := c.watch()
	if err != nil {
		return err
	}
	defer release()
	if p.Measure {
		_, release := c.usage.Hold()
		defer release()
	}
	return c.sendEvents(func(write func([]byte) error) error {
		for first := true; ; first = false {
			batch := c.feed.After(p.After)
			if err := p.send(batch, first, write); err != nil {
				return err
			}
			p.After = batch.Last
			if err := background.Sleep(c.ctx, gathering); err != nil {
				return err
			}
			select {
			case <-batch.More:
			case <-c.ctx.Done():
				return context.Cause(c.ctx)
			}
		}
	})
}

// frameBuffers saves each reader a buffer of its own, which for a large stack would be most of a stream's cost.
var frameBuffers = sync.Pool{New: func() any { return new([]byte) }}

func (p eventParams) send(batch live.Batch, first bool, write func([]byte) error) error {
	buffer := frameBuffers.Get().(*[]byte)
	defer frameBuffers.Put(buffer)
	if *buffer = p.appendFrames((*buffer)[:0], batch, first); len(*buffer) == 0 {
		return nil
	}
	return write(*buffer)
}

func (p eventParams) appendFrames(frames []byte, batch live.Batch, first bool) []byte {
	if first {
		frames = append(frames, "retry: 1000\n"...)
	}
	if batch.Reset {
		frames = fmt.Appendf(frames, "event: %s\ndata: {}\n\n", eventReset)
	}
	for _, event := range batch.Events {
		name, _, _ := strings.Cut(event.Stack, "@")
		if (p.Stacks == nil || slices.Contains(p.Stacks, event.Stack) || slices.Contains(p.Stacks, name)) && (p.Types == nil || slices.Contains(p.Types, event.Type)) {
			frames = append(frames, event.Frame...)
		}
	}
	if first || batch.Reset {
		frames = fmt.Appendf(frames, "id: %d\nevent: %s\ndata: {}\n\n", batch.Last, eventSynced)
	}
	return frames
}
