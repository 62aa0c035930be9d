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

// Upgrade replaces a gateway of another version with one that has the routes of every stack. Call it before any Put.
func (c Client) Upgrade(ctx context.Context) error {
	upgrading.Lock()
	defer upgrading.Unlock()
	outdated, err := c.Outdated(ctx)
	if outdated {
		stacks, _ := c.AllRoutes(ctx) // the daemon puts whichever are missing
		err = c.replace(ctx, c.Client, stacks)
	}
	// An earlier release has a gateway in each stack's folder.
	if own := background.NewClient(process(c.home.Stack(c.stack))); err == nil && own.Locked() {
		var routes []Route
		_ = own.Call(ctx, http.MethodGet, "/v1/routes", nil, &routes) // likewise
		err = c.replace(ctx, own, map[string][]Route{c.stack: routes})
	}
	return err
}

// replace cuts the open connections of the gateway that it ends.
func (c Client) replace(ctx context.Context, old *background.Client, stacks map[string][]Route) error {
	ctx = context.WithoutCancel(ctx)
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
