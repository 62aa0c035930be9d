package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"tutti/internal/core"
)

// operationCommand makes a command that sends one request about the services that it is given.
func (a *app) operationCommand(command *cobra.Command, request *core.Request, do func(context.Context, *place) error) *cobra.Command {
	if do == nil {
		do = func(ctx context.Context, at *place) error {
			if a.globals.dryRun {
				return a.showPlan(ctx, at, nil, *request, planFlags{})
			}
			_, err := a.perform(ctx, at, *request)
			return err
		}
	}
	if command.ValidArgsFunction = a.completeServices; request.Kind != core.Kill {
		command.Annotations = map[string]string{annotationDryRun: ""}
	}
	command.RunE = a.run(func(ctx context.Context, services []string) error {
		request.Services = services
		return a.onStack(ctx, func(at *place) error { return do(ctx, at) })
	})
	command.Flags().BoolVarP(&request.Yes, "yes", "y", false, "go ahead even if another folder owns the stack, or a pod or machine that goes holds data")
	a.jsonFlag(command)
	return command
}

// startingCommand is operationCommand for one that waits for readiness, and ends with the addresses.
func (a *app) startingCommand(command *cobra.Command, request *core.Request, prepare func() error) *cobra.Command {
	var wait waitFlags
	wait.register(command.Flags())
	return a.operationCommand(command, request, func(ctx context.Context, at *place) error {
		began := time.Now()
		if prepare != nil {
			if err := prepare(); err != nil {
				return err
			}
		}
		wait.apply(request)
		request.Profiles = at.profiles
		if a.globals.dryRun {
			return a.showPlan(ctx, at, nil, *request, planFlags{})
		}
		op, err := a.submit(ctx, at, *request)
		if err != nil {
			return err
		}
		if wait.noWait {
			return a.leave(op)
		}
		final, err := op.wait(ctx)
		if err != nil {
			return err
		}
		return a.concludeUp(ctx, at, final, began, false)
	})
}

func (a *app) startCommand() *cobra.Command {
	request := &core.Request{Kind: core.Start}
	command := a.startingCommand(&cobra.Command{
		Use:     "start [SERVICE...]",
		Short:   "Start existing instances",
		Long:    "Start existing instances as they are, dependencies first, and return when they are ready.",
		Example: "  tutti start\n  tutti start --index 2 worker",
	}, request, nil)
	indexFlag(command.Flags(), &request.Index)
	return command
}

func (a *app) restartCommand() *cobra.Command {
	request := &core.Request{Kind: core.Restart}
	command := a.startingCommand(&cobra.Command{
		Use:     "restart [SERVICE...]",
		Short:   "Stop and start instances",
		Long:    "Stop and start instances, one replica at a time, and return when they are ready.\nIt does not read changes to the file; up does.",
		Example: "  tutti restart api\n  tutti restart -t 1 --index 2 worker",
	}, request, nil)
	command.Flags().BoolVar(&request.NoDeps, "no-deps", false, "leave out the dependents that ask to restart too")
	graceFlag(command.Flags(), request)
	indexFlag(command.Flags(), &request.Index)
	return command
}

func (a *app) scaleCommand() *cobra.Command {
	request := &core.Request{Kind: core.Scale}
	command := a.startingCommand(&cobra.Command{
		Use:     "scale SERVICE=N...",
		Short:   "Change the number of replicas",
		Long:    "Add or remove replicas, touching no other. The number lasts until the next up.",
		Example: "  tutti scale worker=5 api=2",
		Args:    cobra.MinimumNArgs(1),
	}, request, func() (err error) {
		if request.Replicas == nil {
			request.Replicas, err = parseReplicas(request.Services)
		}
		request.Services = nil
		return err
	})
	graceFlag(command.Flags(), request)
	ignored(command.Flags(), "no-deps")
	return command
}

func (a *app) stopCommand() *cobra.Command {
	request := &core.Request{Kind: core.Stop}
	command := a.operationCommand(&cobra.Command{
		Use:     "stop [SERVICE...]",
		Short:   "Stop instances and keep them",
		Long:    "Stop instances, dependents first. They keep their logs and data, and start brings them back.",
		Example: "  tutti stop\n  tutti stop -t 30 db",
	}, request, nil)
	graceFlag(command.Flags(), request)
	indexFlag(command.Flags(), &request.Index)
	return command
}

func (a *app) killCommand() *cobra.Command {
	request := &core.Request{Kind: core.Kill}
	command := a.operationCommand(&cobra.Command{
		Use:     "kill [SERVICE...]",
		Short:   "Send a signal to instances",
		Example: "  tutti kill worker\n  tutti kill -s HUP front",
	}, request, nil)
	command.Flags().StringVarP(&request.Signal, "signal", "s", "SIGKILL", "the signal to send")
	indexFlag(command.Flags(), &request.Index)
	ignored(command.Flags(), "remove-orphans")
	return command
}
