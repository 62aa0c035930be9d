package core

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"tutti/internal/host/background"
	"tutti/internal/target"
)

// WatchUnmanaged shows the Compose projects on an engine that are no stack of tutti's, now and after each change, until
// ctx ends. An engine that does not answer has none.
func (m *Manager) WatchUnmanaged(ctx context.Context, connection target.Connection, show func([]Summary)) {
	managed := func(name string) bool {
		return slices.ContainsFunc(m.all(), func(c *controller) bool {
			return c.present() && c.header().Name == name && c.engineHost() == connection.Host
		})
	}
	changed := make(chan struct{}, 1)
	// During a large `up` the engine has better things to do than to list its containers again and again.
	note := func(project string) {
		if !managed(project) {
			select {
			case changed <- struct{}{}:
			default:
			}
		}
	}
	var listening sync.WaitGroup
	defer listening.Wait()
	listening.Go(func() {
		for ctx.Err() == nil {
			_ = m.typeFor(connection).WatchProjects(ctx, connection, note) // a machine need not have an engine
			note("")
			_ = background.Sleep(ctx, askAgain)
		}
	})
	var found []target.Found
	for {
		changedAny, summaries := m.anyChange.Wait(), []Summary{}
		found = slices.DeleteFunc(found, func(project target.Found) bool { return managed(project.Name) })
		for _, project := range found {
			summaries = append(summaries, m.unmanaged(project, connection))
		}
		slices.SortFunc(summaries, func(a, b Summary) int { return strings.Compare(a.Name, b.Name) })
		show(summaries)
		if background.Sleep(ctx, 50*time.Millisecond) != nil {
			return
		}
		select {
		case <-changed:
			found, _ = m.typeFor(connection).Discover(ctx, connection) // as above
		case <-changedAny:
		case <-ctx.Done():
		}
	}
}

// Finds reports whether an engine has a Compose project of some name.
func (m *Manager) Finds(ctx context.Context, connection target.Connection, name string) bool {
	found, _ := m.typeFor(connection).Discover(ctx, connection) // a machine need not have an engine
	return slices.ContainsFunc(found, func(project target.Found) bool { return project.Name == name })
}
