package plan

import (
	"slices"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
)

// paceOf is for a step that keeps a service's definition. An instance cannot overlap with itself, and a restart is
// no update to give up on.
func paceOf(service *stack.Service) stack.Rollout {
	rollout := service.InstanceRollout(false)
	rollout.StartFirst, rollout.OnFailure = false, stack.Pause
	return rollout
}

// stopAhead lets the services of a `restart` stop at the same time, where they wait only for each other's starts.
// One after another, a chain would add up its grace periods. order has each step after those that it waits for.
func (p *planner) stopAhead(order []string, steps map[string]*Step) {
	// Containers that are down together swap addresses, which would restart a caller that is to stay.
	if p.Goal != GoalRestart || p.Cluster != nil || slices.ContainsFunc(order, func(name string) bool { return steps[name].KeepsAddress }) {
		return
	}
	for _, name := range order {
		step, service := steps[name], p.Wanted.Services[name]
		if service == nil || !restartsWhole(*step, service) {
			continue
		}
		step.Rollout.StopsAhead = !slices.ContainsFunc(slices.Concat(step.After, step.Follows), func(leader string) bool {
			before, how := steps[leader], service.Compose.DependsOn[leader]
			if before == nil || before.Action == Keep && len(before.After) == 0 && p.isDone(leader) {
				return false
			}
			return !before.Rollout.StopsAhead || how.Restart || slices.Contains(service.Hosts(), leader) ||
				how.Condition != "" && how.Condition != types.ServiceConditionStarted
		})
	}
}

// restartsWhole reports whether a step restarts all of its instances at once, with nothing to wait for but its turn.
func restartsWhole(step Step, service *stack.Service) bool {
	return step.Action == Restart && step.Rollout.Together && !service.IsJob() && !service.Incomplete() && len(service.Uses)+len(service.Supplied) == 0 &&
		len(step.Slots) > 0 && !slices.ContainsFunc(step.Slots, func(slot Slot) bool { return slot.Keep == "" || !slot.Stop })
}

// isDone reports whether all of a service's instances have run to a clean end.
func (p *planner) isDone(service string) bool {
	replicas := p.replicas[service]
	return len(replicas) > 0 && !slices.ContainsFunc(replicas, func(i stack.Instance) bool { return !i.Completed() })
}
