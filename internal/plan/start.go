package plan

import (
	"slices"

	"tutti/internal/stack"
)

// StartExisting plans `start`: the wanted services' instances are started as they are, and none is created.
func StartExisting(in Input) Plan {
	p := newPlanner(in)
	if in.Survey.Cluster != nil {
		return p.existingOnCluster(false, nil)
	}
	p.each(func(service *stack.Service) Step {
		return p.planExisting(service, func(instance stack.Instance, slot *Slot) cause { return p.wake(service, instance, slot) })
	})
	return p.plan
}

// RestartExisting plans `restart`. A job that need not run again does so only if it is named.
func RestartExisting(in Input, named []string) Plan {
	p := newPlanner(in)
	if in.Survey.Cluster != nil {
		return p.existingOnCluster(true, named)
	}
	p.each(func(service *stack.Service) Step {
		return p.planExisting(service, func(instance stack.Instance, slot *Slot) cause {
			if !instance.Live() && service.IsJob() && !slices.Contains(named, service.Name) || slices.Contains(in.Supporting, service.Name) {
				return p.wake(service, instance, slot)
			}
			if !p.Resumed.IsZero() && instance.StartedAt.After(p.Resumed) {
				return cause{action: Keep}
			}
			slot.Stop, slot.Start = instance.Live(), true
			return cause{action: Restart, reason: "it is restarted on request"}
		})
	})
	return p.plan
}

func (p *planner) planExisting(service *stack.Service, decide func(stack.Instance, *Slot) cause) Step {
	// An instance cannot overlap with itself, and a restart is no update to give up on.
	step := Step{Service: service.Name, Rollout: service.Rollout(false)}
	step.Rollout.StartFirst, step.Rollout.OnFailure = false, stack.Pause
	why := cause{action: Keep, reason: "nothing to start"}
	// A replacement that never took over is the next `up`'s to finish or remove.
	sameIndex := func(a, b stack.Instance) bool { return a.Index == b.Index }
	for _, instance := range slices.CompactFunc(slices.Clone(p.replicas[service.Name]), sameIndex) {
		slot := Slot{Index: instance.Index, Keep: instance.ID}
		why.consider(decide(instance, &slot))
		step.Slots = append(step.Slots, slot)
	}
	step.Action, step.Reason = why.action, why.reason
	p.assess(&step, service)
	return step
}
