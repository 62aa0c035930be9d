package daemon

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"tutti/internal/host/background"
)

// pruneGrace is how long a daemon that is stopped waits for a prune. The next daemon does the rest.
const pruneGrace = 2 * time.Second

// pruner removes, at first and after each operation, what laptops have sent and no stack names any more.
type pruner struct {
	busy          atomic.Bool
	cancel        func()
	leaving, done chan struct{}
}

// startPruner calls prune again whenever finished fires, and fires changed when it is no longer busy.
func startPruner(ctx context.Context, prune func(context.Context) error, finished, changed *background.Signal) *pruner {
	p := &pruner{leaving: make(chan struct{}), done: make(chan struct{})}
	ctx, p.cancel = context.WithCancel(ctx)
	go func() {
		defer close(p.done)
		for due := true; due && ctx.Err() == nil; {
			next := finished.Wait()
			p.busy.Store(true)
			if err := prune(ctx); err != nil && ctx.Err() == nil {
				slog.Warn("cannot remove old files and images", "error", err)
			}
			p.busy.Store(false)
			changed.Fire()
			due = p.await(next)
		}
	}()
	return p
}

// await is true even for a daemon that leaves, if an operation has ended: that may be a `down -v` with secrets to delete.
func (p *pruner) await(finished <-chan struct{}) (due bool) {
	select {
	case <-finished:
	case <-p.leaving:
	}
	select {
	case <-finished:
		return true
	default:
		return false
	}
}

// Busy implements api.Chore.
func (p *pruner) Busy() bool { return p.busy.Load() }

// Close implements api.Chore.
func (p *pruner) Close() {
	defer p.cancel()
	defer time.AfterFunc(pruneGrace, p.cancel).Stop()
	close(p.leaving)
	<-p.done
}
