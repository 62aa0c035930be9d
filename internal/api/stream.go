package api

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"time"

	"tutti/internal/host/background"
)

// The bounds of the port. A reader who stalls holds one goroutine and one write, and loses both after timeout.
const (
	maxStreams = 256
	timeout    = 30 * time.Second
	// heartbeat lets a page tell a quiet stack from a lost connection.
	heartbeat = 5 * time.Second
)

const mediaEvents = "text/event-stream"

// writeLimit is 0 on the socket, where a command may be paused behind a pager for as long as its user likes.
func (c *call) writeLimit() time.Duration {
	if c.public {
		return timeout
	}
	return 0
}

func (c *call) streamWriter(media string) *background.StreamWriter {
	return background.NewStreamWriter(c.w, c.r, media, c.writeLimit())
}

// stream makes a route that sends a series of results: a JSON document a line, or server-sent events to a client
// that accepts those.
func stream[Params, Out any](a about, handle func(c *call, params Params, send func(Out) error) error) route {
	a.lasts = true
	r := raw(a, func(c *call, params Params) error {
		produce := func(send func(document []byte) error) error {
			return handle(c, params, func(out Out) error {
				document, err := c.encode(a, out)
				if err != nil {
					return err
				}
				return send(document)
			})
		}
		if strings.Contains(c.r.Header.Get("Accept"), mediaEvents) {
			return c.sendEvents(func(write func([]byte) error) error {
				return produce(func(document []byte) error { return write(fmt.Appendf(nil, "data: %s\n\n", document)) })
			})
		}
		return c.sendLines(produce)
	})
	r.result = reflect.TypeFor[Out]()
	return r
}

// sendLines words an error itself, since one that comes late does not reach the handler, which would hide its secrets.
func (c *call) sendLines(produce func(send func(document []byte) error) error) error {
	return background.SendLines(c.w, c.r, c.writeLimit(), func(send func([]byte) error) error {
		if err := produce(send); err != nil {
			return c.problem(err)
		}
		return nil
	})
}

// sendEvents writes the frames that produce gives it, with heartbeats between them. The last event is `end` or
// `problem`, so that a stream that merely stops is known to be lost.
func (c *call) sendEvents(produce func(write func(frames []byte) error) error) error {
	var (
		mu      sync.Mutex
		beating sync.WaitGroup
	)
	c.w.Header().Set("X-Accel-Buffering", "no") // for a proxy in front
	out := c.streamWriter(mediaEvents)
	write := func(frames []byte) error {
		mu.Lock()
		defer mu.Unlock()
		return out.Send(frames)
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
	case out.MustTell(err):
		data, _ := json.Marshal(c.problem(err)) // plain data always marshals
		_ = write(fmt.Appendf(nil, "event: problem\ndata: %s\n\n", data))
	default:
		return err
	}
	return nil
}
