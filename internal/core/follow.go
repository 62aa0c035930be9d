package core

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
)

func stays(slot plan.Slot) bool { return slot.Keep != "" && !slot.Start }

// follow restarts those of a service's instances that the steps before it have left with an old address or namespace.
// planned is its step as the plan had it.
func (x *executor) follow(n *node, planned plan.Step) error {
	if len(planned.Follows) == 0 {
		return nil
	}
	step, reason := n.step, ""
	if x.stack.can.Workloads { // where the plan has decided, and planning it again for its values must not undo that
		if planned.Order.Renew && !step.Order.EndsPods {
			step.Order.Renew, step.Order.EndsPods, step.Action, step.Reason = true, true, planned.Action, planned.Reason
			n.replan(step)
		}
		return nil
	}
	step.Slots = slices.Clone(step.Slots)
	for i, slot := range step.Slots {
		instance, _ := x.stack.view.Get(slot.Keep)
		if !stays(slot) || instance.Stopped || instance.Phase == stack.PhaseCreated {
			continue
		}
		why, err := x.leftBehind(n, instance)
		if err != nil {
			return err
		} else if why != "" {
			step.Slots[i].Stop, step.Slots[i].Start, step.Bounces, reason = instance.Live(), true, true, why
		}
	}
	switch {
	case reason != "" && (step.Action == plan.Keep || step.Action == plan.Restart):
		step.Action, step.Reason = plan.Restart, reason
	case reason == "" && step.Action == plan.Restart && !step.Starts():
		step.Action = plan.Keep
	}
	if n.replan(step); step.Bystander != nil && step.Action == plan.Keep {
		n.task.End(stack.OutcomeSucceeded, "unchanged")
	}
	return nil
}

// leftBehind gives the reason for restarting an instance, or "".
func (x *executor) leftBehind(n *node, instance stack.Instance) (string, error) {
	if host := x.lostHost(instance); host != "" {
		return plan.LostNamespace(host), nil
	}
	follower, tells := x.stack.target.(target.Follower)
	if !instance.Live() {
		return "", nil
	}
	for _, name := range n.step.Follows {
		if leader := x.nodes[name]; leader != nil && leader.step.Bounces && n.service.Compose.DependsOn[name].Restart && n.step.Bystander == nil {
			return plan.RestartsWith(name), nil
		}
		if !tells {
			continue
		}
		if holds, err := follower.HoldsOldAddress(instance, name); holds || err != nil {
			return plan.HoldsAddress(name), err
		}
	}
	return "", nil
}

// rejoin brings along the followers of the services that have restarted by themselves during the operation, after
// the followers' turn.
func (x *executor) rejoin(ctx context.Context) error {
	restarted := map[string]*stack.Service{}
	for _, n := range x.order {
		if n.watchable() && slices.ContainsFunc(x.stack.view.Replicas(n.service.Name), func(i stack.Instance) bool {
			_, crashes := i.Runs.Since(x.began)
			return i.Kind == stack.Container && i.Live() && crashes > 0
		}) {
			restarted[n.service.Name] = x.stack.record(n.service.Name).Spec
		}
	}
	if len(restarted) == 0 || x.stack.can.Workloads {
		return nil
	}
	wanted := cloneStack(x.stack.stackOf(restarted))
	found, err := x.stack.target.Observe(ctx, wanted)
	if err != nil {
		return err
	}
	stale := slices.ContainsFunc(slices.Concat(slices.Collect(maps.Values(found.Stale))...), func(callee string) bool { return restarted[callee] != nil })
	if !stale && !slices.ContainsFunc(x.stack.view.All(), func(i stack.Instance) bool { return i.Live() && x.lostHost(i) != "" }) {
		return nil
	}
	const most = 3
	if x.op.rejoins++; x.op.rejoins > most {
		err = x.op.blame([]*stack.Failure{{Service: wanted.Names()[0], Reason: "it keeps going down after coming up", Transient: true}})
	} else {
		err = x.op.apply(ctx, towards(wanted, plan.Options{NoRecreate: true}))
	}
	if failed, ok := errors.AsType[*failedError](err); ok {
		failed.revision, x.failures = x.revision, append(x.failures, failed.failures...)
	}
	x.readyAt = time.Now()
	return err
}

// lostHost names the service whose namespaces have been made anew since an instance joined them, or returns "".
func (x *executor) lostHost(instance stack.Instance) string {
	for _, id := range instance.Joined {
		if host, _ := x.stack.view.Get(id); host.RestartedSince(instance) {
			return host.Service
		}
	}
	return ""
}
