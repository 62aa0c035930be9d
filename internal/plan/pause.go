package plan

import (
	"maps"
	"slices"

	"tutti/internal/stack"
)

// From is the phase of the instances that a `pause` or an `unpause` changes.
func (g Goal) From() stack.Phase {
	if g == GoalPause {
		return stack.PhaseRunning
	}
	return stack.PhasePaused
}

// pause plans `pause` and `unpause`. Neither ends or starts anything, so no step waits for another.
func (p *planner) pause() {
	action, reason, otherwise := Pause, "it is paused on request", "it is not running"
	if p.Goal == GoalUnpause {
		action, reason, otherwise = Unpause, "it goes on where it was paused", "it is not paused"
	}
	for _, name := range slices.Sorted(maps.Keys(p.Records)) {
		instances := slices.DeleteFunc(slices.Clone(p.replicas[name]), func(i stack.Instance) bool { return i.Phase != p.Goal.From() })
		switch {
		case !p.Ending.Covers(name):
			p.plan.Add(Step{Service: name, Action: Keep, Reason: "it is not selected"})
		case len(instances) == 0:
			p.plan.Add(Step{Service: name, Action: Keep, Reason: otherwise})
		default:
			end := &End{Action: action, Service: p.Records[name].Spec, Instances: instances}
			p.plan.Add(Step{Service: name, Action: action, Reason: reason, Instances: refsOf(instances), End: end})
		}
	}
}
