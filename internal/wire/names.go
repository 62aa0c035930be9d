package wire

import (
	"maps"
	"slices"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
	"tutti/internal/target"
)

// NamesBridge returns the relay that answers to local names on the consumers' networks, if one is worth its container.
// It is not for a lone service, nor on a server, where no browser has those names, unless the file asks for names or
// mentions one. ports gives those of the local names by their schemes, and is called only where there are names.
func (w World) NamesBridge(project stack.Project, consumers []*stack.Service, ports func() map[string]int) (target.Bridge, bool) {
	b := target.Bridge{
		Name: target.NamesBridge, Optional: true, Ports: map[string]target.Forward{},
		Networks: map[string]types.NetworkConfig{}, Attachments: map[string]*types.ServiceNetworkConfig{},
	}
	if project.Confined { // an app must not reach the user's other stacks, which are on loopback for that reason
		return b, false
	}
	var hosts, named, claimed []string
	wanted := false
	for _, spec := range w.Specs {
		if names := spec.LocalNames(project.Name); len(names) > 0 {
			hosts, named, wanted = slices.AppendSeq(hosts, maps.Values(names)), append(named, spec.Name), wanted || spec.NamesAsked
		}
		claimed = append(claimed, spec.HostNames()...)
	}
	for _, consumer := range consumers {
		owner := w.owner(consumer)
		if owner.OnHost() || consumer.Provider != nil || consumer.NamesOff || len(owner.Compose.Networks) == 0 {
			continue
		}
		mentioned := consumer.MentionedLocalNames(func() []int { return slices.Collect(maps.Values(ports())) })
		callsAnother := slices.ContainsFunc(named, func(name string) bool { return name != consumer.Name })
		hosts, wanted = append(hosts, mentioned...), wanted || len(mentioned) > 0 || callsAnother && !project.OnServer
		for _, key := range exits(owner) {
			b.Networks[key] = owner.Networks[key]
		}
	}
	hosts = slices.DeleteFunc(hosts, func(host string) bool { return slices.Contains(claimed, host) })
	if slices.Sort(hosts); !wanted || len(hosts) == 0 || len(b.Networks) == 0 {
		return b, false
	}
	attachment := &types.ServiceNetworkConfig{Aliases: slices.Compact(hosts)}
	for key := range b.Networks {
		b.Attachments[key] = attachment
	}
	for scheme, port := range ports() {
		b.Ports[scheme] = target.Forward{From: port, LocalNames: true, Hosts: attachment.Aliases}
	}
	return b, len(b.Ports) > 0
}

// exits lists the networks of a service on which the relay may be. It can lead to other stacks, so it stays
// off a network that the file seals, and off one that is not the stack's own.
func exits(service *stack.Service) []string {
	return slices.DeleteFunc(slices.Collect(maps.Keys(service.Compose.Networks)), func(key string) bool {
		network := service.Networks[key]
		return network.Internal || bool(network.External)
	})
}
