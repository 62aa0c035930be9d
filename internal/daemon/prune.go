package daemon

import (
	"context"
	"log/slog"
	"time"

	"tutti/internal/core"
	"tutti/internal/core/store"
	"tutti/internal/host/home"
	"tutti/internal/server/ship"
)

// pruneGrace is how long a daemon that leaves waits for a prune. The next daemon does the rest.
const pruneGrace = 20 * time.Second

// pruneShipped removes, now and after each operation, what laptops have sent and no stack names any more.
func pruneShipped(ctx context.Context, dir home.Dir, db *store.Store, manager *core.Manager) (stop func()) {
	leaving, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for {
			finished := manager.Finished.Wait()
			if err := ship.Prune(ctx, dir.Shipped(), db.EachDefinition); err != nil && ctx.Err() == nil {
				slog.Warn("cannot remove old files and images", "error", err)
			}
			select {
			case <-finished:
			case <-leaving:
				return
			}
		}
	}()
	return func() {
		close(leaving)
		select {
		case <-done:
		case <-ctx.Done():
		case <-time.After(pruneGrace):
		}
	}
}
