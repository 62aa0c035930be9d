package core

import (
	"cmp"
	"context"
	"time"

	"tutti/internal/plan"
	"tutti/internal/readiness"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// act takes a step from waiting for its dependencies to having been applied.
func (x *executor) act(ctx context.Context, n *node) (err error) {
	if n.step.Intercepted {
		n.applied = true
		return nil
	}
	change := target.Change{
		Project: stack.Value(x.plan.Wanted).Project, Service: n.service, Step: n.step, Caller: x.op.caller, Grace: x.op.request.Grace, Reporter: n.task.Reporter(),
		Timeout: cmp.Or(x.op.request.WaitTimeout, n.service.Tutti.ReadyTimeout, stack.DefaultDeadline),
		Await: func(_ context.Context, id string, stayFor time.Duration) error {
			x.storeProgress(n, stack.OutcomePending)
			_, _, err := x.await(x.halted, n, waiter{Wait: n.wait.Fork(), ids: []string{id}, goal: readiness.Goal{Stay: stayFor, Endpoints: true}})
			if err == nil && stayFor > 0 {
				x.deadline.watchedUntil(time.Now(), stayFor)
			}
			return err
		},
	}
	if n.ahead {
		return x.restartAhead(ctx, n, change)
	}
	if change.Step, err = x.awaitTurn(ctx, n, change); err != nil {
		return err
	}
	switch {
	case n.step.End != nil:
		return x.end(ctx, n)
	case x.cutsRunShort(n) && x.stack.hasRunToItsEnd(x.stack.record(n.service.Name)):
		return x.keepFinishedRun(n)
	case n.step.Action == plan.Import: // its intent is all there is to it
		return nil
	case n.step.Action == plan.Intercept:
		return x.op.intercept(ctx, n.service, n.task)
	case n.step.Action == plan.GiveBack:
		return x.op.release(ctx, n.service, n.task)
	}
	return x.apply(ctx, n, change)
}

// apply carries out a step that brings a service to its definition.
func (x *executor) apply(ctx context.Context, n *node, change target.Change) (err error) {
	if n.late {
		if change.Service, err = x.bind(ctx, n); err != nil {
			return err
		}
		if change.Step = n.step; change.Service.Incomplete() && x.plan.NoStart {
			x.op.journal.Notice(stack.Notice{Service: n.service.Name, Message: "it is not created, since what it consumes has to start first"})
			n.applied = true
			return nil
		} else if change.Service.Incomplete() {
			return unprovided(change.Service)
		}
	}
	if n.bridged {
		if err := x.until(x.bridged); err != nil {
			return err
		}
		if err := cmp.Or(x.bridgeErr, x.bridgeLate(ctx, n)); err != nil {
			return err
		}
	}
	if err := x.awaitArrival(ctx, n, change); err != nil {
		return err
	}

	if err := cmp.Or(x.carryKeys(ctx, n), x.op.rescueData(ctx, selected(x.rescues, []string{n.service.Name}, 0))); err != nil {
		return err
	}

	change.Step.Rollout.Monitor = x.monitor(n)
	switch {
	case n.service.IsProvided():
		err = x.applyResource(ctx, n, change)
	case n.service.IsChart() && n.step.Order.Apply && x.deliveries == nil:
		err = x.applyChart(ctx, n, change)
	default:
		n.ids, err = x.stack.target.Apply(ctx, change)
		n.ids = x.withoutPaused(n, n.ids)
	}
	if err != nil {
		return err
	}
	return x.noteApplied(n)
}

// noteApplied lets those go on that wait only for a service's start.
func (x *executor) noteApplied(n *node) error {
	err := x.stack.write(func(w *writer) { w.changeRecord(n.service.Name, (*stack.Record).Apply) })
	if err == nil && x.rolls(n) && x.waits && n.step.Action != plan.Remove {
		_, _, err = x.await(x.halted, n, waiter{Wait: n.wait, goal: readiness.Goal{Started: true}})
	}
	n.applied = err == nil
	return err
}

// awaitTurn waits for the steps that come before one. It does meanwhile what it can of that, and returns the rest.
func (x *executor) awaitTurn(ctx context.Context, n *node, change target.Change) (step plan.Step, err error) {
	step, dependencies := n.step, x.dependenciesOf(n)
	if x.showWait(n, dependencies); len(dependencies) > 0 {
		change.Progress = func(string) {}
	}
	// The roots go first, but one that takes long holds up no step whose turn has come.
	for i := 0; i < len(dependencies) && !isClosed(x.rootsStarted); i++ {
		x.showWait(n, dependencies[i:])
		_, met := x.condition(n, dependencies[i])
		select {
		case <-met:
		case <-x.rootsStarted:
		case <-x.halted.Done():
		}
	}
	if x.halted.Err() != nil {
		return step, errHalted
	}
	if precreator, ok := x.stack.target.(target.Precreator); ok && step.Starts() && !n.late && !step.Provide && !x.cutsRunShort(n) {
		if step, err = precreator.Precreate(ctx, change); err != nil {
			return step, err
		}
	}
	for i, dependency := range dependencies {
		x.showWait(n, dependencies[i:])
		if err := x.awaitDependency(n, dependency); err != nil {
			return step, err
		}
	}
	return step, nil
}

// bridgeLate adds the relays for what was not there when the operation began.
func (x *executor) bridgeLate(ctx context.Context, n *node) error {
	if !n.late {
		return nil
	}
	return x.stack.bridge(ctx, false, x.op.journal.Warn)
}

func (x *executor) applyResource(ctx context.Context, n *node, change target.Change) error {
	if instances := x.stack.view.Replicas(n.service.Name); len(instances) > 0 { // it used to be something else
		if err := x.stack.target.End(ctx, target.Removal{Action: plan.Remove, Service: n.service, Instances: instances, Whole: x.stack.can.Workloads, Grace: change.Grace, Reporter: change.Reporter}); err != nil {
			return err
		}
	}
	if !n.step.Provide {
		return nil
	}
	return x.op.provide(ctx, change.Service, n.task)
}
