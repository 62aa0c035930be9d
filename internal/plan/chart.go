package plan

import (
	"slices"

	"tutti/internal/stack"
)

// planChart plans a Helm release. Order.Apply runs helm, and any order gives a stopped release its pods back.
func (p *planner) planChart(service *stack.Service, state WorkloadState, step *Step) cause {
	why, w := p.misfit(service, state), stack.Value(state.Workload)
	if why.action == Keep && w.Digest != step.Digest || p.NoStart && state.Workload != nil {
		why, step.Digest = cause{action: Keep, reason: "it is left as it is"}, ""
	}
	if p.NoStart {
		return why
	}
	if state.Workload != nil && slices.Contains(p.Recreate, service.Name) {
		why.consider(cause{action: Replace, reason: "it is recreated on request"})
		step.Order.Renew = why.action == Replace && w.Replicas > 0
	}
	if w.Unfinished && !p.NoRecreate {
		why.consider(cause{action: Run, reason: "its release is not whole, so helm runs again"})
	}
	if step.Order.Apply = why.action != Keep; !step.Order.Apply {
		why.consider(p.reviveChart(w, &step.Order))
	}
	return why
}

// reviveChart plans what needs no helm.
func (p *planner) reviveChart(w stack.Workload, order *Order) cause {
	if slices.ContainsFunc(w.Parts, func(part stack.Workload) bool { return part.Replicas == 0 && part.State != stack.Starting }) {
		order.Replicas = new(1)
		return cause{action: Start, reason: "it is stopped"}
	}
	return p.unstick(w, order)
}
