package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/spf13/cobra"

	"tutti/internal/cli/forward"
	"tutti/internal/core"
	"tutti/internal/host/proc"
	"tutti/internal/source/intent"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// interception is one run of `intercept`.
type interception struct {
	*app
	at      intent.Place
	request core.Request
	command []string
	format  string
	// program is set where the stack is on a server.
	program *forward.Program
}

func (a *app) interceptCommand() *cobra.Command {
	i := &interception{app: a, request: core.Request{Kind: core.Intercept, Ports: map[string]int{}}}
	command := &cobra.Command{
		Use:   "intercept SERVICE [-- COMMAND [ARG...]]",
		Short: "Hand a service's traffic to a program of your own",
		Long: `Stop a service's instances and send its traffic to a program on this machine: COMMAND, which gets the
service's environment, or one that you start yourself, for which the environment and the port are printed.
The service comes back when COMMAND or this command ends. On a server its public names lead to your program too.`,
		Example: `  tutti intercept api -- dlv debug ./api
  tutti intercept api > debug.env     then start it from an IDE with that file
  tutti intercept api --port 3000`,
		Args: cobra.MinimumNArgs(1), ValidArgsFunction: a.completeFirstService,
	}
	command.RunE = a.run(func(ctx context.Context, args []string) error {
		if len(args) > 1 && command.ArgsLenAtDash() != 1 {
			return stack.Invalidf("intercept takes one service; put -- before a command, as in `tutti intercept %s -- %s`", args[0], args[1])
		}
		i.request.Services, i.command = args[:1], args[1:]
		if err := conflict("--json", a.json, "a command", len(i.command) > 0); err != nil {
			return err
		}
		if len(i.command) > 0 { // a typo should not cost the service its instances
			if _, err := proc.Env(os.Environ()).LookPath(i.command[0], "."); err != nil {
				return stack.Invalidf("%v", err)
			}
		}
		return a.onStack(ctx, func(at intent.Place) error {
			i.at = at
			return i.explainLoss(i.run(ctx))
		})
	})
	flags := command.Flags()
	flags.Var(parsed{"stringArray", i.addPort}, "port", "where your program listens, as PORT or ENDPOINT=PORT (default: tutti says)")
	flags.Var(choice(&i.format, "dotenv", "shell", "json"), "format", "how to print the environment: dotenv (the default), shell or json")
	flags.BoolVarP(&i.request.Yes, "yes", "y", false, "act on the stack even if another folder owns it")
	graceFlag(flags, &i.request)
	return a.withJSON(command)
}

func (i *interception) addPort(entry string) error {
	endpoint, number, named := strings.Cut(entry, "=")
	if !named {
		endpoint, number = "", entry
	}
	port, err := strconv.ParseUint(number, 10, 16)
	if err != nil || port == 0 {
		return errors.New("give a port, or ENDPOINT=PORT")
	}
	i.request.Ports[endpoint] = int(port)
	return nil
}

func (i *interception) run(ctx context.Context) error {
	status, err := i.status(ctx, i.at.Ref, i.request.Services...)
	if err != nil {
		return err
	}
	if status.Operation != "" {
		i.console.sayf("Waiting for the stack's running operation to end.")
	}

	end, err := i.takeLease(ctx, status)
	if err != nil {
		return err
	}
	defer end()
	op, err := i.send(ctx, i.request)
	if err != nil {
		return err
	}
	final, err := op.wait(ctx)
	if err != nil || final.Outcome != stack.OutcomeSucceeded {
		return cmp.Or(err, i.conclude(final, nil))
	}
	if status, err = i.status(ctx, i.at.Ref, i.request.Services...); err != nil || len(status.Services) == 0 {
		return cmp.Or(err, errTakenDown)
	}
	var environment core.Environment
	if i.server != nil {
		environment, err = i.joinServer(ctx, status.ID, status.Services[0].Detours)
	} else {
		environment, err = i.client.Environment(ctx, i.at.Ref, core.EnvironmentQuery{Service: i.request.Services[0]})
	}
	if err != nil {
		return err
	}

	if len(i.command) == 0 {
		err = i.serveUser(ctx, status.Services[0], environment)
	} else {
		err = i.serveCommand(status, environment)
		if after, statusErr := i.status(context.WithoutCancel(ctx), i.at.Ref, i.request.Services...); statusErr == nil && !isIntercepted(after, status.Services[0].Name) {
			return errTakenDown
		}
	}
	return cmp.Or(err, i.release(i.takeSignals()))
}

// takeLease has the daemon give the service back when this command ends, however it does.
func (i *interception) takeLease(ctx context.Context, status core.Status) (end func(), err error) {
	if i.request.Token = strings.ToLower(rand.Text()); i.server != nil {
		return func() {}, i.prepareServer(ctx, status) // that lease ends with the link
	}
	end, err = i.caller.Home.Lease(status.ID, i.request.Token).Take()
	return end, i.caller.Home.Explain(err)
}

func (i *interception) send(ctx context.Context, request core.Request) (*pending, error) {
	wanted, err := i.caller.Change(ctx, i.at, request)
	if err != nil {
		return nil, err
	}
	return i.submit(ctx, wanted)
}

func isIntercepted(status core.Status, service string) bool {
	return slices.ContainsFunc(status.Services, func(s core.ServiceStatus) bool {
		return s.Name == service && (s.State == stack.Intercepted || s.State == stack.Unknown)
	})
}

var errTakenDown = errors.New("the service has been taken down, which ends the interception")

func describeDetours(detours []stack.Detour) string {
	var routes []string
	for _, detour := range detours {
		route := detour.Endpoint + " → " + stack.Loopback(detour.Port)
		if detour.Variable != "" {
			route += " (" + detour.Variable + ")"
		}
		routes = append(routes, route)
	}
	return strings.Join(routes, ", ")
}

func (i *interception) announce(service core.ServiceStatus) {
	if len(service.Detours) == 0 {
		i.console.sayf("%s is intercepted. It has no port, so there is no traffic to send on.", service.Name)
		return
	}
	i.console.sayf("%s is intercepted: %s", i.console.err.paint(bold, service.Name), i.console.err.paint(cyan, describeDetours(service.Detours)))
	if i.server != nil {
		i.announceNames(service)
	}
}

// serveUser prints what a program needs, and waits for an interrupt.
func (i *interception) serveUser(ctx context.Context, service core.ServiceStatus, environment core.Environment) (err error) {
	if i.json {
		i.warnOfGaps(environment)
		ports := map[string]int{}
		for _, detour := range service.Detours {
			ports[detour.Endpoint] = detour.Port
		}
		err = printJSONLine(struct {
			Service     string            `json:"service"`
			Ports       map[string]int    `json:"ports"`
			Environment map[string]string `json:"environment"`
			Unknown     []string          `json:"unknown,omitempty"`
		}{service.Name, ports, environment.Variables, environment.Unknown})
	} else {
		err = i.printEnvironment(environment, i.format)
	}
	if err != nil {
		return err
	}
	i.announce(service)
	i.console.sayf("Start your program with this environment. Ctrl-C gives the service back.")
	if err = i.watch(ctx, service); ctx.Err() != nil { // that is how it is meant to end
		return nil
	}
	return err
}

// watch returns when the interception has ended by no doing of this command.
func (i *interception) watch(ctx context.Context, service core.ServiceStatus) error {
	follow := i.serverFollower(ctx, service)
	return i.client.Watch(ctx, i.at.Ref, func(status core.Status) error {
		if !isIntercepted(status, service.Name) {
			return errTakenDown
		} else if i.server != nil {
			follow(status)
		}
		return nil
	})
}

// serveCommand runs the command as a one-off host process, which the daemon can end if this command is killed.
func (i *interception) serveCommand(status core.Status, environment core.Environment) error {
	service := status.Services[0]
	i.warnOfGaps(environment)
	i.announce(service)
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	spec := &stack.Service{Name: service.Name, Tutti: stack.Extension{Process: &stack.HostCommand{Command: i.command, WorkingDir: dir}}}
	spec.Compose.Environment = types.Mapping(environment.Variables).ToMappingWithEquals()
	oneOff := target.OneOff{Service: spec, Name: core.InterceptName(status.Stack, service.Name), Env: os.Environ()}
	run := oneOffSession(oneOff)
	if i.server != nil {
		run = i.tethered(service, oneOff)
	}
	return i.runSession(i.at.Ref, status, stack.Process, streamFlags{tty: true, interactive: true}, run)
}

// release gives the service back, and waits until it is ready. An interrupt leaves that to the daemon.
func (i *interception) release(parent context.Context) error {
	ctx, stop := i.interruptible(parent)
	defer stop()
	i.json = false // the one document has been printed
	op, err := i.send(ctx, core.Request{Kind: core.Release, Services: i.request.Services, Token: i.request.Token})
	if _, gone := errors.AsType[*stack.InputError](err); gone {
		return nil
	} else if err != nil {
		return err
	}
	final, err := op.follow(ctx)
	if err != nil {
		return interrupted(ctx, err)
	}
	if final.Outcome == stack.OutcomeSuperseded {
		return nil
	}
	return i.conclude(final, nil)
}
