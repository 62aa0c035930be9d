package plan

import (
	"slices"

	"tutti/internal/stack"
)

// planExisting plans a service's part in `start` or `restart`.
func (p *planner) planExisting(service *stack.Service) Step {
	restart := p.Goal == GoalRestart && !slices.Contains(p.Supporting, service.Name)
	switch resupplied := slices.Contains(p.Resupplied, service.Name); {
	case resupplied && p.Cluster != nil:
		return p.planWorkload(service)
	case resupplied:
		return p.planService(service)
	case p.Cluster != nil:
		return p.planExistingWorkload(service, restart)
	}
	step := Step{Service: service.Name, Rollout: paceOf(service)}
	why := cause{action: Keep, reason: "nothing to start"}
	// A replacement that never took over is the next `up`'s to finish or remove.
	sameIndex := func(a, b stack.Instance) bool { return a.Index == b.Index }
	for _, instance := range slices.CompactFunc(slices.Clone(p.replicas[service.Name]), sameIndex) {
		slot := Slot{Index: instance.Index, Keep: instance.ID}
		switch {
		case !restart, !instance.Live() && service.IsJob() && !slices.Contains(p.Named, service.Name): // a job runs again only if it is named
			why.consider(p.wake(service, instance, &slot))
		case p.Resumed.IsZero() || !instance.StartedAt.After(p.Resumed):
			slot.Stop, slot.Start = instance.Live(), true
			why.consider(cause{action: Restart, reason: "it is restarted on request"})
		}
		step.Slots = append(step.Slots, slot)
	}
	step.Action, step.Reason = why.action, why.reason
	p.assess(&step, service)
	return step
}
