package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"time"

	"tutti/internal/host/background"
	"tutti/internal/stack"
)

// Client drives the gateway of the stack whose state is in a folder. Only Put starts it.
// Every call may be repeated.
type Client struct{ *background.Client }

// NewClient returns a client for the gateway in dir.
func NewClient(dir string) Client { return Client{background.NewClient(process(dir))} }

// Put creates or updates a route. If it fails, the route is as it was. Once it has returned, no new request or
// connection goes to a backend that was dropped; those in flight go on, and Drain waits for them.
func (c Client) Put(ctx context.Context, route Route) error {
	return c.Retry(ctx, func() error { return c.Call(ctx, http.MethodPut, "/v1/routes", route, nil) })
}

// Delete closes a route's listeners and connections.
func (c Client) Delete(ctx context.Context, name string) error {
	return c.callIfRunning(ctx, http.MethodDelete, "/v1/routes?name="+url.QueryEscape(name), nil, nil)
}

// Routes returns every route, ordered by name.
func (c Client) Routes(ctx context.Context) (routes []Route, err error) {
	err = c.callIfRunning(ctx, http.MethodGet, "/v1/routes", nil, &routes)
	return routes, err
}

// Drain returns once nothing is in flight to backends that Put has dropped, or limit has passed. It closes the
// idle connections to them and cuts no others.
func (c Client) Drain(ctx context.Context, backends []string, limit time.Duration) error {
	return c.callIfRunning(ctx, http.MethodPost, "/v1/drain", drainRequest{backends, limit}, nil)
}

// Watch returns nil as soon as the gateway has no route. If the gateway is lost, and its routes with it, or was
// not running, Watch returns an error for which background.Gone holds.
func (c Client) Watch(ctx context.Context) error {
	return background.Stream(ctx, c.Client, "/v1/watch", func(background.None) error { return nil })
}

// Upgrade replaces a gateway of another version with one that has the same routes. Open connections are cut.
func (c Client) Upgrade(ctx context.Context) error {
	if outdated, err := c.Outdated(ctx); !outdated {
		return err
	}
	routes, _ := c.Routes(ctx) // the daemon puts whichever are missing
	ctx = context.WithoutCancel(ctx)
	errs := []error{c.Kill(ctx)}
	for _, route := range routes {
		errs = append(errs, c.Put(ctx, route))
	}
	return errors.Join(errs...)
}

// Traffic passes on the exchanges that a query selects, in one batch or more. A follow returns nil once the
// gateway has no route. If the gateway is lost or was not running, background.Gone holds for the error.
func (c Client) Traffic(ctx context.Context, query stack.TrafficQuery, each func(stack.TrafficBatch) error) error {
	encoded, _ := json.Marshal(query) // plain data always marshals
	return background.Stream(ctx, c.Client, "/v1/traffic?query="+url.QueryEscape(string(encoded)), each)
}

func (c Client) callIfRunning(ctx context.Context, method, path string, in, out any) error {
	// A lost connection does not tell whether a gateway runs now; the next one does.
	const attempts = 3
	for attempt := 1; ; attempt++ {
		err := c.Call(ctx, method, path, in, out)
		if errors.Is(err, background.ErrNotRunning) {
			return nil
		}
		if !errors.Is(err, background.ErrLost) || attempt == attempts {
			return err
		}
		c.Close()
	}
}
