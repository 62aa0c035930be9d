package local

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"

	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/local/driver"
	"tutti/internal/text"
)

// Divert implements target.Diverter. Callers are held from the moment that the instances stop.
func (t *Target) Divert(ctx context.Context, d target.Diversion) ([]stack.Detour, error) {
	name, remembered := d.Service.Name, t.routes.placement(d.Service.Name).Detours
	detours := detoursOf(d.Service, d.Instances, t.routes.placement(name).Named)
	// A container may be called on a port that nothing declares.
	for endpoint, port := range d.Ports {
		usual, err := strconv.ParseUint(endpoint, 10, 16)
		if endpoint == "" && len(detours) == 0 {
			usual, err = uint64(port), nil
		}
		if err == nil && usual != 0 && d.Service.Kind() == stack.Container && !slices.ContainsFunc(detours, func(d stack.Detour) bool { return d.Usual == int(usual) }) {
			detours = append(detours, stack.Detour{Endpoint: strconv.Itoa(int(usual)), Usual: int(usual)})
		}
	}
	if err := t.takeChosenPorts(detours, d); err != nil {
		return nil, err
	}
	if err := t.routes.change(name, func(p *placement) { p.Diverted, p.Detours, p.Borrowed, p.Open = true, nil, nil, true }); err != nil {
		return nil, err
	}
	// The program may want a port that only the instances' end sets free.
	if err := cmp.Or(t.stopInstances(ctx, d.Removal, nothingServes), t.routes.sync(ctx, name), t.openRelay(ctx, d.Project, d.Service)); err != nil {
		return nil, err
	}
	settling := detours
	if d.Remote { // any port will do for the agent
		settling = make([]stack.Detour, len(detours))
		for i := range detours {
			settling[i].Endpoint = detours[i].Endpoint
		}
	}
	ports, err := driver.DetourPorts(settling, remembered, t.routes.reserved)
	if err != nil {
		return nil, err
	}
	for i := range detours {
		detours[i].Port = ports[detours[i].Endpoint]
	}
	borrowed := map[int]int{}
	for _, port := range publishedPorts(d.Service, d.Instances) {
		i := slices.IndexFunc(detours, func(detour stack.Detour) bool { return detour.Usual == port.Target })
		if i >= 0 && !slices.Contains(slices.Collect(maps.Values(ports)), port.Published) && driver.Bindable(port.Published) {
			borrowed[port.Published] = detours[i].Port
		}
	}
	if err := t.routes.change(name, func(p *placement) { p.Detours, p.Borrowed = ports, borrowed }); err != nil {
		return nil, err
	}
	return detours, t.routes.sync(ctx, name)
}

// detoursOf lists a service's endpoints, and the other TCP ports that its containers declare or its names lead to.
func detoursOf(service *stack.Service, instances []stack.Instance, names map[string]named) []stack.Detour {
	var detours []stack.Detour
	for _, name := range service.EndpointNames() {
		endpoint := service.Tutti.Endpoints[name]
		detours = append(detours, stack.Detour{Endpoint: name, Usual: endpoint.ContainerPort(), Variable: endpoint.PortEnv})
	}
	add := func(port int, protocol string) {
		if service.Kind() == stack.Container && protocol == "tcp" && !slices.ContainsFunc(detours, func(d stack.Detour) bool { return d.Usual == port }) {
			detours = append(detours, stack.Detour{Endpoint: strconv.Itoa(port), Usual: port})
		}
	}
	for _, port := range service.Compose.Ports {
		add(int(port.Target), cmp.Or(port.Protocol, "tcp"))
	}
	for _, instance := range instances {
		for _, port := range instance.Ports {
			add(port.Target, port.Protocol)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(names)) {
		if port, isPort := portOf(key, service.Tutti.Endpoints); isPort {
			add(port, "tcp")
		}
	}
	return detours
}

// publishedPorts lists the host ports that Docker has, or would have, for a service's `ports`.
func publishedPorts(service *stack.Service, instances []stack.Instance) []stack.Port {
	var ports []stack.Port
	for _, fixed := range fixedPorts(service) {
		fixed.Target = int(service.Compose.Ports[fixed.index].Target)
		ports = append(ports, fixed.Port)
	}
	for _, instance := range instances {
		if instance.Kind == stack.Container {
			ports = append(ports, instance.Ports...)
		}
	}
	return slices.DeleteFunc(ports, func(p stack.Port) bool { return p.Published == 0 || p.Internal || p.Protocol != "tcp" })
}

func (t *Target) takeChosenPorts(detours []stack.Detour, d target.Diversion) error {
	var names []string
	for _, detour := range detours {
		names = append(names, detour.Endpoint)
	}
	for endpoint, port := range d.Ports {
		i := slices.Index(names, endpoint)
		switch {
		case len(names) == 0:
			return stack.Invalidf("--port: %s has no port to send anywhere; declare one under x-tutti.endpoints", d.Service.Name)
		case endpoint == "" && len(names) > 1:
			return stack.Invalidf("--port: %s has the ports %s; say which, as in --port %s=%d", d.Service.Name, text.List(names), names[0], port)
		case endpoint == "":
			i = 0
		case i < 0:
			return stack.Invalidf("--port: %s has no endpoint %q%s", d.Service.Name, endpoint, text.Suggest(endpoint, names))
		}
		if !d.Remote && t.routes.listensOn(port) {
			return stack.Invalidf("--port: %d is the address of an endpoint, where callers arrive; choose another for the program", port)
		}
		detours[i].Chosen = port
	}
	return nil
}

// listensOn reports whether the gateway has a port, or will have when its service runs.
func (r *router) listensOn(port int) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(r.all())), func(p placement) bool {
		return slices.ContainsFunc(slices.Collect(maps.Values(p.Endpoints)), func(a address) bool { return a.Port == port && !a.Direct })
	})
}

// Undivert implements target.Diverter. The endpoints stay open, and hold their callers for the instances.
func (t *Target) Undivert(ctx context.Context, service string) error {
	return cmp.Or(t.routes.change(service, func(p *placement) { p.Diverted, p.Borrowed = false, nil }), t.routes.sync(ctx, service))
}
