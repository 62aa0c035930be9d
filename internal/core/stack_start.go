package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"tutti/internal/core/journal"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// stackStart is an operation's call for another stack. err is final once done has closed.
type stackStart struct {
	done chan struct{}
	err  error
}

// stackStartError says why a stack that is needed is not up.
type stackStartError struct {
	stack, reason string
	causes        []stack.Cause
}

func (e *stackStartError) Error() string {
	return fmt.Sprintf("the stack %s, which it needs, is not up: %s", e.stack, e.reason)
}

// startStacks starts, side by side, all the stacks that some uses need, however indirectly. They do not start each
// other, so that none waits for the end of another's operation in a ring.
func (op *operation) startStacks(ctx context.Context, uses []stack.Use, needs map[string]Need) {
	if op.dryRun {
		return
	}
	ctx, op.cancelStackStarts = context.WithCancel(ctx)
	requirements := op.stack.requirements(uses, needs)
	op.needGraph = map[string][]stack.Use{op.stack.header().Name: uses}
	for name, need := range needs {
		op.stackStarts[name], op.needGraph[name] = &stackStart{done: make(chan struct{})}, need.uses(op.stack)
	}
	for _, name := range slices.Sorted(maps.Keys(needs)) {
		s, t := op.stackStarts[name], op.journal.Add(stack.Task{Name: "stack " + name, Stack: name})
		go func() {
			defer close(s.done)
			if s.err = op.awaitSupport(ctx, name); s.err != nil {
				t.End(stack.OutcomeSkipped, "")
				return
			}
			s.err = t.Settle(op.startStack(ctx, op.stack.other(name), needs[name], requirements[name], t), "up")
		}()
	}
}

// awaitSupport waits for the stacks that one requires, which may hold its external networks, except for those
// that need it in turn.
func (op *operation) awaitSupport(ctx context.Context, name string) error {
	needed := func(name string) (names []string) {
		for _, use := range op.needGraph[name] {
			names = append(names, use.Stack)
		}
		return names
	}
	for _, use := range op.needGraph[name] {
		s := op.stackStarts[use.Stack]
		if s == nil || use.Service != "" || stack.Reach([]string{use.Stack}, needed)[name] {
			continue
		}
		select {
		case <-s.done:
			if s.err != nil {
				return s.err
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// awaitStacks ends an operation's calls for other stacks, and adds their failures to its own.
func (op *operation) awaitStacks(own error) error {
	if op.cancelStackStarts == nil {
		return own
	}
	if own != nil {
		op.cancelStackStarts()
	}
	defer op.cancelStackStarts()
	for _, name := range slices.Sorted(maps.Keys(op.stackStarts)) {
		s := op.stackStarts[name]
		<-s.done
		if failed, ok := errors.AsType[*stackStartError](s.err); ok && failed.stack == name && len(failed.causes) > 0 {
			op.journal.Change(func(state *stack.Operation) {
				diagnosis := stack.Value(state.Diagnosis)
				diagnosis.Causes = slices.Concat(failed.causes, diagnosis.Causes)
				state.Diagnosis = &diagnosis
			})
		}
		own = cmp.Or(own, s.err)
	}
	return own
}

// restTimeout is how long the services of a started stack that no one uses may hold up the operation that started it.
const restTimeout = 5 * time.Second

// startStack returns when another stack serves a requirement. It never supersedes what that stack is doing.
func (op *operation) startStack(ctx context.Context, other *controller, need Need, e requirement, t *journal.Task) error {
	defer op.stack.manager.hold(other)()
	name, timeout := need.Stack.Name, ctx
	if limit := op.request.WaitTimeout; limit > 0 {
		var cancel func()
		timeout, cancel = context.WithTimeoutCause(ctx, limit, &stackStartError{stack: name, reason: "another operation was still at work on it after " + text.Duration(limit)})
		defer cancel()
	}
	for asked := (*operation)(nil); ; {
		if !other.header().Down && other.converging() == nil {
			if err := other.observe(ctx, nil); err != nil {
				return &stackStartError{stack: name, reason: err.Error()}
			}
		}
		// A departure that begins after this look sees that the stack has a user again.
		current := other.converging()
		if (current == nil || !current.ends) && other.serves(e) {
			if asked != nil && !isClosed(asked.converged) {
				op.journal.Warn(fmt.Sprintf("the rest of the stack %s is still starting; `tutti -p %s ps` shows it", name, name))
			} else if asked != nil && asked.ownError != nil {
				op.journal.Warn(fmt.Sprintf("in the stack %s: %v", name, asked.ownError))
			}
			return nil
		}
		if current != nil {
			if err := current.relay(timeout, t, func() bool { return !current.ends && other.serves(e) }); err != nil {
				return err
			}
			continue
		}
		if asked != nil {
			<-asked.converged
			return other.explainAbsence(ctx, asked)
		}

		request := other.wayUp(need, e)
		request.ID, request.Cause, request.Env, request.WaitTimeout = NewID(), "the stack "+op.stack.header().Name+" needs it", op.request.Env, op.request.WaitTimeout
		request.AutoPorts = request.AutoPorts || op.request.AutoPorts
		var ahead *operation
		err := other.admit(ctx, Ref{Name: name, Connection: op.stack.nearby.Load(), HostOnly: !need.Stack.HasContainers()}, &request)
		if err == nil {
			other.resumeAhead(request)
			asked, ahead, err = other.begin(request, true)
		}
		switch {
		case err != nil:
			return &stackStartError{stack: name, reason: err.Error()}
		case asked != nil:
			if app := stack.Value(request.Stack).App; app != nil {
				t.Progress(fetching(app))
			}
			var served time.Time
			enough := func() bool {
				if served.IsZero() && other.serves(e) {
					served = time.Now()
				}
				return !served.IsZero() && time.Since(served) > restTimeout
			}
			if err := asked.relay(ctx, t, enough); err != nil {
				if op.ctx.Err() != nil {
					asked.withdraw(asked.id)
				}
				return err
			}
		case isClosed(ahead.converged):
			select {
			case <-ahead.done:
			case <-timeout.Done():
				return context.Cause(timeout)
			}
		}
	}
}

func (c *controller) explainAbsence(ctx context.Context, asked *operation) error {
	name, status := c.header().Name, c.status(false)
	var troubled []string
	for _, service := range status.Services {
		if service.troubled() {
			troubled = append(troubled, service.Name)
		}
	}
	failed := &stackStartError{stack: name, reason: "something else has stopped it"}
	if asked.ownError != nil {
		failed.reason = asked.ownError.Error()
	}
	if _, diagnosed := errors.AsType[*failedError](asked.ownError); !diagnosed {
		return failed
	}
	failed.causes = c.diagnose(ctx, status, troubled, nil).Causes
	for i := range failed.causes {
		cause := &failed.causes[i]
		if cause.Next = "tutti -p " + name + " why"; cause.Instance != "" {
			cause.Next = "tutti -p " + name + " logs " + cause.Service
		}
		cause.Service, cause.Blocked = name+"/"+cause.Service, nil
	}
	return failed
}

// converging returns the operation that is still at work on the stack's own services, or nil.
func (c *controller) converging() *operation {
	if current := c.state().current; current != nil && !isClosed(current.converged) {
		return current
	}
	return nil
}

// relay shows an operation's progress on a task of another's, until its own services are done with, or enough holds.
func (op *operation) relay(ctx context.Context, t *journal.Task, enough func() bool) error {
	defer op.journal.FollowInBackground(ctx, followRest, func(tasks []stack.Task) {
		for _, state := range tasks {
			// In a ring, what it relays of other stacks would come back here.
			if state.Outcome != stack.OutcomeSucceeded && state.Detail != "" && state.Stack == "" {
				t.Progress(state.Name + ": " + state.Detail)
			}
		}
	})()
	for changedAny := op.stack.manager.anyChange.Wait(); !enough(); {
		select {
		case <-op.converged:
			return nil
		case <-changedAny:
			changedAny = op.stack.manager.anyChange.Wait()
		case <-time.After(stack.SettleTime): // an instance with no check comes up by time alone
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}
