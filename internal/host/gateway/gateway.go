package gateway

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"tutti/internal/host/background"
)

// gateway is the table of routes. Traffic never takes its lock.
type gateway struct {
	changed background.Signal
	journal *journal
	callers callerFinder

	mu     sync.Mutex
	routes map[string]*route
	// dropped holds the backends that may still have something in flight.
	dropped []*backend
}

func newGateway() *gateway { return &gateway{journal: newJournal(), routes: map[string]*route{}} }

func (g *gateway) put(ctx context.Context, spec Route) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	// A gateway that is on its way out must leave the route to its successor.
	if err := ctx.Err(); err != nil {
		return err
	}
	for name, other := range g.routes {
		if spec.Socket != "" && spec.Socket == other.spec.Socket && name != spec.Name {
			return fmt.Errorf("%s: the socket %s belongs to %s", spec.Name, spec.Socket, name)
		}
	}
	r, exists := g.routes[spec.Name]
	if !exists {
		r = newRoute(spec.Name, g.journal, &g.callers)
	}
	dropped, err := r.update(spec)
	if err != nil {
		if !exists {
			r.close()
		}
		return fmt.Errorf("%s: %w", spec.Name, err)
	}
	g.routes[spec.Name] = r
	g.keepUntilDrained(dropped)
	g.changed.Fire()
	return nil
}

func (g *gateway) delete(name string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if r := g.routes[name]; r != nil {
		delete(g.routes, name)
		g.keepUntilDrained(r.close())
		g.changed.Fire()
	}
}

func (g *gateway) close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, r := range g.routes {
		r.close()
	}
	clear(g.routes)
}

// restore makes the routes' sockets again after their folder was deleted.
func (g *gateway) restore() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, r := range g.routes {
		if _, err := r.update(r.spec); err != nil {
			return err
		}
	}
	return nil
}

func (g *gateway) keepUntilDrained(dropped []*backend) {
	g.dropped = slices.DeleteFunc(append(g.dropped, dropped...), (*backend).isDrained)
}

func (g *gateway) drain(ctx context.Context, addresses []string, limit time.Duration) error {
	g.mu.Lock()
	draining := slices.DeleteFunc(slices.Clone(g.dropped), func(b *backend) bool { return !slices.Contains(addresses, b.address) })
	g.mu.Unlock()
	timeout, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for _, b := range draining {
		select {
		case <-b.inUse.Done():
		case <-timeout.Done():
			b.http2.CloseIdleConnections()
		}
	}
	return ctx.Err()
}

func (g *gateway) list() []Route {
	g.mu.Lock()
	defer g.mu.Unlock()
	var specs []Route
	for _, name := range slices.Sorted(maps.Keys(g.routes)) {
		specs = append(specs, g.routes[name].spec)
	}
	return specs
}

func (g *gateway) busy() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.routes) > 0
}

func (g *gateway) awaitEmpty(ctx context.Context) error {
	for ctx.Err() == nil {
		changed := g.changed.Wait()
		if !g.busy() {
			break
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
