package core

import (
	"context"
	"crypto/sha256"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tutti/internal/host/background"
	"tutti/internal/host/proc"
	"tutti/internal/plan"
	"tutti/internal/resource/cloud"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// operation is a request being carried out.
type operation struct {
	stack   *controller
	id      string
	kind    string
	request Request
	command command
	key     [sha256.Size]byte
	caller  target.Caller
	ctx     context.Context
	cancel  context.CancelCauseFunc
	done    chan struct{}
	updated background.Signal
	// env is set on an `up` that a command has asked for.
	env *proc.Env
	// preexisting holds the ids of the instances that were there before it.
	preexisting map[string]bool
	// converged closes when its own services are done with, and ownError is then how that went. It may still
	// wait for other stacks.
	converged chan struct{}
	ownError  error
	// borrowed is what it needs of other stacks, and summonses its calls for them. former is what the stack needed
	// before, and may again after a rollback.
	former            []stack.Use
	needed            []stack.Use
	stackStarts       map[string]*stackStart
	cancelStackStarts func()
	// keepsData is set when a provider's failure keeps the rest of a `down -v` from dropping anything.
	keepsData atomic.Bool
	// deletions is the data that its plans delete.
	deletions []plan.Deletion
	// dryRun is set where it ends with its plan, and changes nothing. foreseen then holds the addresses that it would give.
	dryRun   bool
	foreseen map[string]map[string]stack.Address
	// wiring has resolved the values of its last plan, and buckets is what that has found in those that it deletes.
	wiring  *wiring
	buckets bucketDeletions
	// unreachable says which runtime it goes on without.
	unreachable error
	// locked is set while it holds the lock of the stack's shared state.
	locked bool
	// cleanUps run, last first, when its own work is over.
	cleanUps []func()
	// holds is set once a request that it serves has asked with --wait.
	holds atomic.Bool
	// planned is set once its intent is stored, and acts once that of a plan which changes something is.
	planned, acts atomic.Bool
	// needGraph holds the uses of this stack and of those that it summons.
	needGraph map[string][]stack.Use
	// ends is set where it stops services, and departs where that is because the stack's last user has gone.
	ends, departs bool
	// unasked is set where it finishes an interrupted one that no command has asked for again.
	unasked bool
	// listed is set where it begins with the listing that its admission made.
	listed bool
	// followsKill is set where the engine may still be carrying out the calls of a daemon that was killed.
	followsKill bool
	// rejoins counts the times that it has gone back for the followers of what restarted meanwhile.
	rejoins int
	// parentTask is the id of the task that the next plan's steps go beneath.
	parentTask int
	// sites holds where the plan has said that each due bucket of a cloud is.
	sites map[string]cloud.Site
	// unstored is set if its beginning could not be stored, and stores that with its end.
	unstored func(*writer)

	stateMu sync.Mutex
	state   stack.Operation
	tasks   []*task
	// version counts changes to tasks, so that a follower is sent only the new ones.
	version int
	// askers maps the ids of the requests that it serves to whether they still want it.
	askers map[string]bool
}

var errCancelled = errors.New("cancelled")

func newOperation(r *controller, request Request, fresh bool) *operation {
	op := &operation{
		stack: r, id: request.ID, kind: string(request.Kind), request: request, done: make(chan struct{}), askers: map[string]bool{request.ID: true},
		caller: target.Caller{Env: r.inheritable(request, request.Env), Fresh: fresh && request.Kind == Up, Absent: request.Inherit || request.Kind == Rewire || request.Kind == Release || request.Heal != ""},
		state:  stack.Operation{ID: request.ID, Stack: r.header().Name, Kind: string(request.Kind), Outcome: stack.OutcomeRunning, Began: time.Now()},
	}
	op.command, _ = commandFor(request.Kind) // its admission has checked it
	op.preexisting, op.converged, op.stackStarts = map[string]bool{}, make(chan struct{}), map[string]*stackStart{}
	if op.unasked = !fresh; op.caller.Fresh {
		op.env = new(request.Env)
	}
	if op.ends = request.onlyEnds(); request.Kind == Up || request.Kind == Rollback {
		op.former = r.recordedUses()
	}
	op.state.Cause, op.needed, op.departs = request.Cause, r.usesFor(request), request.Cause != "" && request.onlyEnds()
	for _, instance := range r.view.All() {
		op.preexisting[instance.ID] = true
	}
	op.holds.Store(request.Wait)
	op.ctx, op.cancel = context.WithCancelCause(r.manager.lifetime)
	return op
}

func (op *operation) join(request Request) bool {
	op.stateMu.Lock()
	defer op.stateMu.Unlock()
	if op.ctx.Err() != nil || op.state.Outcome.Final() {
		return false
	}
	if op.askers[request.ID] = true; request.Wait {
		op.holds.Store(true)
	}
	return true
}

func (op *operation) knownAs(id string) bool {
	op.stateMu.Lock()
	defer op.stateMu.Unlock()
	_, known := op.askers[id]
	return known
}

func (op *operation) withdraw(id string) (cancelled bool) {
	op.stateMu.Lock()
	defer op.stateMu.Unlock()
	op.askers[id] = false
	for _, wanted := range op.askers {
		if wanted {
			return false
		}
	}
	op.cancel(errCancelled)
	return true
}

func (op *operation) change(change func(*stack.Operation)) {
	op.stateMu.Lock()
	defer op.stateMu.Unlock()
	change(&op.state)
	op.updated.Fire()
}

func (op *operation) notice(notices ...stack.Notice) {
	const most = 1000
	op.change(func(state *stack.Operation) {
		for _, notice := range notices {
			if len(state.Notices) < most && !slices.Contains(state.Notices, notice) {
				state.Notices = append(state.Notices, notice)
			}
		}
	})
}

func (op *operation) run() {
	defer close(op.done)
	op.listed = op.takeListing() && !op.stack.can.SharedState
	stopStoring := op.keepStoringTasks()
	if poller, polls := op.stack.target.(target.Poller); polls {
		defer poller.Hurry()()
	}
	err := context.Cause(op.ctx)
	used := op.stack.observeUsed(op.ctx, op.stack.uses())
	if err == nil && op.stack.can.SharedState && !op.request.onlySignals() {
		err = op.underLock(op.ctx)
	} else if err == nil {
		err = op.perform(op.ctx)
	}
	op.ownError = err
	close(op.converged)
	op.stack.changed.Fire()
	if err = op.awaitStacks(err); op.request.Cause == "" && op.request.Heal == "" && op.ctx.Err() == nil {
		op.dismiss(op.ctx, used)
	}
	if stopStoring(); op.stack.manager.lifetime.Err() == nil {
		op.finish(err)
	}
}

// outcomeOf classifies what ended a piece of work.
func outcomeOf(ctx context.Context, err error) stack.Outcome {
	_, superseded := errors.AsType[*supersededError](context.Cause(ctx))
	switch {
	case err == nil:
		return stack.OutcomeSucceeded
	case superseded:
		return stack.OutcomeSuperseded
	case ctx.Err() != nil:
		return stack.OutcomeCancelled
	}
	return stack.OutcomeFailed
}

func (op *operation) finish(err error) {
	op.stateMu.Lock()
	final, tasks := op.state, slices.Clone(op.tasks)
	op.stateMu.Unlock()
	final.Outcome, final.Ended = outcomeOf(op.ctx, err), time.Now()
	if err != nil && op.ctx.Err() != nil {
		err = context.Cause(op.ctx)
	}
	if err != nil {
		final.Error = op.stack.manager.home.Explain(err).Error()
		_, final.Invalid = errors.AsType[*stack.InputError](err)
	}
	if superseded, ok := errors.AsType[*supersededError](err); ok {
		final.Successor = superseded.by
	}
	for _, t := range tasks {
		t.end(stack.OutcomeSkipped, "")
	}
	if err := op.stack.write(func(w *writer) {
		if op.unstored != nil {
			op.unstored(w)
		}
		for _, t := range tasks {
			w.PutTask(op.id, t.snapshot())
		}
		w.EndOperation(final)
	}); err != nil {
		slog.Error("cannot store the end of an operation", "operation", op.id, "error", err)
	}
	op.stack.events.flush(op.stack.manager.store, op.stack.id)
	op.stack.manager.tally.count(final)

	op.stack.set(func(s *state) {
		if s.current == op {
			s.current = nil
		}
	})
	op.change(func(state *stack.Operation) { *state = final })
	op.stack.changed.Fire()
	op.cancel(nil)
	// It is kept for its followers, who need none of these.
	op.request, op.caller, op.unstored, op.wiring, op.cleanUps = Request{}, target.Caller{}, nil, nil, nil
}

func (op *operation) follow(ctx context.Context, follow bool, send func(stack.Operation) error) error {
	for seen, notices := 0, 0; ; {
		updated := op.updated.Wait()
		op.stateMu.Lock()
		report := op.headerFrom(notices)
		report.Tasks = op.tasksSince(seen)
		seen, notices = op.version, len(op.state.Notices)
		op.stateMu.Unlock()
		if err := send(report); err != nil || !follow || report.Outcome.Final() {
			return err
		}
		// A short rest gathers a burst of changes into one report, but the end is never held back.
		select {
		case <-time.After(15 * time.Millisecond):
		case <-op.done:
		}
		select {
		case <-updated:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
