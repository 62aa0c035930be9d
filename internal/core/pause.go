package core

import (
	"context"
	"slices"

	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// No record says that a service is paused. Its runtime does, whoever asked for it, and across daemons.

func (c *controller) pausing(request Request) desired {
	d := desired{Desired: plan.Desired{Goal: plan.GoalPause, Named: request.Services, Ending: plan.Ending{Services: request.Services}}}
	if d.OneInstance = request.Index > 0; request.Kind == Unpause {
		d.Goal = plan.GoalUnpause
	}
	d.Ending.Spared = c.scopeOf(request).spared()
	for name, record := range c.specs(c.view.All()) {
		if request.leavesOut(record) {
			d.Ending.Spared = append(d.Ending.Spared, name)
		}
	}
	return d
}

// checkPause refuses, as Compose does, a request whose instances are all as it wants them already.
func (c *controller) checkPause(_ context.Context, request *Request) error {
	if s := c.state(); s.current != nil || s.interrupted != nil { // that may change, or be this request's own doing
		return nil
	}
	d, settled := c.pausing(*request), []string{}
	for _, instance := range d.Ending.Among(selected(c.view.All(), request.Services, request.Index)) {
		switch {
		case instance.OneOff:
		case instance.Phase == d.Goal.From():
			return nil
		case instance.Phase == stack.PhaseRunning, instance.Phase == stack.PhasePaused:
			settled = append(settled, instance.Service)
		}
	}
	if settled = slices.Compact(settled); len(settled) == 0 {
		return nil
	}
	subject := text.List(settled) + " is"
	if len(settled) > 1 {
		subject = text.List(settled) + " are"
	}
	if request.Kind == Pause {
		return NoInstanceError(subject + " already paused; `tutti unpause` undoes that")
	}
	return NoInstanceError(subject + " not paused")
}

func (op *operation) desirePause(context.Context) (desired, error) {
	return op.stack.pausing(op.request), nil
}

// withoutPaused leaves out the instances that a step finds paused and leaves so, which it must not wait for. Any step
// but a bystander's, or one of `scale`, lets them go on.
func (x *executor) withoutPaused(n *node, ids []string) []string {
	if !x.plan.OnlyNew && n.step.Bystander == nil {
		return ids
	}
	return slices.DeleteFunc(ids, func(id string) bool {
		instance, _ := x.stack.view.Get(id)
		return instance.Phase == stack.PhasePaused
	})
}

// hasPaused is true of a service that tutti must not update by itself, since that would end the pause.
func (c *controller) hasPaused(service string) bool {
	return slices.ContainsFunc(c.view.Replicas(service), func(i stack.Instance) bool { return i.Phase == stack.PhasePaused })
}
