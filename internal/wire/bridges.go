package wire

import (
	"cmp"
	"maps"
	"slices"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
	"tutti/internal/target"
)

// Bridges lists the relays that give some containers the names of what is outside their networks: what they
// refer to, and the stack's host processes. The caller has made sure that the engine can have relays.
func (w World) Bridges(consumers []*stack.Service) []target.Bridge {
	var hosted []*stack.Service
	for _, spec := range w.Specs {
		if spec.Kind() == stack.Process && len(spec.Tutti.Endpoints) > 0 {
			hosted = append(hosted, spec)
		}
	}
	bridges := map[string]*target.Bridge{}
	for _, consumer := range consumers {
		owner := w.owner(consumer)
		if owner.OnHost() {
			continue
		}
		attach := func(name string, source Source, key string, asked bool) {
			if bridges[name] == nil || bridges[name].Dormant {
				bridges[name] = newBridge(name, source)
			}
			b := bridges[name]
			b.Optional, b.Networks[key], b.Attachments[key] = b.Optional && !asked, owner.Networks[key], nil
			if !source.Elsewhere {
				b.Attachments[key] = source.Spec.Compose.Networks[key]
			}
		}
		for _, name := range w.sources(consumer) {
			if source := w.Source(consumer, name); source.Spec == nil {
				bridges[name] = cmp.Or(bridges[name], &target.Bridge{Name: name, Dormant: true})
			} else if w.outside(source) && len(source.endpoints()) > 0 {
				for key := range owner.Compose.Networks {
					attach(name, source, key, true)
				}
			}
		}
		for _, spec := range hosted {
			for key := range owner.Compose.Networks {
				if _, shared := spec.Compose.Networks[key]; shared {
					attach(spec.Name, Source{Spec: spec}, key, false)
				}
			}
		}
	}
	var all []target.Bridge
	for _, name := range slices.Sorted(maps.Keys(bridges)) {
		all = append(all, *bridges[name])
	}
	return all
}

// sources lists the names that a service takes values from.
func (w World) sources(consumer *stack.Service) []string {
	names := consumer.Referred()
	for _, name := range consumer.Dependencies() {
		if spec := w.Specs[name]; spec != nil && spec.Provider != nil {
			names = append(names, name)
		}
	}
	return names
}

func newBridge(name string, source Source) *target.Bridge {
	b := &target.Bridge{
		Name: name, Optional: true, Ports: map[string]target.Forward{},
		Networks: map[string]types.NetworkConfig{}, Attachments: map[string]*types.ServiceNetworkConfig{},
	}
	for endpoint, declared := range source.endpoints() {
		b.Ports[endpoint] = target.Forward{From: declared.ContainerPort(), Own: !source.Elsewhere}
		if source.Elsewhere {
			b.Ports[endpoint] = target.Forward{From: declared.ContainerPort(), To: source.Addresses[endpoint].Port}
		}
	}
	return b
}

// Diversion returns the relay that carries the names of an intercepted container, if it needs one.
func Diversion(project stack.Project, spec *stack.Service, detours []stack.Detour) (target.Bridge, bool) {
	b := target.Bridge{Name: spec.Name, Networks: spec.Networks, Attachments: map[string]*types.ServiceNetworkConfig{}, Ports: map[string]target.Forward{}}
	for key, attachment := range spec.Compose.Networks {
		config := stack.Value(attachment)
		config.Aliases = append(slices.Clone(config.Aliases), project.InstanceName(spec, 1))
		b.Attachments[key] = &config
	}
	for _, detour := range detours {
		_, own := spec.Tutti.Endpoints[detour.Endpoint]
		b.Ports[detour.Endpoint] = target.Forward{From: detour.Usual, To: detour.Port, Own: own}
	}
	return b, spec.Kind() == stack.Container && !spec.Relayed && len(b.Attachments) > 0 && len(b.Ports) > 0
}
