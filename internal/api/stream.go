package api

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"time"

	"tutti/internal/background"
)

// The bounds of the port. A reader who stalls holds one goroutine and one write, and loses both after patience.
const (
	maxStreams = 256
	patience   = 30 * time.Second
	// heartbeat lets a page tell a quiet stack from a lost connection.
	heartbeat = 5 * time.Second
)

const mediaEvents = "text/event-stream"

func (c *call) write(data []byte) error {
	controller := http.NewResponseController(c.w)
	if c.public { // a command may be paused behind a pager for as long as its user likes
		_ = controller.SetWriteDeadline(time.Now().Add(patience)) // a connection that is gone fails the write too
		defer func() { _ = controller.SetWriteDeadline(time.Time{}) }()
	}
	if _, err := c.w.Write(data); err != nil {
		return err
	}
	return controller.Flush()
}

// admitStream counts a request that lasts, until leave is called.
func (c *call) admitStream() (leave func(), err error) {
	if !c.public {
		return func() {}, nil
	}
	leave = func() { c.streams.Add(-1) }
	if c.streams.Add(1) > maxStreams {
		leave()
		c.w.Header().Set("Retry-After", "5")
		return nil, problemf(http.StatusTooManyRequests, "%d streams are open already; close one", maxStreams)
	}
	return leave, nil
}

// stream makes a route that sends a series of results: a JSON document a line, or server-sent events to a client
// that accepts those.
func stream[Params, Out any](a about, handle func(c *call, params Params, send func(Out) error) error) route {
	r := raw(a, func(c *call, params Params) error {
		leave, err := c.admitStream()
		if err != nil {
			return err
		}
		defer leave()
		if strings.Contains(c.r.Header.Get("Accept"), mediaEvents) {
			return c.sendEvents(func(write func([]byte) error) error {
				return handle(c, params, encoding[Out](c, a, "data: %s\n\n", write))
			})
		}
		begun := false
		c.w.Header().Set("Content-Type", background.MediaLines)
		err = handle(c, params, encoding[Out](c, a, "%s\n", func(line []byte) error {
			begun = true
			return c.write(line)
		}))
		if err != nil && begun && c.ctx.Err() == nil {
			background.FailLate(c.w, c.problem(err))
			return nil
		}
		return err
	})
	r.result, r.streams = reflect.TypeFor[Out](), true
	return r
}

func encoding[Out any](c *call, a about, frame string, write func([]byte) error) func(Out) error {
	return func(out Out) error {
		data, err := c.encode(a, out)
		if err != nil {
			return err
		}
		return write(fmt.Appendf(nil, frame, data))
	}
}

// sendEvents writes the frames that produce gives it, with heartbeats between them. The last event is `end` or
// `problem`, so that a stream that merely stops is known to be lost.
func (c *call) sendEvents(produce func(write func(frames []byte) error) error) error {
	var (
		mu      sync.Mutex
		begun   bool
		beating sync.WaitGroup
	)
	write := func(frames []byte) error {
		mu.Lock()
		defer mu.Unlock()
		if !begun {
			c.w.Header().Set("Content-Type", mediaEvents)
			c.w.Header().Set("X-Accel-Buffering", "no") // for a proxy in front
			begun = true
		}
		return c.write(frames)
	}
	lasting, stop := context.WithCancel(c.ctx)
	beating.Go(func() {
		for background.Sleep(lasting, heartbeat) == nil && write([]byte(":\n\n")) == nil {
			continue
		}
	})
	err := produce(write)
	stop()
	beating.Wait()
	switch {
	case err == nil:
		_ = write([]byte("event: end\ndata: {}\n\n")) // a client that left needs no answer
	case !begun || c.ctx.Err() != nil:
		return err
	default:
		data, _ := json.Marshal(c.problem(err)) // plain data always marshals
		_ = write(fmt.Appendf(nil, "event: problem\ndata: %s\n\n", data))
	}
	return nil
}
