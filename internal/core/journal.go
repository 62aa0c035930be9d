package core

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"tutti/internal/core/store"
	"tutti/internal/stack"
)

// taskStoreDelay is how much of a task tree a kill can lose. A short operation stores its tasks only at its end.
const taskStoreDelay = 200 * time.Millisecond

// keepStoringTasks stores the tree as it grows, so that it is there to read if the daemon does not see its end.
func (op *operation) keepStoringTasks() (stop func()) {
	stopped := make(chan struct{})
	var storing sync.WaitGroup
	storing.Go(func() {
		for stored := 0; ; {
			select {
			case <-time.After(taskStoreDelay):
			case <-stopped:
				return
			}
			updated := op.updated.Wait()
			op.stateMu.Lock()
			tasks := op.tasksSince(stored)
			stored = op.version
			op.stateMu.Unlock()
			if len(tasks) > 0 && op.stack.manager.lifetime.Err() == nil {
				_ = op.stack.manager.store.transact(func(tx transaction) { // its end stores them all again
					for _, t := range tasks {
						tx.PutTask(op.id, t)
					}
				})
			}
			select {
			case <-updated:
			case <-stopped:
				return
			}
		}
	})
	return func() {
		close(stopped)
		storing.Wait()
	}
}

// tasksSince needs stateMu.
func (op *operation) tasksSince(version int) (tasks []stack.Task) {
	for _, t := range op.tasks {
		if t.version > version {
			tasks = append(tasks, t.copy())
		}
	}
	return tasks
}

// header is the operation without its tasks.
func (op *operation) header() stack.Operation {
	op.stateMu.Lock()
	defer op.stateMu.Unlock()
	return op.headerFrom(0)
}

// headerFrom leaves out the first notices. It needs stateMu.
func (op *operation) headerFrom(notice int) stack.Operation {
	header := op.state
	if header.Notices = slices.Clone(header.Notices[notice:]); !header.Outcome.Final() {
		header.Diagnosis = nil // a rollback may still change it
	}
	return header
}

// cutOff marks what was under way in a stored operation that is not running.
func cutOff(stored stack.Operation) stack.Operation {
	if !stored.Outcome.Final() {
		stored.Outcome = stack.OutcomeInterrupted
	}
	for i, t := range stored.Tasks {
		switch t.Outcome {
		case stack.OutcomeRunning:
			stored.Tasks[i].Outcome = stack.OutcomeInterrupted
		case stack.OutcomePending:
			stored.Tasks[i].Outcome = stack.OutcomeSkipped
		}
	}
	return stored
}

// Operations lists those that a stack has kept, newest first, without their tasks.
func (e *Engine) Operations(_ context.Context, ref Ref) ([]stack.Operation, error) {
	c, release := e.acquire(ref)
	defer release()
	if err := c.open(nil); err != nil {
		return nil, err
	}
	return c.lastOperations(store.KeptOperations)
}

func (c *controller) lastOperations(most int) ([]stack.Operation, error) {
	operations, err := c.manager.store.Operations(c.id, most)
	if c.state().open {
		c.set(func(*state) {}) // the update that has stored an operation also puts it in memory, and ends before this one
	}
	for i, stored := range operations {
		if op := c.operation(stored.ID); op != nil {
			operations[i] = op.header()
		} else {
			operations[i] = cutOff(stored)
		}
	}
	return operations, err
}

// StackOf returns the id of the stack that an operation belongs to.
func (e *Engine) StackOf(operation string) (string, error) {
	if op := e.operation(operation); op != nil {
		return op.stack.id, nil
	}
	id, err := e.store.StackOf(operation)
	if id == "" {
		return "", cmp.Or(err, ErrNoOperation)
	}
	return id, nil
}

// operation finds an operation that a client knows by id, as long as it is in memory.
func (c *controller) operation(id string) *operation {
	s := c.state()
	for _, op := range append(slices.Clone(s.recent), s.current) {
		if op != nil && op.knownAs(id) {
			return op
		}
	}
	return nil
}

func (e *Engine) operation(id string) *operation {
	for _, c := range e.all() {
		if op := c.operation(id); op != nil {
			return op
		}
	}
	return nil
}

// ErrNoOperation means that no operation has the id.
var ErrNoOperation = stack.Invalidf("there is no such operation")

// Follow sends an operation, and with follow then each change to it until it has ended. After the first
// report, Tasks and Notices hold only what is new.
func (e *Engine) Follow(ctx context.Context, id string, follow bool, send func(stack.Operation) error) error {
	if op := e.operation(id); op != nil {
		return op.follow(ctx, follow, send)
	}
	stored, found, err := e.store.Operation(id)
	if !found {
		return cmp.Or(err, ErrNoOperation)
	}
	return send(cutOff(stored))
}

// Cancel withdraws the request that has the id. The operation ends unless another command has joined it.
func (e *Engine) Cancel(id string) (cancelled bool) {
	op := e.operation(id)
	return op != nil && op.withdraw(id)
}

// Abort cancels an operation, whoever else has joined it.
func (e *Engine) Abort(id string) (cancelled bool) {
	op := e.operation(id)
	if op == nil || op.header().Outcome.Final() {
		return false
	}
	op.cancel(errCancelled)
	return true
}
