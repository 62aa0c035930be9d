package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tutti/internal/cli/deploy"
	"tutti/internal/cli/forward"
	"tutti/internal/core"
	"tutti/internal/server"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/text"
)

// prepareServer comes before the service is stopped.
func (i *interception) prepareServer(ctx context.Context, status core.Status) error {
	if err := forward.CheckChosen(i.request.Ports); err != nil {
		return err
	}
	for _, service := range status.Services {
		if open := openPorts(service); len(open) > 0 {
			i.console.warn(fmt.Sprintf("what %s publishes under `ports` (%s) is closed to other machines while it is intercepted", service.Name, text.Numbers(open)))
		}
	}
	i.request.Remote = deploy.Who()
	return i.server.Link.TakeLease(ctx, status.ID, i.request.Token)
}

// openPorts lists the ports that Docker has opened for a service beyond loopback.
func openPorts(service core.ServiceStatus) (open []int) {
	for _, instance := range service.Instances {
		for _, port := range instance.Ports {
			if port.Published != 0 && port.HostIP != "127.0.0.1" && port.HostIP != "::1" {
				open = append(open, port.Published)
			}
		}
	}
	slices.Sort(open)
	return slices.Compact(open)
}

// joinServer opens the ways between the program and the server. It changes the detours from the agent's into the program's.
func (i *interception) joinServer(ctx context.Context, stackID string, detours []stack.Detour) (core.Environment, error) {
	i.program = forward.NewProgram(i.server.Link, i.caller.Home, stackID, i.request.Services[0], i.console.warn)
	ports, err := i.program.Settle(detours)
	if err == nil {
		err = i.server.Link.Receive(ctx, detours, ports)
	}
	if err != nil {
		return core.Environment{}, err
	}
	environment, err := i.tunnelledEnvironment(ctx)
	if err != nil {
		return environment, err
	}
	for n := range detours {
		detours[n].Port = ports[detours[n].Endpoint]
	}
	stack.OfferPort(detours, environment.Variables)
	stack.PassPorts(detours, environment.Variables)
	return environment, nil
}

func (i *interception) tunnelledEnvironment(ctx context.Context) (core.Environment, error) {
	return i.program.Environment(context.WithoutCancel(ctx), func(query core.EnvironmentQuery) (core.Environment, error) {
		return i.client.Environment(ctx, i.at.Ref, query)
	})
}

// announceNames says what of the public's traffic the user now answers for. A server's links are its public names.
func (i *interception) announceNames(service core.ServiceStatus) {
	if len(service.Links) == 0 {
		i.console.sayf("No public name leads to %s itself. The calls to it on %s now come to this machine.", service.Name, i.server.Link.Target.Destination)
	}
	for _, link := range service.Links {
		i.console.sayf("%s now leads to this machine, for everyone who calls it.", i.console.err.paint(bold, text.Escape(link)))
	}
}

// serverFollower returns what to do with each status: teammates go on deploying while the interception lasts.
func (i *interception) serverFollower(ctx context.Context, announced core.ServiceStatus) func(core.Status) {
	followed := ""
	return func(status core.Status) {
		var places []string
		for _, service := range status.Services {
			if service.Name == announced.Name && !slices.Equal(service.Links, announced.Links) {
				announced = service
				i.announceNames(service)
			}
			places = append(places, fmt.Sprint(service.Endpoints))
			for _, instance := range service.Instances {
				places = append(places, fmt.Sprint(instance.ID, instance.Phase, instance.StartedAt, instance.Ports))
			}
		}
		if now := stack.DigestOf(places); now != followed {
			if _, err := i.tunnelledEnvironment(ctx); err == nil {
				followed = now
			} else if ctx.Err() == nil && i.lostServer() == nil {
				i.console.warn("the addresses of the other services cannot be followed for now: " + text.Escape(err.Error()))
			}
		}
	}
}

// tethered is the session of a command that ends with the interception, since the server's daemon cannot end it.
func (i *interception) tethered(service core.ServiceStatus, oneOff target.OneOff) session {
	oneOff.Tethered = true
	return func(ctx context.Context, in target.Sessions, streams target.Streams) (int, error) {
		lasting, end := context.WithCancelCause(ctx)
		defer end(nil)
		defer alongside(ctx, func(ctx context.Context) { end(i.watch(ctx, service)) })()
		return in.Run(lasting, oneOff, streams)
	}
}

// explainLoss says what becomes of the service when the link has ended before the command.
func (i *interception) explainLoss(err error) error {
	lost, ok := errors.AsType[*server.LostError](i.lostServer())
	if err == nil || !ok || i.request.Remote == "" {
		return err
	}
	return fmt.Errorf("%w\nThe interception has ended with it, and the server gives %s its traffic back.", lost, i.request.Services[0]) //nolint:revive,staticcheck // it ends in a sentence
}
