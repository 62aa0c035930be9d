package core

import (
	"context"
	"slices"

	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// markAhead says whether a step stops its instances before its turn.
func (x *executor) markAhead(n *node) {
	if n.ahead = n.step.Rollout.StopsAhead && !n.late; !n.ahead {
		return
	}
	n.turn = make(chan struct{})
	for _, dependency := range x.dependenciesOf(n) {
		dependency.awaited = true
	}
}

// isUncalled reports whether none of a step's instances has a port. That takes the kernel milliseconds for each.
func (x *executor) isUncalled(n *node) bool {
	ports, tells := x.stack.target.(target.PortWatcher)
	return tells && !slices.ContainsFunc(x.toStop(n), func(i stack.Instance) bool { return !ports.Uncalled(i) })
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
	n.uncalled = n.awaited && x.isUncalled(n)
	if len(dependencies) > 0 {
		err = x.stack.target.End(ctx, target.Removal{Action: plan.Stop, Service: n.service, Instances: x.toStop(n), Grace: change.Grace, Reporter: change.Reporter})
		change.Step.Slots = slices.Clone(n.step.Slots)
		for i := range change.Step.Slots {
			change.Step.Slots[i].Stop = false
		}
	}
	for i, dependency := range dependencies {
		if dependency.ahead {
			if <-dependency.turn; dependency.uncalled { // so only what it has waited for can matter
				continue
			}
		}
		if err == nil {
			x.showWait(n, dependencies[i:])
		}
		<-dependency.started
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
