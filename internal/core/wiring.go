package core

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"tutti/internal/plan"
	"tutti/internal/resource"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/wire"
)

// wiring resolves a stack's references against what is known at one moment.
type wiring struct {
	wire.World
	stack *controller
	// unsettled names the resources whose providers are about to give another result.
	unsettled map[string]bool
	// foreseen holds the addresses that a plan would give, in place of the present ones.
	foreseen map[string]map[string]stack.Address
	// unstarted holds the stacks whose addresses have been reserved although they are down.
	unstarted map[string]Need
}

// newWiring takes each service as it is wanted, or else as it is. wanted may be nil.
func (c *controller) newWiring(ctx context.Context, wanted *stack.Stack) *wiring {
	w := &wiring{stack: c, unsettled: map[string]bool{}}
	w.Specs, w.Source = map[string]*stack.Service{}, w.source
	w.Host = sync.OnceValues(func() (target.HostRoute, error) { return c.hostRoute(ctx) })
	for _, p := range c.allProvisions() {
		w.Specs[p.Spec.Name] = p.Spec
	}
	maps.Copy(w.Specs, c.header().Referred)
	maps.Copy(w.Specs, stack.Value(wanted).Referred)
	for name, record := range c.allRecords() {
		w.Specs[name] = record.Spec
	}
	maps.Copy(w.Specs, stack.Value(wanted).Services)
	return w
}

// Supply gives a service on a cluster only what declared providers report: its objects carry its other references.
func (w *wiring) Supply(consumer *stack.Service, onHost bool) (map[string]string, error) {
	if consumer.Rendering != nil {
		return w.SupplyOutputs(consumer)
	}
	return w.World.Supply(consumer, onHost)
}

func (w *wiring) source(consumer *stack.Service, name string) wire.Source {
	if use, aliased := consumer.Uses[name]; aliased {
		other := w.stack.other(use.Stack)
		spec := cmp.Or(other.offered(use.Service), stack.Value(w.unstarted[use.Stack].Stack).Services[use.Service])
		source := other.offer(spec)
		source.Elsewhere = true
		return source
	}
	source := w.stack.offer(w.Specs[name])
	if addresses, planned := w.foreseen[name]; planned && !source.Elsewhere {
		source.Addresses = addresses
	}
	if w.unsettled[name] {
		source.Result, source.Last = nil, source.Result
	}
	return source
}

// offered returns a service that other stacks can count on, or nil. Until its step is planned, its addresses
// may be those of an earlier life.
func (c *controller) offered(service string) *stack.Service {
	if record := c.record(service); !c.header().Down && (record.Digest != "" || !record.Pending) {
		return record.Spec
	}
	return nil
}

// offer says what is known of one of the stack's services.
func (c *controller) offer(spec *stack.Service) wire.Source {
	if spec == nil || c.open(nil) != nil {
		return wire.Source{}
	}
	p := c.provisionOf(spec)
	source := wire.Source{Spec: spec, Addresses: c.target.Addresses(spec.Name), Account: p.Account, Result: p.Result}
	if spec.Provider.OwnServer() && p.Account != nil {
		source.Account = p.Account.As(spec)
	}
	if server, wanted := c.sharedServer(spec); server != nil {
		owner := server.offer(wanted.Services[spec.Provider.Type])
		source.Elsewhere, source.Addresses, source.Account = true, owner.Addresses, nil
		if p.Account != nil && owner.Account != nil {
			source.Account = new(*p.Account)
			source.Account.Password = cmp.Or(p.Account.Password, owner.Account.Password)
		}
	}
	return source
}

// sharedServer returns the stack that serves a shared resource, as it is and as it is wanted, or nil.
func (c *controller) sharedServer(spec *stack.Service) (*controller, *stack.Stack) {
	if !stack.Value(spec.Provider).Shared {
		return nil, nil
	}
	wanted := resource.SharedServer(string(c.manager.home), spec.Provider)
	return c.other(wanted.Name), wanted
}

// supply gives the wanted services their values, in place, and returns the steps of the providers that a request
// runs. Their last results stand for the next, unless what they are given has changed.
func (w *wiring) supply(wanted *stack.Stack, request Request) (map[string]plan.Step, error) {
	due := w.stack.dueProviders(wanted, request)
	for name := range due {
		spec := wanted.Services[name]
		w.unsettled[name] = w.stack.provisionOf(spec).Done != spec.Digest()
	}
	for settled := false; !settled; {
		if err := w.resolve(wanted, due); err != nil {
			return nil, err
		}
		settled = true
		for name, spec := range wanted.Services {
			if _, runs := due[name]; !runs && spec.Provider != nil && w.stack.consumesAnew(spec, request) {
				due[name], w.unsettled[name], settled = consumedChange, true, false
			}
		}
	}
	return due, nil
}

// resupply gives new values, in place, to the services for which those have changed since they were made, and names them.
func (w *wiring) resupply(wanted *stack.Stack) (names []string) {
	for _, name := range wanted.Names() {
		service := wanted.Services[name]
		if service.Kind() == stack.Resource || len(service.Supplied) == 0 || w.stack.record(name).Intercept != nil {
			continue
		}
		// A provider that runs first may yet bring what is missing.
		if values, err := w.Supply(service, false); err == nil && !maps.Equal(values, service.Supplied) && !service.WithSupplied(values).Incomplete() {
			wanted.Services[name], names = service.WithSupplied(values), append(names, name)
		}
	}
	return names
}

func (w *wiring) resolve(wanted *stack.Stack, due map[string]plan.Step) error {
	for _, name := range wanted.Names() {
		service := wanted.Services[name]
		values, err := w.Supply(service, false)
		if err != nil && len(due) > 0 { // the next result may have what the last one lacks
			for name := range due {
				w.unsettled[name] = true
			}
			values, err = w.Supply(service, false)
		}
		if err != nil {
			return err
		}
		if !maps.Equal(values, service.Supplied) {
			wanted.Services[name] = service.WithSupplied(values)
		}
	}
	return nil
}

// reserve settles what can be known of services before they start: their addresses and their credentials.
func (c *controller) reserve(ctx context.Context, specs ...*stack.Service) error {
	if err := c.open(nil); err != nil || c.can.Workloads {
		return err
	}
	for _, spec := range specs {
		if server, wanted := c.sharedServer(spec); server != nil {
			if err := server.reserve(ctx, wanted.Services[spec.Provider.Type]); err != nil {
				return err
			}
		}
		if err := c.openAccount(ctx, spec); err != nil {
			return err
		}
		if addresses := c.target.Addresses(spec.Name); slices.ContainsFunc(spec.EndpointNames(), func(name string) bool { return addresses[name].Port == 0 }) {
			if err := c.placeAhead(ctx, spec); err != nil {
				return err
			}
		}
	}
	return nil
}

// placeAhead gives addresses to a service that is not about to start. Those of one that is up move only with `up`.
func (c *controller) placeAhead(ctx context.Context, spec *stack.Service) error {
	if len(c.view.Replicas(spec.Name)) > 0 {
		return nil
	}
	service := *spec
	service.Compose.Ports = nil
	_, err := c.place(ctx, &stack.Stack{Services: map[string]*stack.Service{spec.Name: &service}}, target.PlaceOptions{Lenient: true, Ahead: true})
	return err
}

// concerned lists the wanted services and those that they take values from.
func (w *wiring) concerned(wanted *stack.Stack) []*stack.Service {
	var specs []*stack.Service
	for _, name := range slices.Concat(wanted.Names(), slices.Sorted(maps.Keys(wanted.Referred))) {
		specs = append(specs, w.Specs[name])
	}
	return specs
}
