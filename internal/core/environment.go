package core

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"

	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/text"
	"tutti/internal/wire"
)

// EnvironmentQuery asks for a service's variables.
type EnvironmentQuery struct {
	Service string `json:"service"`
	// Stack is the file's, and Dir its folder. Without one, the service is taken as it is on record.
	Stack *stack.Stack    `json:"stack,omitempty"`
	Dir   string          `json:"dir,omitempty"`
	Needs map[string]Need `json:"needs,omitempty"`
	// Checkout is as in a Request.
	Checkout *stack.Checkout `json:"checkout,omitempty"`
	// Inside asks only for what is supplied to the service's own instances, instead of a host process's whole view.
	Inside bool `json:"inside,omitempty"`
	// Remote asks for a program on another machine, which reaches this one through tunnels. TunnelPorts holds the ports that
	// those have there, by name. The variables are right only if it has all the tunnels of the answer.
	Remote      bool           `json:"remote,omitempty"`
	TunnelPorts map[string]int `json:"tunnel_ports,omitempty"`
}

// Environment is the answer. Unknown names the variables whose values only a start can tell.
type Environment struct {
	Variables map[string]string `json:"variables"`
	Unknown   []string          `json:"unknown,omitempty"`
	// Inner names a container's variables that describe its own file system, and are left out.
	Inner []string `json:"inner,omitempty"`
	// Transient names the variables that hold a container's own address, which lasts only while that runs, and Unreachable
	// those that name a service with no way in from this machine. Each maps to the service.
	Transient   map[string]string `json:"transient,omitempty"`
	Unreachable map[string]string `json:"unreachable,omitempty"`
	// Tunnels are those that the variables need, by name.
	Tunnels map[string]wire.Tunnel `json:"tunnels,omitempty"`
}

var innerVariables = []string{"HOME", "LD_LIBRARY_PATH", "LD_PRELOAD", "PATH", "SHELL", "TMPDIR"}

// Environment resolves a service's variables. It starts nothing, but settles the addresses and credentials
// that it hands out, so that they still hold after `up`.
func (m *Manager) Environment(ctx context.Context, ref Ref, query EnvironmentQuery) (Environment, error) {
	c, release := m.acquire(ref)
	defer release()
	c.noteEngine(ref)
	if err := c.look(ctx, nil, nil); err != nil && !isUnreachable(err) {
		return Environment{}, err
	}
	if err := c.checkOwner(Request{Dir: query.Dir, Checkout: query.Checkout}); err != nil {
		return Environment{}, err
	}
	w := c.newWiring(ctx, query.Stack)
	spec := w.Specs[query.Service]
	if spec == nil {
		return Environment{}, stack.Invalidf("the stack %s has no service %q%s", ref.Name, query.Service, text.Suggest(query.Service, slices.Collect(maps.Keys(w.Specs))))
	}
	if query.Stack != nil {
		if err := cmp.Or(c.checkUses(Request{Stack: query.Stack, Needs: query.Needs}), w.reserveAhead(ctx, query)); err != nil {
			return Environment{}, err
		}
	}
	c.observeUsed(ctx, m.usesOf(spec))

	answer := Environment{Variables: map[string]string{}}
	if query.Remote {
		answer.Tunnels = map[string]wire.Tunnel{}
		w.Tunnels = &wire.Tunnels{Ports: query.TunnelPorts, Needed: answer.Tunnels}
	}
	values, err := w.Supply(spec, !query.Inside)
	switch {
	case query.Inside || err != nil:
	case spec.Provider != nil:
		values, err = w.Outputs(spec)
	default:
		view := w.hostView(spec.WithSupplied(values))
		values, answer.Transient, answer.Unreachable = view.Variables, view.Transient, view.Unreachable
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		switch {
		case values[key] == stack.Later:
			answer.Unknown = append(answer.Unknown, key)
		case !query.Inside && spec.Kind() == stack.Container && slices.Contains(innerVariables, key):
			answer.Inner = append(answer.Inner, key)
		default:
			answer.Variables[key] = values[key]
		}
	}
	return answer, err
}

func (w *wiring) reserveAhead(ctx context.Context, query EnvironmentQuery) error {
	r, specs := w.stack, w.concerned(query.Stack)
	for _, spec := range specs {
		// The file may have moved a port since it was last remembered.
		if r.converging() == nil && len(spec.Tutti.Endpoints) > 0 {
			if err := r.placeAhead(ctx, spec); err != nil {
				return err
			}
		}
	}
	w.unstarted = query.Needs
	for _, use := range query.Stack.Uses() {
		other := r.other(use.Stack)
		if spec := stack.Value(query.Needs[use.Stack].Stack).Services[use.Service]; spec != nil && other.offered(use.Service) == nil {
			if err := other.reserve(ctx, spec); err != nil {
				return err
			}
		}
	}
	return r.reserve(ctx, specs...)
}

// hostView turns the names by which a container calls others into addresses. It adds the ports on which a program gets the
// service's traffic: those of an interception, and otherwise the endpoints' own, which are free while the service does not run.
func (w *wiring) hostView(spec *stack.Service) wire.HostView {
	c, view := w.stack, wire.HostView{Variables: spec.Variables().ToMapping()}
	if spec.Kind() == stack.Container && c.can.Local {
		view = wire.ViewFromHost(spec.Name, view.Variables, w.Peers(spec, c.observePeer))
	}
	values := view.Variables
	for name, endpoint := range spec.Tutti.Endpoints {
		if port := c.target.Addresses(spec.Name)[name].Port; endpoint.PortEnv != "" && port != 0 {
			values[endpoint.PortEnv] = strconv.Itoa(port)
		}
	}
	if interception := stack.Value(c.record(spec.Name).Intercept); interception.Remote == "" {
		stack.PassPorts(interception.Detours, values)
	}
	return view
}

func (c *controller) observePeer(service string) (running []stack.Instance, direct string) {
	running = slices.DeleteFunc(slices.Clone(c.view.Replicas(service)), func(i stack.Instance) bool { return i.Phase != stack.PhaseRunning })
	if neighbour, ok := c.target.(target.Neighbour); ok && len(running) > 0 {
		direct = neighbour.DirectHost(running[0])
	}
	return running, direct
}
