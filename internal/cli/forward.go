package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"tutti/internal/cli/forward"
	"tutti/internal/core"
	"tutti/internal/source/intent"
	"tutti/internal/stack"
	"tutti/internal/text"
)

func (a *app) forwardCommand() *cobra.Command {
	var autoPorts bool
	command := &cobra.Command{
		Use:   "forward [SERVICE...]",
		Short: "Reach a stack on a cluster or a server from this machine",
		Long: `Listen on 127.0.0.1 for each endpoint and each TCP entry of ports, until Ctrl-C. On a cluster each connection goes
to a pod that is ready then, so the addresses outlast updates, restarts and scaling. A server's ports keep their numbers.`,
		Example: `  tutti --target prod forward
  tutti --target prod forward db --auto-ports`,
		ValidArgsFunction: a.completeServices,
		RunE: a.runOnStack(func(ctx context.Context, at intent.Place, services []string) error {
			return a.forward(ctx, at, services, autoPorts)
		}),
	}
	command.Flags().BoolVar(&autoPorts, "auto-ports", false, "move a port that is taken to a free one")
	return a.withJSON(command)
}

func (a *app) forward(ctx context.Context, at intent.Place, services []string, autoPorts bool) error {
	var routes forward.Routes
	switch {
	case at.Ref.Location().Triton != nil:
		return stack.Invalidf("Triton forwards no ports; each machine has its own address, and `tutti ps` shows them")
	case a.server != nil:
		routes = forward.ToServer(a.server.Link)
	case at.Ref.Cluster == nil:
		return stack.Invalidf("on this machine the addresses of %s are there already, and `tutti ps` shows them; for a stack on a cluster or a server, pass --target", at.Ref.Name)
	default:
		routes = forward.ToCluster(at.Ref)
	}
	status, err := a.status(ctx, at.Ref, services...)
	if err != nil {
		return err
	}
	status = routes.Follow(status)
	if err := a.checkForwards(status, at, services); err != nil {
		return err
	}
	ports := forward.New(routes, forward.Options{Home: a.caller.Home, Services: services, AutoPorts: autoPorts, Warn: a.console.warn})
	follow := func(status core.Status) error {
		opened, err := ports.Follow(ctx, status)
		if len(opened) == 0 {
			return err
		}
		return errors.Join(err, a.printForwards(forwardReport{status.Stack, opened}))
	}
	if err := follow(status); err != nil {
		return err
	}
	a.notef("Forwarding until Ctrl-C.")
	a.keepTrying(ctx, "the stack's state", func() error {
		return a.client.Watch(ctx, at.Ref, func(status core.Status) error {
			a.warnOf(follow(routes.Follow(status)))
			return nil
		})
	})
	return cmp.Or(context.Cause(ctx), a.lostServer())
}

// checkForwards refuses a selection with nothing to forward.
func (a *app) checkForwards(status core.Status, at intent.Place, services []string) error {
	target, where, place := a.globals.target, "the server", "on the server"
	if cluster := at.Ref.Cluster; cluster != nil {
		target, where, place = cluster.Target, "the cluster", "in "+cluster.String()
	}
	const hint = "declare one under x-tutti.endpoints, as in {http: {port: 8080}}, or under `ports`"
	for _, name := range services {
		if i := slices.IndexFunc(status.Services, func(s core.ServiceStatus) bool { return s.Name == name }); i < 0 {
			return fmt.Errorf("%s is not on %s; `tutti --target %s up -d %s` starts it", name, where, target, name)
		} else if status.Services[i].Kind == stack.Resource && len(status.Services[i].Forwards) == 0 {
			return stack.Invalidf("tutti knows no port of the resource %s; `kubectl port-forward` reaches the Services of a chart", name)
		} else if len(status.Services[i].Forwards) == 0 {
			return stack.Invalidf("%s has no port to forward; %s", name, hint)
		}
	}
	switch {
	case len(status.Services) == 0:
		return fmt.Errorf("%s is not up %s; `tutti --target %s up -d` starts it", status.Stack, place, target)
	case !slices.ContainsFunc(status.Services, func(s core.ServiceStatus) bool { return len(s.Forwards) > 0 }):
		return stack.Invalidf("no service of %s has a port to forward; %s", status.Stack, hint)
	}
	return nil
}

// forwardReport is one line of `forward --json`.
type forwardReport struct {
	Stack    string           `json:"stack"`
	Forwards []forward.Opened `json:"forwards"`
}

func (a *app) printForwards(report forwardReport) error {
	if a.json {
		return printJSONLine(report)
	}
	var rows [][]span
	for _, f := range report.Forwards {
		rows = append(rows, []span{{plain, f.Service}, {plain, text.Escape(f.Endpoint)}, {cyan, f.URL}, {dim, "→ " + strconv.Itoa(f.ContainerPort)}})
	}
	return a.console.print(a.console.out.table(rows))
}
