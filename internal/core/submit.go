package core

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"tutti/internal/core/store"
	"tutti/internal/stack"
)

// Submit checks a request and starts its operation, or joins an equal one that is running. Any other that is
// running is superseded, or waited for. It returns the operation's id once its intent is stored.
func (e *Engine) Submit(ctx context.Context, ref Ref, request Request) (string, error) {
	r := e.controller(ref)
	if op := r.operation(request.ID); op != nil {
		return op.id, nil
	}
	if done, found, err := e.store.Operation(request.ID); err != nil || found && done.Outcome.Final() && done.Outcome != stack.OutcomeInterrupted {
		return request.ID, err
	}
	if err := checkConsent(request); err != nil {
		return "", err
	}
	if err := r.admit(ctx, ref, &request); err != nil {
		return "", err
	}
	if err := r.checkEphemeral(ctx, request); err != nil {
		return "", err
	}
	r.resumeAhead(request)
	for {
		op, ahead, err := r.begin(request, true)
		if ahead == nil {
			if err != nil {
				return "", err
			}
			return op.id, nil
		}
		select {
		case <-ahead.done:
		case <-ctx.Done():
			return "", context.Cause(ctx)
		}
		// A `stop` that came after this request must not be undone by it.
		if later, ok := errors.AsType[*supersededError](context.Cause(ahead.ctx)); ok && later.ends && request.Queues() {
			return "", later
		}
	}
}

// Queues reports whether a request waits for an operation that is starting services. A `start` or a `restart` knows
// only some of them, so in its place it would leave the others half way, and start its own out of turn.
func (q Request) Queues() bool { return (q.Kind == Start || q.Kind == Restart) && !q.yields() }

// begin starts or joins an operation. The preparation for `run` is no change that the user asked for, so it
// supersedes nothing: it gets back the operation to wait for.
func (c *controller) begin(request Request, fresh bool) (op, ahead *operation, err error) {
	key := request.key()
	c.submitting.Lock()
	defer c.submitting.Unlock()
	c.mu.Lock()
	previous, interrupted := c.current, c.interrupted
	c.mu.Unlock()
	switch {
	case !fresh && interrupted == nil: // a command got there first
		return nil, nil, nil
	case previous == nil:
	case request.Cause == "" && previous.key == key && previous.join(request):
		return previous, nil, nil
	case request.yields():
		return nil, previous, nil
	case request.Queues() && Kind(previous.kind).startsServices() && previous.ctx.Err() == nil:
		// An instance that is missing is worth waiting for only if that operation is going to create it.
		unplanned := func(name string) bool { return len(c.view.Replicas(name)) == 0 && !c.record(name).Pending }
		if err := c.checkApplies(request); err != nil && slices.ContainsFunc(request.Services, unplanned) {
			return nil, nil, err
		}
		return nil, previous, nil
	}
	if err := c.checkAnswers(request); err != nil {
		return nil, nil, err
	}

	alongside := previous != nil && request.onlySignals()
	if alongside {
		previous = nil
	}
	if previous != nil {
		if err := c.checkApplies(request); err != nil {
			return nil, nil, err
		}
	}
	op = newOperation(c, request, fresh)
	op.key = key
	op.followsKill = interrupted != nil || previous != nil && previous.followsKill
	if interrupted != nil {
		if requestOf(*interrupted).key() == key && !c.clockWentBack(interrupted.Operation.Began) {
			op.request.Plan.Resumed, op.state.Began = interrupted.Operation.Began, interrupted.Operation.Began
		}
	}
	startedByHand := request.Cause == "" && c.header().OnDemand && (request.Kind == Start || request.Kind == Restart && !c.hasActiveService())
	beginning := func(w *writer) {
		if interrupted != nil {
			endInterrupted(w, interrupted.Operation)
		}
		w.BeginOperation(c.id, op.state, request.storable())
		if request.Kind == Up && !c.can.SharedState { // which is claimed under its lock
			w.changeHeader(func(header *store.Stack) {
				// What another tool has started was started by hand.
				header.OnDemand = request.Cause != "" && header.Down && len(op.preexisting) == 0 || header.OnDemand && !header.Down && request.yields()
				header.Nearby = c.nearby.Load()
				c.claim(header, request)
			})
		} else if startedByHand {
			w.changeHeader(func(header *store.Stack) { header.OnDemand = false })
		}
	}
	if err := c.write(beginning); err != nil {
		if !request.onlyEnds() {
			return nil, nil, err
		}
		// A full disk must not stand in the way of what would free it.
		op.unstored = func(w *writer) {
			if beginning(w); previous != nil {
				w.EndOperation(previous.state)
			}
		}
	}
	c.mu.Lock()
	const remembered = 8
	if c.interrupted, c.recent = nil, append(c.recent[max(0, len(c.recent)-remembered):], op); !alongside {
		c.current = op
	}
	c.mu.Unlock()
	c.changed.Fire()
	c.manager.anyChange.Fire()
	if request.Cause == "" {
		c.commands.Add(1)
	}
	c.rememberSecrets(request)
	if op.env != nil {
		c.lastEnv.Store(op.env)
	}
	if previous != nil {
		previous.cancel(&supersededError{by: op.id, command: request.describe(), ends: request.onlyEnds() || request.removes()})
	}
	c.manager.work.Go(func() {
		if previous != nil {
			<-previous.done
		}
		op.run()
	})
	return op, nil, nil
}

// writeIntent stores nothing for an operation that has been superseded, since its successor was checked against the
// stack as it stood.
func (op *operation) writeIntent(change func(*writer)) error {
	op.stack.submitting.Lock()
	defer op.stack.submitting.Unlock()
	if err := context.Cause(op.ctx); err != nil {
		return err
	}
	return op.stack.write(change)
}

// clockWentBack reports that times cannot tell what an interrupted operation has done, so that it has to do all again.
func (c *controller) clockWentBack(began time.Time) bool {
	now := time.Now()
	return began.After(now) || slices.ContainsFunc(c.view.All(), func(i stack.Instance) bool { return i.CreatedAt.After(now) || i.StartedAt.After(now) })
}

// claim makes a stack the one that an `up` describes.
func (c *controller) claim(header *store.Stack, request Request) {
	noteProvenance(header, request.Stack)
	if header.Down {
		header.Connection, header.Referred, header.OneOffs = nil, nil, nil
	}
	if request.Stack.HasContainers() || c.can.AlwaysConnected {
		header.Connection = request.Connection
	}
	header.Project, header.Down, header.Imported = request.Stack.Project, false, false
	header.Uninstalled = false
	header.Defined = slices.Concat(request.Stack.Names(), request.Stack.Unselected)
	referred := map[string]*stack.Service{}
	maps.Copy(referred, header.Referred)
	maps.Copy(referred, request.Stack.Referred)
	maps.DeleteFunc(referred, func(name string, _ *stack.Service) bool { return !slices.Contains(request.Stack.Unselected, name) })
	header.Referred, header.Requires = referred, request.Stack.Requires
	if app := request.Stack.App; app != nil {
		earlier := stack.Value(header.App).Revisions
		header.App = app.Kept()
		header.App.Revisions = earlier
	}
	header.Env = fallbackEnv(request.Env.Storable(), header.Env)
}

type supersededError struct {
	by, command string
	// ends is set where that command stops services.
	ends bool
}

func (e *supersededError) Error() string {
	return fmt.Sprintf("superseded by `%s` (operation %s)", e.command, e.by)
}

// findInterrupted notes the operation that the last daemon left unfinished.
func (c *controller) findInterrupted() error {
	unfinished, err := c.manager.store.Unfinished(c.id)
	if len(unfinished) == 0 {
		return err
	}
	// A signal has gone alongside the operation before it, and superseded nothing.
	last := len(unfinished) - 1
	for i, candidate := range unfinished {
		if !requestOf(candidate).onlySignals() {
			last = i
		}
	}
	c.mu.Lock()
	c.interrupted = &unfinished[last]
	c.mu.Unlock()
	return c.write(func(w *writer) {
		for _, superseded := range slices.Concat(unfinished[:last], unfinished[last+1:]) {
			endInterrupted(w, superseded.Operation)
		}
		if revision := latest(w.revisions); revision.Outcome == stack.OutcomeRunning {
			w.changeRevision(revision.Number, func(r *stack.Revision) { r.Outcome = stack.OutcomeInterrupted })
		}
	})
}

func endInterrupted(w *writer, op stack.Operation) {
	op.Outcome, op.Error = stack.OutcomeInterrupted, "the daemon ended before it did"
	w.EndOperation(op)
}

// requestOf returns one of no kind if it cannot be read.
func requestOf(unfinished store.Unfinished) (request Request) {
	if json.Unmarshal(unfinished.Request, &request) != nil {
		return Request{}
	}
	return request
}

// resumeAhead resumes the interrupted operation for a request that would not have superseded it while it ran.
func (c *controller) resumeAhead(request Request) {
	c.mu.Lock()
	interrupted := c.interrupted
	c.mu.Unlock()
	if interrupted == nil {
		return
	}
	earlier := requestOf(*interrupted)
	if earlier.key() != request.key() && (request.yields() || request.onlySignals() || request.Queues() && earlier.Kind.startsServices()) {
		c.resume()
	}
}

// resume finishes the interrupted operation, if there is one and nothing has taken its place.
func (c *controller) resume() {
	c.mu.Lock()
	interrupted := c.interrupted
	c.mu.Unlock()
	if interrupted == nil {
		return
	}
	request := requestOf(*interrupted)
	_, err := commandFor(request.Kind)
	if err == nil {
		err = c.connect(c.manager.lifetime, request.Connection)
	}
	if request.Env = c.header().Env; err == nil && request.removes() {
		err = c.settleFile(c.manager.lifetime, &request) // an earlier release did not
	}
	if err == nil {
		_, _, err = c.begin(request, false)
	}
	if err != nil {
		slog.Warn("cannot finish an interrupted operation", "operation", interrupted.Operation.ID, "error", err)
	}
}

// operation finds an operation that a client knows by id, as long as it is in memory.
func (c *controller) operation(id string) *operation {
	c.mu.Lock()
	candidates := append(slices.Clone(c.recent), c.current)
	c.mu.Unlock()
	for _, op := range candidates {
		if op != nil && op.knownAs(id) {
			return op
		}
	}
	return nil
}

func (e *Engine) operation(id string) *operation {
	for _, r := range e.all() {
		if op := r.operation(id); op != nil {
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
