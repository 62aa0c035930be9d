package core

import (
	"context"
	"slices"

	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// markAhead says whether a step stops its instances before its turn, and whether anyone can be calling them.
func (x *executor) markAhead(n *node) {
	if n.ahead = n.step.Rollout.StopsAhead && !n.late; !n.ahead {
		return
	}
	n.turn = make(chan struct{})
	if ports, tells := x.stack.target.(target.PortWatcher); tells {
		n.uncalled = !slices.ContainsFunc(x.toStop(n), func(i stack.Instance) bool { return !ports.Uncalled(i) })
	}
}

func (x *executor) toStop(n *node) (instances []stack.Instance) {
	for _, slot := range n.step.Slots {
		if instance, ok := x.stack.view.Get(slot.Keep); ok {
			instances = append(instances, instance)
		}
	}
	return instances
}

// restartAhead stops a service at once, and starts it after those that it may look up. Unlike any other step it goes
// on when another has failed, since it would otherwise leave down what was running.
func (x *executor) restartAhead(ctx context.Context, n *node, change target.Change) (err error) {
	dependencies := x.dependenciesOf(n)
	if len(dependencies) > 0 {
		err = x.stack.target.End(ctx, target.Removal{Action: plan.Stop, Service: n.service, Instances: x.toStop(n), Grace: change.Grace, Reporter: change.Reporter})
		change.Step.Slots = slices.Clone(n.step.Slots)
		for i := range change.Step.Slots {
			change.Step.Slots[i].Stop = false
		}
	}
	for i, dependency := range dependencies {
		met := dependency.started
		if dependency.uncalled { // so only what it waits for can matter
			met = dependency.turn
		} else if err == nil {
			x.showWait(n, dependencies[i:])
		}
		select {
		case <-met:
		case <-ctx.Done():
		}
	}
	if close(n.turn); err != nil {
		return err
	}
	if n.bridged {
		<-x.bridged
	}
	if n.ids, err = x.stack.target.Apply(ctx, change); err != nil {
		return err
	} else if n.bridged && x.bridgeErr != nil {
		return x.bridgeErr
	}
	return x.noteApplied(n)
}
