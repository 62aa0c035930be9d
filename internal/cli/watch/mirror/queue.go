package mirror

import (
	"context"
	"slices"
	"sync"
)

// commandQueue runs commands one after another, away from the syncing. A command that waits is not added twice.
type commandQueue struct {
	mu      sync.Mutex
	waiting []queuedCommand
	// cancel ends the one that runs; it is nil while none does.
	cancel func()
	worker sync.WaitGroup
}

type queuedCommand struct {
	key string
	run func(context.Context)
}

func (q *commandQueue) add(ctx context.Context, key string, run func(context.Context)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = append(slices.DeleteFunc(q.waiting, func(c queuedCommand) bool { return c.key == key }), queuedCommand{key, run})
	if q.cancel == nil {
		q.cancel = func() {}
		q.worker.Go(func() { q.drain(ctx) })
	}
}

func (q *commandQueue) drain(parent context.Context) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.waiting) > 0 && parent.Err() == nil {
		next := q.waiting[0]
		ctx, cancel := context.WithCancel(parent)
		q.waiting, q.cancel = q.waiting[1:], cancel
		q.mu.Unlock()
		next.run(ctx)
		q.mu.Lock()
		// One that was interrupted has not done its work, so it runs again unless it waits already.
		if ctx.Err() != nil && !slices.ContainsFunc(q.waiting, func(c queuedCommand) bool { return c.key == next.key }) {
			q.waiting = slices.Insert(q.waiting, 0, next)
		}
		cancel()
	}
	q.cancel = nil
}

// interrupt starts the running command over, since newer files may be what it is stuck without.
func (q *commandQueue) interrupt() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.cancel != nil {
		q.cancel()
	}
}
