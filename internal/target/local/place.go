package local

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"

	"tutti/internal/keeper"
	"tutti/internal/proc"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/local/docker"
	"tutti/internal/target/local/driver"
	"tutti/internal/text"
)

// Place implements target.Target. A taken port fails here, before anything has been stopped or started.
func (t *Target) Place(ctx context.Context, wanted *stack.Stack, options target.PlaceOptions) ([]stack.Notice, error) {
	p := &placer{portCheck: portCheck{Target: t}, options: options, own: map[int]bool{}, claimed: map[int][]claim{}}
	for _, port := range t.routes.held() {
		p.own[port.Published] = true
	}
	for _, instance := range t.view.All() {
		for _, port := range instance.Ports {
			p.own[port.Published] = p.own[port.Published] || instance.Live()
		}
	}
	placements := map[string]placement{}
	for _, name := range wanted.Names() {
		var err error
		if placements[name], err = p.place(ctx, wanted.Services[name]); err != nil {
			return nil, err
		}
		if err := p.placeRelay(ctx, wanted.Services[name]); err != nil {
			return nil, err
		}
	}
	if options.DryRun {
		return p.notices, nil
	}
	for name, next := range placements {
		if err := t.routes.change(name, func(stored *placement) {
			stored.Endpoints, stored.Former, stored.Moved = next.Endpoints, next.Former, next.Moved
		}); err != nil {
			return nil, err
		}
	}
	return p.notices, nil
}

type placer struct {
	portCheck
	options target.PlaceOptions
	// own are the ports that this stack holds now, and claimed those that the services so far will.
	own     map[int]bool
	claimed map[int][]claim
	notices []stack.Notice
}

type claim struct {
	port    stack.Port
	service string
}

func (p *placer) place(ctx context.Context, service *stack.Service) (placement, error) {
	before, next := p.routes.placement(service.Name), placement{}
	// A moved port stays where it is for as long as its service is there.
	sticky := p.options.Move || len(p.view.Replicas(service.Name)) > 0
	for _, name := range service.EndpointNames() {
		endpoint, remembered := service.Tutti.Endpoints[name], before.all()[name]
		a := address{Port: endpoint.Publish, Protocol: endpoint.Protocol, Asked: endpoint.Publish, Direct: service.Direct(endpoint)}
		if fixed := endpoint.FixedHostPort(); service.Kind() == stack.Process && fixed != 0 {
			if _, err := p.secure(ctx, service, loopbackPort(fixed), stack.Process, false); err != nil {
				return next, err
			}
		}
		if !remembered.Direct && (a.Asked == 0 || sticky && remembered.Asked == a.Asked) {
			a.Port = cmp.Or(remembered.Port, a.Asked)
		}
		var err error
		if a.Direct {
			a.Port = endpoint.Port
		} else if a.Port, err = p.secure(ctx, service, loopbackPort(a.Port), stack.Process, true); err != nil {
			return next, err
		}
		p.noteMove(service, "x-tutti.endpoints."+name, a.Asked, a.Port)
		if next.Endpoints == nil {
			next.Endpoints = map[string]address{}
		}
		next.Endpoints[name] = a
		if p.options.Foreseen != nil && (a.Direct || a.Port == a.Asked || a.Port == remembered.Port) {
			p.options.Foreseen(service.Name, name, stack.LoopbackAddress(a.Protocol, a.Port))
		}
	}

	for name, a := range before.all() {
		if _, stays := next.Endpoints[name]; stays {
			continue
		}
		if next.Former == nil {
			next.Former = map[string]address{}
		}
		next.Former[name] = a
		if _, offered := p.backends(service.Name, name); offered && !slices.ContainsFunc(slices.Collect(maps.Values(next.Endpoints)), func(kept address) bool { return kept.Port == a.Port }) {
			p.notices = append(p.notices, stack.Notice{Service: service.Name, Message: fmt.Sprintf("its endpoint %s is no longer in the file, so port %d closes with the old instances", name, a.Port)})
		}
	}

	service.Compose.Ports = slices.Clone(service.Compose.Ports)
	for _, fixed := range fixedPorts(service) {
		port, asked := fixed.Port, fixed.Published
		key := fmt.Sprintf("%s:%d/%s", port.HostIP, asked, port.Protocol)
		// A stored revision holds the port that it was moved to.
		for original, moved := range before.Moved {
			if moved == asked {
				next.move(original, moved)
			}
		}
		if sticky {
			port.Published = cmp.Or(before.Moved[key], asked)
		}
		got, err := p.secure(ctx, service, port, stack.Container, p.docker().Local())
		if err != nil {
			return next, err
		}
		if got != asked {
			next.move(key, got)
			service.Compose.Ports[fixed.index].Published = strconv.Itoa(got)
			p.noteMove(service, "ports", asked, got)
		}
	}
	return next, nil
}

func (p *placement) move(entry string, to int) {
	if p.Moved == nil {
		p.Moved = map[string]int{}
	}
	p.Moved[entry] = to
}

func (p *placer) noteMove(service *stack.Service, field string, from, to int) {
	if from != 0 && from != to {
		p.notices = append(p.notices, stack.Notice{Service: service.Name, Field: field, Message: fmt.Sprintf("port %d was taken, so it is on port %d", from, to)})
	}
}

// secure returns the port if it can be had, and otherwise another or an error. Port 0 asks for any.
func (p *placer) secure(ctx context.Context, service *stack.Service, port stack.Port, binder stack.Kind, movable bool) (int, error) {
	holder := ""
	if port.Published != 0 && service.Replicas() > 0 && (!p.options.Lenient || p.options.Move) {
		for _, c := range p.claimed[port.Published] {
			if c.service != service.Name && c.port.Collides(port) {
				holder = "the service " + c.service + " of this stack"
			}
		}
		if holder == "" && !p.own[port.Published] {
			holder = p.holder(ctx, port, binder)
		}
	}
	if holder != "" && (!movable || !p.options.Move) {
		return 0, portFailure(service.Name, port, holder, movable)
	}
	if holder != "" || port.Published == 0 {
		var err error
		if port.Published, err = driver.FreePort(func(n int) bool { return p.claimed[n] != nil || p.routes.reserved(n) }); err != nil {
			return 0, err
		}
	}
	if service.Replicas() > 0 && !service.IsJob() {
		p.claimed[port.Published] = append(p.claimed[port.Published], claim{port, service.Name})
	}
	return port.Published, nil
}

type fixedPort struct {
	stack.Port
	// index is its place in the service's `ports`.
	index int
}

// fixedPorts lists the host ports that Docker must get for a service.
func fixedPorts(service *stack.Service) []fixedPort {
	if service.Kind() != stack.Container || service.SharesNetwork() {
		return nil
	}
	var ports []fixedPort
	for i, config := range service.Compose.Ports {
		if published, _ := strconv.Atoi(config.Published); published != 0 {
			ports = append(ports, fixedPort{stack.Port{HostIP: config.HostIP, Published: published, Protocol: cmp.Or(config.Protocol, "tcp")}, i})
		}
	}
	return ports
}

func loopbackPort(port int) stack.Port {
	return stack.Port{HostIP: "127.0.0.1", Published: port, Protocol: "tcp"}
}

// portCheck finds who holds ports, asking the engine at most once.
type portCheck struct {
	*Target
	publishers []docker.Publisher
	listed     bool
}

// holder describes what keeps an instance of some kind from binding a port, or returns "".
func (c *portCheck) holder(ctx context.Context, port stack.Port, binder stack.Kind) string {
	engine := c.docker()
	here := binder == stack.Process || engine.Local()
	taken := here && driver.PortTaken(port.HostIP, port.Published, port.Protocol)
	if engine != nil && (binder == stack.Container || taken && engine.Local()) {
		if !c.listed {
			c.publishers, _ = engine.Publishers(ctx) // without them the holder is only named less well
			c.listed = true
		}
		for _, publisher := range c.publishers {
			if publisher.Port.Collides(port) {
				return publisher.Description
			}
		}
	}
	if taken {
		return hostHolder(port.Published)
	}
	return ""
}

func hostHolder(port int) string {
	holder, found := proc.PortHolder(port, 0)
	if !found {
		return "a process of another user"
	}
	description := fmt.Sprintf("the process %s (pid %d)", text.Printable(holder.Name), holder.PID)
	args := proc.Args(holder.PID)
	switch instance := keeper.InstanceOf(holder.PID); {
	case len(args) == 3 && args[0] == "tutti" && args[1] == "gateway":
		return "an endpoint of the stack " + text.Printable(filepath.Base(args[2]))
	case instance != "":
		return text.Printable(instance) + ", " + description
	}
	return description
}

func portFailure(service string, port stack.Port, holder string, movable bool) error {
	failure := &stack.Failure{Service: service, Reason: fmt.Sprintf("port %d is taken by %s", port.Published, holder), Next: "stop that, or change the port"}
	if movable {
		failure.Next = "stop that, change the port, or run `tutti up --auto-ports`"
	}
	return failure
}
