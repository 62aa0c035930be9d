package plan

import (
	"slices"

	"tutti/internal/stack"
)

// planSupervisor replaces a supervisor that speaks another protocol, which stops all the host processes. So it waits
// for an `up` that starts each of them again.
func (p *planner) planSupervisor() {
	if !p.OutdatedSupervisor || !p.Asked || p.NoStart || p.NoRecreate || p.OnlyNew {
		return
	}
	p.newSupervisor = !slices.ContainsFunc(p.Instances, func(i stack.Instance) bool {
		service := p.Wanted.Services[i.Service]
		return i.Kind == stack.Process && i.Live() && (i.OneOff || service == nil || service.IsJob())
	})
	if p.newSupervisor {
		p.plan.Resources = append(p.plan.Resources, ResourceStep{
			Kind: Supervisor, Name: p.Wanted.Name, Action: Replace, Reason: "another version of tutti started it; its host processes stop first",
		})
	}
}
