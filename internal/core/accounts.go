package core

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"tutti/internal/resource"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/text"
)

// openAccount generates a built-in resource's credentials, unless it has them.
func (c *controller) openAccount(ctx context.Context, spec *stack.Service) error {
	if stack.Value(spec.Provider).Kind != stack.BuiltIn || c.provisionOf(spec).Account != nil {
		return nil
	}
	account := resource.NewOwner(spec.Provider.Type)
	if server, wanted := c.sharedServer(spec); server != nil {
		if spec.Provider.Type == resource.Redis {
			return stack.Invalidf("%s was on a shared Redis, and there are none any more; run `tutti up` with its file", spec.Name)
		}
		account = stack.Value(server.provisionOf(wanted.Services[spec.Provider.Type]).Account).Tenant(c.id, spec.Name)
	} else {
		if !c.isObserved() {
			_ = c.look(ctx, c.nearby.Load(), nil) // `env` works with no engine, and `up` looks again
		}
		if err := c.adoptPassword(ctx, spec); err != nil {
			return err
		}
	}
	return c.changeProvision(spec, func(p *provision) { p.Account = cmp.Or(p.Account, account) })
}

// unrecorded returns a service's instances unless its record accounts for them. Compose may have made them, or
// tutti with another state folder, or with this one before it was lost.
func (c *controller) unrecorded(service string) []stack.Instance {
	replicas, digest := c.view.Replicas(service), c.record(service).Digest
	if digest != "" && slices.ContainsFunc(replicas, func(i stack.Instance) bool { return i.Digest == digest }) {
		return nil
	}
	return replicas
}

// adoptPassword takes a server's password from a container that someone else has made, since its users have that one.
func (c *controller) adoptPassword(ctx context.Context, spec *stack.Service) error {
	admitted := c.provisionOf(spec).Admitted
	if c.can.Workloads || !slices.ContainsFunc(c.unrecorded(spec.Name), func(i stack.Instance) bool { return i.ID != admitted }) {
		return nil
	}
	described, _, err := c.describe(ctx, c.header().Project)
	if err != nil {
		return err
	}
	password := stack.Value(stack.Value(described.Services[spec.Name]).Compose.Environment[resource.PasswordVariable(spec.Provider.Type)])
	if password == "" {
		return nil
	}
	return c.changeProvision(spec, func(p *provision) { p.Account = new(resource.Owner(spec.Provider.Type, password)) })
}

// checkHome refuses to give a running stack an empty database on this state folder's shared server, while its data
// is on that of another.
func (c *controller) checkHome(ctx context.Context, spec *stack.Service) error {
	teller, tells := c.target.(target.HomeTeller)
	if provider := stack.Value(spec.Provider); !tells || !provider.Shared && !provider.Unshared {
		return nil
	}
	if !slices.ContainsFunc(c.view.All(), func(i stack.Instance) bool {
		return i.Live() && !i.OneOff && i.Digest != "" && len(c.unrecorded(i.Service)) > 0
	}) {
		return nil
	}
	const refusal = "the stack %s was started with %s, whose shared server has the data of %s; %s"
	name := c.header().Name
	switch home, err := teller.OtherHome(ctx, spec.Name); {
	case err != nil:
		return err
	case home != "":
		return stack.Invalidf(refusal, name, "the state folder "+text.Escape(home), spec.Name, "run this as the same user, with TUTTI_HOME="+text.Escape(home))
	}
	// An engine with no relays does not tell which folder that was.
	if server, _ := c.sharedServer(spec); server == nil || server.look(ctx, c.nearby.Load(), nil) != nil || len(server.view.All()) > 0 {
		return nil
	}
	described, _, err := c.describe(ctx, c.header().Project)
	if err != nil {
		return err
	}
	for _, service := range described.Services {
		for value := range maps.Values(service.Compose.Environment) {
			if strings.Contains(stack.Value(value), resource.TenantName(c.id, spec.Name)) {
				return stack.Invalidf(refusal, name, "another state folder", spec.Name, "use that TUTTI_HOME, or run `tutti down` first to use this one's server")
			}
		}
	}
	return nil
}
