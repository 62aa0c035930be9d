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

// gateway is the table of all stacks' routes. Traffic never takes its lock.
type gateway struct {
	dir     string
	changed background.Signal
	callers callerFinder

	mu     sync.Mutex
	stacks map[string]*stackRoutes
}

// stackRoutes is one stack's part of the table, from its first route to its last.
type stackRoutes struct {
	journal *journal
	routes  map[string]*route
	// dropped holds the backends that may still have something in flight.
	dropped []*backend
}

func newGateway(dir string) *gateway { return &gateway{dir: dir, stacks: map[string]*stackRoutes{}} }

// routes yields every stack's routes. The caller holds the lock.
func (g *gateway) routes(yield func(*route) bool) {
	for _, s := range g.stacks {
		for _, r := range s.routes {
			if !yield(r) {
				return
			}
		}
	}
}

func (g *gateway) put(ctx context.Context, stackID string, spec Route) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	// A gateway that is on its way out must leave the route to its successor.
	if err := ctx.Err(); err != nil {
		return err
	}
	owner := Owner{stackID, spec.Name}
	for other := range g.routes {
		if spec.Socket != "" && spec.Socket == other.spec.Socket && other.owner != owner {
			return fmt.Errorf("%s: the socket %s belongs to %s", spec.Name, spec.Socket, other.owner.Route)
		}
	}
	if err := g.checkOwners(stackID, spec.Sites); err != nil {
		return err
	}
	s := g.stacks[stackID]
	if s == nil {
		s = &stackRoutes{journal: newJournal(), routes: map[string]*route{}}
	}
	r, exists := s.routes[spec.Name]
	if !exists {
		r = newRoute(owner, s.journal, &g.callers)
	}
	dropped, err := r.update(spec)
	if err != nil {
		if !exists {
			r.close()
		}
		return fmt.Errorf("%s: %w", spec.Name, err)
	}
	g.stacks[stackID], s.routes[spec.Name] = s, r
	s.keepUntilDrained(dropped)
	g.changed.Fire()
	return nil
}

func (g *gateway) checkSites(stackID string, sites []Site) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.checkOwners(stackID, sites)
}

// checkOwners refuses a site that another stack has. The caller holds the lock.
func (g *gateway) checkOwners(stackID string, sites []Site) error {
	for _, site := range sites {
		for r := range g.routes {
			if r.owner.Stack != stackID && slices.ContainsFunc(r.spec.Sites, func(s Site) bool { return s.String() == site.String() }) {
				return &SiteTakenError{site, r.owner}
			}
		}
	}
	return nil
}

func (g *gateway) delete(owner Owner) {
	g.mu.Lock()
	defer g.mu.Unlock()
	s := g.stacks[owner.Stack]
	if s == nil || s.routes[owner.Route] == nil {
		return
	}
	s.keepUntilDrained(s.routes[owner.Route].close())
	if delete(s.routes, owner.Route); len(s.routes) == 0 {
		delete(g.stacks, owner.Stack)
	}
	g.changed.Fire()
}

func (g *gateway) close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for r := range g.routes {
		r.close()
	}
	clear(g.stacks)
}

// restore makes the routes' sockets again after their folder was deleted.
func (g *gateway) restore() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	for r := range g.routes {
		if _, err := r.update(r.spec); err != nil {
			return err
		}
	}
	return nil
}

func (s *stackRoutes) keepUntilDrained(dropped []*backend) {
	s.dropped = slices.DeleteFunc(append(s.dropped, dropped...), (*backend).isDrained)
}

func (g *gateway) drain(ctx context.Context, stackID string, addresses []string, limit time.Duration) error {
	var draining []*backend
	g.mu.Lock()
	if s := g.stacks[stackID]; s != nil {
		draining = slices.DeleteFunc(slices.Clone(s.dropped), func(b *backend) bool { return !slices.Contains(addresses, b.address) })
	}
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

// list returns each stack's routes, ordered by name.
func (g *gateway) list() map[string][]Route {
	g.mu.Lock()
	defer g.mu.Unlock()
	specs := map[string][]Route{}
	for id, s := range g.stacks {
		for _, name := range slices.Sorted(maps.Keys(s.routes)) {
			specs[id] = append(specs[id], s.routes[name].spec)
		}
	}
	return specs
}

func (g *gateway) busy() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.stacks) > 0
}

// journalOf is nil for a stack that has no route.
func (g *gateway) journalOf(stackID string) *journal {
	g.mu.Lock()
	defer g.mu.Unlock()
	if s := g.stacks[stackID]; s != nil {
		return s.journal
	}
	return nil
}

func (g *gateway) awaitEmpty(ctx context.Context, stackID string) error {
	for ctx.Err() == nil {
		changed := g.changed.Wait()
		if g.journalOf(stackID) == nil {
			break
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
