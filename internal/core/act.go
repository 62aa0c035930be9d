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
func (c *convergence) act(ctx context.Context, n *node) (err error) {
	if n.step.Intercepted {
		n.applied = true
		return nil
	}
	change := target.Change{
		Project: c.project, Service: n.service, Step: n.step, Caller: c.caller, Grace: c.request.Grace, Reporter: n.task.reporter(),
		Timeout: cmp.Or(c.request.WaitTimeout, n.service.Tutti.ReadyTimeout, stack.DefaultDeadline),
		Await: func(_ context.Context, id string, stayFor time.Duration) error {
			c.storeProgress(n, stack.OutcomePending)
			_, _, err := c.await(c.halted, n, waiter{Wait: n.wait.Fork(), ids: []string{id}, goal: readiness.Goal{Stay: stayFor, Endpoints: true}})
			if err == nil && stayFor > 0 {
				c.deadline.watchedUntil(time.Now(), stayFor)
			}
			return err
		},
	}
	if change.Step, err = c.awaitTurn(ctx, n, change); err != nil {
		return err
	}
	if n.late {
		if change.Service, err = c.bind(ctx, n); err != nil {
			return err
		}
		if change.Step = n.step; change.Service.Incomplete() && c.noStart {
			c.notice(stack.Notice{Service: n.service.Name, Message: "it is not created, since what it consumes has to start first"})
			n.applied = true
			return nil
		} else if change.Service.Incomplete() {
			return unprovided(change.Service)
		}
	}
	if n.bridged {
		if err := c.until(c.bridged); err != nil {
			return err
		}
		if err := cmp.Or(c.bridgeErr, c.bridgeLate(ctx, n)); err != nil {
			return err
		}
	}
	if err := c.awaitArrival(ctx, n, change); err != nil {
		return err
	}

	if err := cmp.Or(c.carryKeys(ctx, n), c.rescueData(ctx, selected(c.rescues, []string{n.service.Name}, 0))); err != nil {
		return err
	}

	change.Step.Rollout.Monitor = c.monitor(n)
	switch {
	case n.service.IsProvided():
		err = c.applyResource(ctx, n, change)
	case n.service.IsChart() && n.step.Order.Apply && c.post == nil:
		err = c.applyChart(ctx, n, change)
	default:
		n.ids, err = c.target.Apply(ctx, change)
	}
	if err != nil {
		return err
	}
	if err := c.write(func(w *writer) { w.changeRecord(n.service.Name, func(r *stack.Record) { r.Pending = false }) }); err != nil {
		return err
	}
	if c.rolls(n) && c.waits && n.step.Action != plan.Remove {
		_, _, err = c.await(c.halted, n, waiter{Wait: n.wait, goal: readiness.Goal{Started: true}})
	}
	n.applied = err == nil
	return err
}

// awaitTurn stages what it can of a step while that waits for its dependencies, and returns the rest.
func (c *convergence) awaitTurn(ctx context.Context, n *node, change target.Change) (step plan.Step, err error) {
	step, dependencies := n.step, c.dependenciesOf(n)
	if len(dependencies) > 0 {
		c.showWait(n, dependencies)
		if err := c.until(c.rootsStarted); err != nil {
			return step, err
		}
		change.Progress = func(string) {}
	}
	if c.halted.Err() != nil {
		return step, errHalted
	}
	if step.Starts() && !n.late && !step.Provide {
		if step, err = c.target.Stage(ctx, change); err != nil {
			return step, err
		}
	}
	for i, dependency := range dependencies {
		c.showWait(n, dependencies[i:])
		if err := c.awaitDependency(n, dependency); err != nil {
			return step, err
		}
	}
	return step, nil
}

// bridgeLate adds the relays for what was not there when the operation began.
func (c *convergence) bridgeLate(ctx context.Context, n *node) error {
	if !n.late {
		return nil
	}
	return c.bridge(ctx, false, c.warn)
}

func (c *convergence) applyResource(ctx context.Context, n *node, change target.Change) error {
	if instances := c.view.Replicas(n.service.Name); len(instances) > 0 { // it used to be something else
		if err := c.target.Remove(ctx, target.Removal{Service: n.service, Instances: instances, Whole: c.onCluster(), Grace: change.Grace, Reporter: change.Reporter}); err != nil {
			return err
		}
	}
	if !n.step.Provide {
		return nil
	}
	return c.provide(ctx, change.Service, n.task)
}
