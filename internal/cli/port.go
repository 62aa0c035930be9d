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
			service, which := args[0], strings.Join(args[1:], "")
			var address stack.Address
			number, suffix, _ := strings.Cut(which, "/")
			protocol, onCluster := strings.ToLower(cmp.Or(suffix, protocol)), false
			onTriton := false
			err := a.onStack(ctx, func(at *place) (err error) {
				onTriton = at.ref.Triton() != nil
				if onCluster = at.ref.Cluster != nil; onCluster {
					address, err = a.clusterAddress(ctx, at, service, number, protocol)
				}
				return err
			})
			switch port, notNumber := strconv.Atoi(number); {
			case onTriton && notNumber != nil && err == nil:
				address, err = a.endpointAddress(ctx, service, which, false)
			case onCluster || err != nil && a.globals.target != "":
			case notNumber == nil:
				address, err = a.publishedPort(ctx, service, index, port, protocol)
			default:
				address, err = a.endpointAddress(ctx, service, which, true)
			}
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
	a.jsonFlag(command)
	return command
}

func (a *app) publishedPort(ctx context.Context, service string, index, number int, protocol string) (address stack.Address, err error) {
	err = a.onStack(ctx, func(at *place) error {
		_, instances, err := at.running(ctx, service, index)
		if err != nil {
			return err
		}
		var published []string
		for _, port := range instances[0].Ports {
			if port.Published == 0 {
				continue
			}
			if port.Target == number && port.Protocol == protocol {
				address = stack.Address{URL: protocol + "://" + port.Address(), Host: port.HostIP, Port: port.Published}
				return nil
			}
			published = append(published, fmt.Sprintf("%d/%s", port.Target, port.Protocol))
		}
		return stack.Invalidf("%s does not publish port %d/%s; it publishes %s", service, number, protocol, cmp.Or(text.List(slices.Compact(published)), "none"))
	})
	return address, err
}

// endpointAddress asks the stack that is up, and otherwise reserves the addresses that the file asks for.
func (a *app) endpointAddress(ctx context.Context, service, endpoint string, reservable bool) (stack.Address, error) {
	var addresses map[string]stack.Address
	err := a.onStack(ctx, func(at *place) error {
		status, err := at.Status(ctx, at.ref, core.Selection{}, false)
		if i := slices.IndexFunc(status.Services, func(s core.ServiceStatus) bool { return s.Name == service }); i >= 0 {
			addresses = status.Services[i].Endpoints
		}
		return err
	})
	if len(addresses) == 0 && !reservable {
		return stack.Address{}, cmp.Or(err, fmt.Errorf("%s has no endpoint with a machine that runs; `tutti ps` shows its state and ports", service))
	} else if len(addresses) == 0 {
		p, loadErr := a.load(ctx, composefile.Selection{Services: []string{service}, NoDeps: true})
		if loadErr != nil {
			return stack.Address{}, cmp.Or(err, loadErr)
		}
		at, err := a.placeOf(ctx, p)
		if err != nil {
			return stack.Address{}, err
		}
		if addresses, err = at.Reserve(ctx, at.ref, p.Stack.Services[service]); err != nil {
			return stack.Address{}, err
		}
	}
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
