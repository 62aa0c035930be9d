package local

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"tutti/internal/parallel"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/local/docker"
)

// A bridge is a relay for something that is no container of the stack: a host process, an intercepting program,
// or another stack's service. It reaches the gateway through a socket, so nothing is opened beyond loopback.

// HostRoute implements target.Relayer.
func (t *Target) HostRoute(ctx context.Context) (target.HostRoute, error) {
	engine := t.docker()
	if engine == nil {
		return target.HostRoute{}, &stack.UnreachableError{Message: "the stack has no Docker engine"}
	}
	switch facts, err := engine.Facts(ctx); {
	case err != nil || facts.CanRelay(t.dir):
		return target.HostRoute{}, err
	case facts.Enclosed:
		return target.HostRoute{Refusal: "containers cannot reach that inside the one that tutti runs in; " + docker.ShareNetworkHint + " and with its state folder mounted at the same path"}, nil
	case engine.Local():
		return target.HostRoute{Name: "host.docker.internal"}, nil
	}
	return target.HostRoute{Refusal: "containers on a remote engine cannot reach that; use an engine on this machine, or run both as containers of this stack"}, nil
}

// bridgeService describes a bridge as the service that its relay stands for.
func bridgeService(bridge target.Bridge) *stack.Service {
	service := &stack.Service{Name: bridge.Name, Networks: bridge.Networks}
	service.Compose.Networks, service.Tutti.Endpoints = bridge.Attachments, map[string]stack.Endpoint{}
	for endpoint, f := range bridge.Ports {
		service.Tutti.Endpoints[endpoint] = stack.Endpoint{Port: f.From}
	}
	return service
}

// Unbridged implements target.Relayer.
func (t *Target) Unbridged(ctx context.Context, bridges []target.Bridge) ([]string, error) {
	var services []*stack.Service
	for _, bridge := range bridges {
		if !bridge.Dormant {
			services = append(services, bridgeService(bridge))
		}
	}
	lacking, err := t.docker().Unrelayed(ctx, docker.Bridge, services...)
	return slices.Sorted(maps.Keys(lacking)), err
}

// Bridge implements target.Relayer.
func (t *Target) Bridge(ctx context.Context, project stack.Project, bridges []target.Bridge, warn target.Progress) error {
	t.bridging.Lock()
	defer t.bridging.Unlock()
	stale := slices.DeleteFunc(slices.Collect(maps.Keys(t.routes.all())), func(name string) bool {
		return len(t.routes.placement(name).Bridged) == 0 || slices.ContainsFunc(bridges, func(b target.Bridge) bool { return b.Name == name })
	})
	bridges = slices.DeleteFunc(slices.Clone(bridges), func(b target.Bridge) bool { return b.Dormant })
	if t.docker() == nil || len(stale)+len(bridges) == 0 {
		return nil
	}
	if err := parallel.Each(stale, func(name string) error { return t.closeBridge(ctx, name) }); err != nil {
		return err
	}
	lacking, err := t.Unbridged(ctx, bridges)
	if err != nil {
		return err
	}
	err = parallel.Each(bridges, func(bridge target.Bridge) error {
		err := t.openBridge(ctx, project, bridge, slices.Contains(lacking, bridge.Name))
		if err != nil && bridge.Optional && ctx.Err() == nil {
			warn(fmt.Sprintf("containers cannot reach %s by name: %v", bridge.Name, err))
			return t.closeBridge(ctx, bridge.Name)
		} else if err != nil {
			return fmt.Errorf("containers cannot reach %s: %w", bridge.Name, err)
		}
		return nil
	})
	return cmp.Or(err, t.refreshRelays(ctx))
}

func (t *Target) openBridge(ctx context.Context, project stack.Project, bridge target.Bridge, lacking bool) error {
	forwards := map[string]forward{}
	for endpoint, f := range bridge.Ports {
		forwards[endpoint] = forward{Own: f.Own, To: f.To, LocalNames: f.LocalNames, Hosts: f.Hosts}
	}
	if err := t.routes.change(bridge.Name, func(p *placement) { p.Bridged = forwards }); err != nil {
		return err
	}
	// A port that is taken is for the service's own step to report.
	if err := t.routes.sync(ctx, bridge.Name); err != nil && !t.routes.placement(bridge.Name).Open {
		return err
	}
	if !lacking {
		return nil
	}
	return t.startRelay(ctx, docker.Relay{Project: project, Service: bridgeService(bridge), Kind: docker.Bridge})
}

func (t *Target) closeBridge(ctx context.Context, name string) error {
	if err := t.docker().RemoveRelays(ctx, docker.Bridge, name); err != nil {
		return err
	}
	return cmp.Or(t.routes.change(name, func(p *placement) { p.Bridged = nil }), t.routes.sync(ctx, name))
}
