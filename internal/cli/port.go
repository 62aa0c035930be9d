package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"tutti/internal/core"
	"tutti/internal/source/composefile"
	"tutti/internal/source/intent"
	"tutti/internal/stack"
	"tutti/internal/text"
)

func (a *app) portCommand() *cobra.Command {
	var protocol string
	var index int
	command := &cobra.Command{
		Use:   "port SERVICE [ENDPOINT|PORT]",
		Short: "Print where an endpoint or a port is reached",
		Long:  "Print the address of an endpoint, which it has even before the service starts, or the one that a container's port is published on.\nOn a cluster it is the exposed address if there is one, and otherwise the one that `tutti forward` listens on.",
		Example: `  curl "http://$(tutti port api http)/healthz"
  tutti port db 5432`,
		Args: cobra.RangeArgs(1, 2), ValidArgsFunction: a.completeFirstService,
		RunE: a.run(func(ctx context.Context, args []string) error {
			address, err := a.findAddress(ctx, args[0], strings.Join(args[1:], ""), protocol, index)
			if err != nil {
				return err
			}
			if a.json {
				return printJSON(address)
			}
			fmt.Println(net.JoinHostPort(address.Host, strconv.Itoa(address.Port)))
			return nil
		}),
	}
	command.Flags().StringVar(&protocol, "protocol", "tcp", "tcp or udp")
	indexFlag(command.Flags(), &index)
	return a.withJSON(command)
}

// findAddress asks the stack that is up, and otherwise reserves the addresses that the file asks for on this machine.
func (a *app) findAddress(ctx context.Context, service, which, protocol string, index int) (address stack.Address, err error) {
	number, suffix, _ := strings.Cut(which, "/")
	protocol = strings.ToLower(cmp.Or(suffix, protocol))
	port, notNumber := strconv.Atoi(number)
	reservable := a.globals.target == "" && notNumber != nil
	var endpoints map[string]stack.Address
	err = a.onStack(ctx, func(at intent.Place) (err error) {
		reservable = at.Ref.Cluster == nil && at.Ref.Location().Triton == nil && notNumber != nil
		if at.Ref.Cluster != nil {
			address, err = a.clusterAddress(ctx, at, service, number, protocol)
			return err
		} else if notNumber == nil {
			address, err = a.publishedPort(ctx, at, service, index, port, protocol)
			return err
		}
		status, err := a.status(ctx, at.Ref)
		if i := slices.IndexFunc(status.Services, func(s core.ServiceStatus) bool { return s.Name == service }); i >= 0 {
			endpoints = status.Services[i].Endpoints
		}
		if len(endpoints) == 0 && !reservable {
			return cmp.Or(err, fmt.Errorf("%s has no endpoint with a machine that runs; `tutti ps` shows its state and ports", service))
		}
		return err
	})
	if len(endpoints) > 0 {
		return pickEndpoint(endpoints, service, which)
	} else if !reservable || a.client == nil {
		return address, err
	}
	p, loadErr := a.caller.LoadLocal(ctx, composefile.Selection{Services: []string{service}, NoDeps: true})
	if loadErr != nil {
		return address, cmp.Or(err, loadErr)
	}
	ref, err := a.caller.RefOf(ctx, p)
	if err != nil {
		return address, err
	}
	if endpoints, err = a.client.Reserve(ctx, ref, p.Stack.Services[service]); err != nil {
		return address, err
	}
	return pickEndpoint(endpoints, service, which)
}

func (a *app) publishedPort(ctx context.Context, at intent.Place, service string, index, number int, protocol string) (stack.Address, error) {
	_, instances, err := a.runningInstances(ctx, at, service, index)
	if err != nil {
		return stack.Address{}, err
	}
	var published []string
	for _, port := range instances[0].Ports {
		if port.Published == 0 {
			continue
		}
		if port.Target == number && port.Protocol == protocol {
			return stack.Address{URL: protocol + "://" + port.Address(), Host: port.HostIP, Port: port.Published}, nil
		}
		published = append(published, fmt.Sprintf("%d/%s", port.Target, port.Protocol))
	}
	return stack.Address{}, stack.Invalidf("%s does not publish port %d/%s; it publishes %s", service, number, protocol, cmp.Or(text.List(slices.Compact(published)), "none"))
}

func pickEndpoint(addresses map[string]stack.Address, service, endpoint string) (stack.Address, error) {
	names := slices.Sorted(maps.Keys(addresses))
	if endpoint == "" && len(names) == 1 {
		endpoint = names[0]
	}
	switch address, ok := addresses[endpoint]; {
	case ok:
		return address, nil
	case len(names) == 0:
		return address, stack.Invalidf("%s has no endpoints; give the number of one of its ports", service)
	case endpoint == "":
		return address, stack.Invalidf("%s has several endpoints; name one of %s", service, text.List(names))
	}
	return stack.Address{}, stack.Invalidf("%s has no endpoint %q%s", service, endpoint, text.Suggest(endpoint, names))
}
