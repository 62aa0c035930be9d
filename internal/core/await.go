package core

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"tutti/internal/parallel"
	"tutti/internal/readiness"
	"tutti/internal/stack"
)

// rules are what the operation asks of a service before it counts as up.
func (x *executor) rules(n *node) readiness.Rules {
	rules := readiness.Rules{Service: n.service, Began: x.began, Timeout: x.op.request.WaitTimeout, End: x.deadline.at, Hold: x.op.holds.Load, IsNew: x.hasStarted}
	if x.deploys() {
		rules.Monitor = x.monitor(n)
	}
	return rules
}

// deploys is false of the automatic way back from a failed `up`, which has nothing to fall back on and no time to lose.
func (x *executor) deploys() bool {
	return x.op.request.Kind == Up && !x.plan.Rollback && x.op.request.Plan.Prepare == "" || x.op.request.Kind == Rollback
}

func (x *executor) monitor(n *node) time.Duration {
	if !x.deploys() {
		return n.step.Rollout.Monitor
	}
	return n.service.Monitor(x.plan.Rollback, x.op.request.RollbackOnFailure)
}

// hasStarted reports whether an instance's present run is this operation's, or that of the one that it finishes.
func (x *executor) hasStarted(instance stack.Instance) bool {
	before, existed := x.runsBefore[instance.ID]
	resumed := x.op.request.Plan.Resumed
	return !existed || !before.Equal(instance.StartedAt) || !resumed.IsZero() && instance.StartedAt.After(resumed)
}

// waiter is one wait for some instances of a service, or on a cluster for its workload.
type waiter struct {
	*readiness.Wait
	ids  []string
	goal readiness.Goal
	// guards keeps it going after its goal is met, for as long as its context lasts.
	guards bool
	// observe, if set, stands in for the view's workload.
	observe func(*stack.Workload) *stack.Workload
}

// await is the one loop in which an operation waits for readiness. It returns the state that met the goal, and
// whether that took more than one look.
func (x *executor) await(ctx context.Context, n *node, w waiter) (_ stack.State, waited bool, _ error) {
	for ; ; waited = true {
		changed := x.stack.view.ServiceChanged(n.service.Name)
		seen, err := x.seen(n, w)
		if err != nil {
			return "", waited, err
		}
		f := w.Look(seen, w.goal, time.Now())
		if !isClosed(n.settled) {
			x.showParts(n, seen.Workload, w.observe == nil && (f.Met && !w.goal.Started || f.Failure != nil))
		}
		if f.Failure != nil {
			x.stack.addEvidence(x.op.ctx, n.service.Name, f.Failure, seen.Workload)
			return "", waited, f.Failure
		}
		x.tell(n, f)
		if f.Met && !w.guards {
			return f.State, waited, nil
		}
		if len(f.Due) > 0 && ctx.Err() == nil {
			x.stack.measureStartup(x.halted, w.Wait, f.Due)
			continue
		}
		select {
		case <-changed:
		case <-at(f.Again):
		case <-ctx.Done():
			return "", waited, errHalted
		}
	}
}

// at returns a channel that receives at a moment, or never if that is zero.
func at(moment time.Time) <-chan time.Time {
	if moment.IsZero() {
		return nil
	}
	return time.After(time.Until(moment))
}

func (x *executor) seen(n *node, w waiter) (seen stack.Observed, _ error) {
	if name := n.service.Name; x.rolls(n) {
		seen = x.stack.observed(name, x.stack.view.Replicas(name))
		if w.observe != nil {
			seen.Workload = w.observe(seen.Workload)
		} else if seen.Workload == nil && n.service.IsJob() && (x.stack.record(name).Completed != "" || n.service.Replicas() == 0) {
			seen.Workload = &stack.Workload{Verdict: stack.Verdict{State: stack.Completed}} // a cluster may sweep up finished Jobs
		}
		return seen, nil
	}
	for _, id := range w.ids {
		instance, ok := x.stack.view.Get(id)
		if !ok {
			return seen, &stack.Failure{Reason: "something else removed its instance", Next: "tutti up"}
		}
		seen.Replicas = append(seen.Replicas, instance)
	}
	return seen, nil
}

// tell shows what a look has found. The last words of a crash are news at once, and not only when it has become a loop.
func (x *executor) tell(n *node, f readiness.Finding) {
	switch done := n.task.State().Outcome; {
	case !f.Met:
		n.task.Progress(f.Detail)
	case done == stack.OutcomeRunning && isClosed(n.settled):
		n.task.Say(stack.OutcomeSucceeded, x.describeEnd(n))
	}
	if f.Warning != "" {
		x.op.journal.Notice(stack.Notice{Service: n.service.Name, Message: f.Warning})
	}
	if instance := f.Crashed; instance != nil {
		crashes := instance.Runs.Crashes
		message := fmt.Sprintf("%s %s, and restarts", instance.Name, crashes[len(crashes)-1].Reason)
		if lines := x.stack.lastLines(x.op.ctx, *instance, true); len(lines) > 0 {
			message += "; its last line: " + lines[len(lines)-1]
		}
		x.op.journal.Notice(stack.Notice{Service: n.service.Name, Message: message})
	}
}

// settle waits until a service is up or has completed.
func (x *executor) settle(n *node) (err error) {
	if n.state, _, err = x.await(x.halted, n, waiter{Wait: n.wait, ids: n.ids}); err != nil {
		return err
	}
	switch {
	case x.rolls(n):
		n.ids, n.upAt = nil, time.Now()
		for _, pod := range x.stack.observed(n.service.Name, x.stack.view.Replicas(n.service.Name)).Current() {
			n.ids = append(n.ids, pod.ID)
		}
	case n.step.Intercepted:
		n.state = stack.Intercepted
	case n.service.Kind() == stack.Resource:
		n.state = stack.IsReady
	}
	return nil
}

// guard watches a service that is up while others are not yet, and fails the operation if it goes down for good.
func (x *executor) guard(ctx context.Context, n *node) {
	if _, _, err := x.await(ctx, n, waiter{Wait: n.wait, ids: n.ids, goal: readiness.Goal{Held: true}, guards: true}); !errors.Is(err, errHalted) {
		x.fail(n, err)
	}
}

// confirm returns at a moment when every service is up at once, and has stayed so for as long as is asked. Those
// periods have run since each came up. One that goes down again is waited for, a bounded number of times.
func (x *executor) confirm(nodes []*node) {
	const rounds = 6
	for round := 1; x.halted.Err() == nil; round++ {
		x.readyAt = time.Now()
		waited := make([]bool, len(nodes))
		_ = parallel.Range(len(nodes), func(i int) error { // failures holds the errors
			n := nodes[i]
			if !n.watchable() {
				return nil
			}
			var err error
			if _, waited[i], err = x.await(x.halted, n, waiter{Wait: n.wait, ids: n.ids, goal: readiness.Goal{Held: true}}); err == nil && waited[i] && round == rounds {
				err = &stack.Failure{Reason: "it keeps going down after coming up", Transient: true}
			}
			if err != nil {
				x.fail(n, err)
			}
			return nil
		})
		if !slices.Contains(waited, true) {
			return
		}
	}
}
