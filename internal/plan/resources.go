package plan

import (
	"fmt"
	"maps"
	"slices"

	"tutti/internal/stack"
)

// planResources plans the networks and volumes that the wanted services need.
func (p *planner) planResources() {
	seen := map[[2]string]bool{}
	first := func(kind, name string) bool {
		was := seen[[2]string{kind, name}]
		seen[[2]string{kind, name}] = true
		return !was
	}
	for _, service := range p.Wanted.ResourceUsers() {
		user := service.Name
		for _, key := range slices.Sorted(maps.Keys(service.Networks)) {
			if network := service.Networks[key]; !bool(network.External) && first(Network, network.Name) {
				p.planResource(ResourceStep{Kind: Network, Name: network.Name, Key: key, User: user}, stack.DigestOf(network), p.Networks)
			}
		}
		for _, key := range slices.Sorted(maps.Keys(service.Volumes)) {
			if volume := service.Volumes[key]; !bool(volume.External) && first(Volume, volume.Name) {
				p.planResource(ResourceStep{Kind: Volume, Name: volume.Name, Key: key, User: user}, stack.DigestOf(volume), p.Volumes)
			}
		}
	}
}

func (p *planner) planResource(step ResourceStep, digest string, existing map[string]Resource) {
	notice := func(format string) {
		p.plan.Notices = append(p.plan.Notices, stack.Notice{Message: fmt.Sprintf(format, step.Kind, step.Name)})
	}
	switch resource, exists := existing[step.Name]; {
	case !exists:
		step.Action, step.Reason = Create, "it does not exist yet"
	case !resource.Owned:
		notice("the %s %s exists but was not made for this project; it is used as it is (say `external: true` if that is meant)")
	case resource.Digest == "" || resource.Digest == digest:
	case step.Kind == Volume:
		notice("the definition of the %s %s changed, but it holds data and stays as it is; `tutti down -v` drops it")
	case !p.NoRecreate:
		step.Action, step.Reason = Replace, "its definition changed"
	}
	if step.Action != "" {
		p.plan.Resources = append(p.plan.Resources, step)
		p.renewed[step.Name] = p.renewed[step.Name] || step.Kind == Network
	}
}
