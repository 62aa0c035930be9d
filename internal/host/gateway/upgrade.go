package gateway

import (
	"context"
	"errors"
	"net/http"
	"sync"

	"tutti/internal/host/background"
)

// upgrading lets the first of a daemon's stacks replace the gateway, while the others wait.
var upgrading sync.Mutex

// Upgrade replaces a gateway of another version with one that has the routes of every stack. No port closes
// meanwhile, and open connections stay with the old one until they end. It also makes the stack's sockets again if
// they have been deleted. Call it before any other change.
func (c Client) Upgrade(ctx context.Context) error {
	upgrading.Lock()
	defer upgrading.Unlock()
	outdated, err := c.Outdated(ctx)
	switch {
	case err != nil:
	case outdated:
		err = c.succeed(context.WithoutCancel(ctx))
	case len(c.Predecessors()) > 0: // an upgrade may have been cut off
		err = c.Start(ctx)
	}
	// An earlier release has a gateway in each stack's folder.
	if own := background.NewClient(process(c.home.Stack(c.stack))); err == nil && own.Locked() {
		var routes []Route
		_ = own.Call(ctx, http.MethodGet, "/v1/routes", nil, &routes) // the daemon puts whichever are missing
		err = c.replace(context.WithoutCancel(ctx), own, map[string][]Route{c.stack: routes})
	}
	_ = c.Call(ctx, http.MethodPost, c.path("restore"), nil, nil) // if a socket cannot be made again, the next Put says why
	return err
}

func (c Client) succeed(ctx context.Context) error {
	if err := c.Call(ctx, http.MethodPost, retirePath, nil, nil); err != nil && !background.Gone(err) {
		stacks, _ := c.AllRoutes(ctx) // the daemon puts whichever are missing
		return c.replace(ctx, c.Client, stacks)
	}
	// The retired one answers no further call, so this one starts its successor.
	return c.Retry(ctx, func() error { return c.Call(ctx, http.MethodGet, "/v1/stacks", nil, nil) })
}

// replace is for a gateway that cannot hand over. Its open connections are cut.
func (c Client) replace(ctx context.Context, old *background.Client, stacks map[string][]Route) error {
	errs := []error{old.Kill(ctx)}
	for id, routes := range stacks {
		for _, route := range routes {
			if err := (Client{c.Client, c.home, id}).Put(ctx, route); id == c.stack {
				errs = append(errs, err) // another stack hears of its own when it puts them again
			}
		}
	}
	return errors.Join(errs...)
}
