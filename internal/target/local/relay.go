package local

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/local/docker"
)

// Docker's DNS gives out a container's address from its start to its end, ready or not. So for a service with
// endpoints and start-first, a relay container carries the name instead, and passes callers on to the gateway.

// placeRelay decides whether a service gets a relay, and says what that means for callers that use its name.
func (p *placer) placeRelay(ctx context.Context, service *stack.Service) error {
	service.Relayed = false
	if service.Kind() != stack.Container || len(service.Tutti.Endpoints) == 0 || len(service.Compose.Networks) == 0 ||
		!service.Rollout(false).StartFirst || service.Exclusive() != "" || service.IsJob() || p.docker() == nil {
		return nil
	}
	facts, err := p.docker().Facts(ctx)
	if err != nil {
		return err
	}
	notice := func(message string) {
		p.notices = append(p.notices, stack.Notice{Service: service.Name, Field: "deploy.update_config.order", Message: message})
	}
	if service.Relayed = facts.CanRelay(p.dir); !service.Relayed {
		notice("the engine does not run directly on this Linux machine, so containers that call it by name may lose requests during an update")
	} else if others := portsBesideEndpoints(service); len(others) > 0 {
		notice("with start-first only its endpoints are reached by its name, which leaves out port " + strings.Join(others, ", ") + "; make that an endpoint too")
	}
	return nil
}

func portsBesideEndpoints(service *stack.Service) []string {
	var ports []string
	for _, port := range service.Compose.Ports {
		ports = append(ports, fmt.Sprintf("%d/%s", port.Target, port.Protocol))
	}
	ports = append(ports, service.Compose.Expose...)
	for i := range ports {
		ports[i] = strings.TrimSuffix(ports[i], "/tcp")
	}
	for _, endpoint := range service.Tutti.Endpoints {
		ports = slices.DeleteFunc(ports, func(port string) bool { return port == strconv.Itoa(endpoint.ContainerPort()) })
	}
	return slices.Compact(slices.Sorted(slices.Values(ports)))
}

func (t *Target) programDir() string { return filepath.Join(t.dir, "relay") }

func socketDir(dir, service string) string { return filepath.Join(dir, "sockets", service) }

// openRelay makes sure that a service that needs a relay has it.
func (t *Target) openRelay(ctx context.Context, project stack.Project, service *stack.Service) error {
	if !service.Relayed {
		return nil
	}
	if err := t.routes.change(service.Name, func(p *placement) { p.Relayed = true }); err != nil {
		return err
	}
	lacking, err := t.docker().Unrelayed(ctx, docker.ServiceRelay, service)
	if err != nil || !lacking[service.Name] {
		return err
	}
	return t.startRelay(ctx, docker.Relay{Project: project, Service: service, Kind: docker.ServiceRelay})
}

func (t *Target) startRelay(ctx context.Context, relay docker.Relay) (err error) {
	relay.ProgramDir, relay.SocketDir = t.programDir(), socketDir(t.dir, relay.Service.Name)
	t.packing.Lock()
	relay.Command, err = packSelf(relay.ProgramDir, docker.RelayProgramDir)
	t.packing.Unlock()
	if err == nil {
		err = os.MkdirAll(relay.SocketDir, 0o700)
	}
	if err != nil {
		return fmt.Errorf("cannot prepare its relay: %w", err)
	}
	if err := t.docker().StartRelay(ctx, relay); err != nil {
		return err
	}
	return t.refreshRelays(ctx)
}

// refreshRelays finds the services whose relay should run and does not.
func (t *Target) refreshRelays(ctx context.Context) error {
	down := map[string]bool{}
	for service, p := range t.routes.all() {
		if p.Relayed || len(p.Bridged) > 0 && service != target.NamesBridge { // which stands for no service
			down[service] = true
		}
	}
	if len(down) > 0 && t.docker() != nil {
		running, err := t.docker().RunningRelays(ctx)
		if err != nil {
			return err
		}
		maps.DeleteFunc(down, func(service string, _ bool) bool { return running[service] })
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.relaysDown = down
	return nil
}

// Impaired implements target.Router.
func (t *Target) Impaired(service string) string {
	for _, instance := range t.view.Replicas(service) {
		if problem := t.cutOff(instance); problem != "" && instance.Phase == stack.PhaseRunning {
			return "it is cut off: " + problem
		}
	}
	return cmp.Or(t.routes.problem(service), t.relayProblem(service))
}

// cutOff says why an instance is alone in a namespace that it should share, or returns "".
func (t *Target) cutOff(instance stack.Instance) string {
	for _, id := range instance.Joined {
		host, known := t.view.Get(id)
		switch {
		case !known && !docker.MadeByTutti(instance): // it may have joined a container outside the stack
		case !known:
			return "the container whose namespace it shares is gone"
		case !host.Live():
			return "it shares a namespace with " + host.Service + ", which does not run"
		case host.RestartedSince(instance):
			return "it shares a namespace with " + host.Service + ", which has restarted since; `tutti start` joins them again"
		case t.cutOff(host) != "":
			return "it shares a namespace with " + host.Service + ", which is cut off too"
		}
	}
	return ""
}

func (t *Target) relayProblem(service string) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.relaysDown[service] {
		return "its relay is not running, so other containers cannot reach it by name"
	}
	return ""
}

// closeRelay removes a service's relay, if it has one.
func (t *Target) closeRelay(ctx context.Context, service string) error {
	if !t.routes.placement(service).Relayed || t.docker() == nil {
		return nil
	}
	if err := t.docker().RemoveRelays(ctx, docker.ServiceRelay, service); err != nil {
		return err
	}
	return t.routes.change(service, func(p *placement) { p.Relayed = false })
}
