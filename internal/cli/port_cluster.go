package cli

import (
	"cmp"
	"context"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"tutti/internal/cli/forward"
	"tutti/internal/core"
	"tutti/internal/host/proc"
	"tutti/internal/source/composefile"
	"tutti/internal/source/intent"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// clusterAddress is the way in that the target has opened to an endpoint or a port, and otherwise the address that
// `forward` gives it.
func (a *app) clusterAddress(ctx context.Context, at intent.Place, service, which, protocol string) (address stack.Address, err error) {
	status, err := a.status(ctx, at.Ref, service)
	if err != nil {
		return address, err
	}
	var s core.ServiceStatus
	if len(status.Services) > 0 {
		s = status.Services[0]
	}
	if s.Forwards == nil && len(s.Instances) == 0 && at.File != nil {
		p, err := a.caller.Load(ctx, a.fileOptions(), composefile.Selection{Services: []string{service}, NoDeps: true})
		if err != nil {
			return address, err
		}
		s.Forwards = p.Stack.Services[service].Forwards()
	}
	exposed := maps.Clone(s.Endpoints)
	maps.DeleteFunc(exposed, func(_ string, inner stack.Address) bool {
		return inner.Host == service+"."+at.Ref.Cluster.Namespace+".svc"
	})

	names := slices.Sorted(maps.Keys(exposed))
	for _, f := range s.Forwards {
		names = append(names, f.Name)
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	name := which
	if number, notNumber := strconv.Atoi(which); notNumber == nil {
		name = stack.PortName(protocol, number)
		if i := slices.IndexFunc(s.Forwards, func(f stack.Forward) bool { return f.Port == number }); i >= 0 && protocol == "tcp" {
			name = s.Forwards[i].Name
		}
	} else if which == "" && len(names) == 1 {
		name = names[0]
	}
	// A Service's port has the endpoint's name in the form that DNS can carry.
	if outer := cmp.Or(exposed[name], exposed[strings.ToLower(strings.ReplaceAll(name, "_", "-"))]); outer.Host != "" {
		return outer, nil
	}
	i := slices.IndexFunc(s.Forwards, func(f stack.Forward) bool { return f.Name == name })
	switch {
	case len(names) == 0:
		return address, stack.Invalidf("%s has no endpoints, and publishes no TCP port", service)
	case which == "" && i < 0:
		return address, stack.Invalidf("%s has several endpoints; name one of %s", service, text.List(names))
	case i < 0:
		return address, stack.Invalidf("%s has no endpoint or published port %q%s", service, which, text.Suggest(name, names))
	}
	address, err = forward.Reserve(a.caller.Home, status.ID, service, s.Forwards[i])
	if _, held := proc.PortHolder(address.Port, 0); err == nil && !held && isTerminal(os.Stderr) {
		a.noteOnce("this address answers while `tutti --target " + at.Ref.Cluster.Target + " forward` runs")
	}
	return address, err
}
