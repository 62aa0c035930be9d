package api

import (
	"context"

	"tutti/internal/background"
	"tutti/internal/engine"
	"tutti/internal/stack"
)

func (s *server) trafficRoutes(route router) {
	route("GET", "/stacks/{stack}/traffic", stream(func(c call, send func(engine.Traffic) error) func() error {
		q := stack.TrafficQuery{
			Service: c.Get("service"), ID: c.Get("id"), After: c.Get("after"),
			Follow: c.flag("follow"), Headers: c.flag("headers"), Bodies: c.flag("bodies"),
		}
		if c.Has("tail") {
			q.Tail = new(max(0, c.number("tail")))
		}
		return func() error { return s.engine.Traffic(c.ctx, c.ref, q, send) }
	}))
}

// Traffic passes on a service's HTTP exchanges in parts. Each daemon begins with one that has none.
func (c *Client) Traffic(ctx context.Context, ref engine.Ref, traffic stack.TrafficQuery, each func(engine.Traffic) error) error {
	return c.retry(ctx, func() error {
		q := newQuery().setFlag("follow", traffic.Follow).setFlag("headers", traffic.Headers).setFlag("bodies", traffic.Bodies)
		q.Set("service", traffic.Service)
		q.Set("id", traffic.ID)
		if q.Set("after", traffic.After); traffic.Tail != nil {
			q.setNumber("tail", int64(*traffic.Tail))
		}
		return background.Stream(ctx, c.daemon, prefix+stackPath(ref, "/traffic", q), func(part engine.Traffic) error {
			// The next daemon goes on from here, even if the stack is down by then.
			traffic.Resume(part.TrafficBatch)
			ref.Defined = []string{traffic.Service}
			return each(part)
		})
	})
}
