package cli

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"tutti/internal/core"
	"tutti/internal/source/intent"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// instances returns a service's instances, or only the one with an index, those that run first.
func (a *app) instances(ctx context.Context, at intent.Place, service string, index int) (core.Status, []core.InstanceStatus, error) {
	status, err := a.client.Status(ctx, at.Ref, core.Selection{Services: []string{service}, Index: index}, false)
	if err != nil {
		return status, nil, err
	}
	var running, oneOffs, others []core.InstanceStatus
	for _, s := range status.Services {
		for _, instance := range s.OneOffs {
			if index == 0 && instance.Phase == stack.PhaseRunning {
				oneOffs = append(oneOffs, instance)
			}
		}
		if s.Kind == stack.Resource && len(s.Instances) == 0 {
			return status, nil, stack.Invalidf("%s is a resource with no instance of its own; `tutti env %s` prints how to reach it", service, service)
		}
		for _, instance := range s.Instances {
			switch {
			case instance.State == stack.Unknown:
				return status, nil, &stack.UnreachableError{Message: instance.Reason}
			case index != 0 && instance.Index != index:
			case at.Ref.Cluster != nil && instance.State == stack.Stopping: // a pod that has been replaced
			case instance.Phase == stack.PhaseRunning:
				running = append(running, instance)
			default:
				others = append(others, instance)
			}
		}
	}
	if len(running) == 0 { // as in Compose, what `run` has started then stands in
		running = oneOffs
	}
	if len(running)+len(others) == 0 {
		return status, nil, fmt.Errorf("%s has no instance; `tutti up -d %s` starts one", service, service)
	}
	return status, append(running, others...), at.CheckOwner(status)
}

// runningInstances is instances for a command that needs one that runs.
func (a *app) runningInstances(ctx context.Context, at intent.Place, service string, index int) (core.Status, []core.InstanceStatus, error) {
	status, instances, err := a.instances(ctx, at, service, index)
	if err == nil && instances[0].Phase != stack.PhaseRunning {
		err = fmt.Errorf("%s is not running; `tutti why %s` says why", instances[0].Name, service)
	}
	return status, instances, err
}

// commandAfter returns the words after the service's name, without a leading --.
func commandAfter(args []string) []string {
	if len(args) > 1 && args[1] == "--" {
		return slices.Clone(args[2:])
	}
	return slices.Clone(args[1:])
}

func (a *app) execCommand() *cobra.Command {
	var (
		streams streamFlags
		inside  target.Command
		env     []string
		index   int
	)
	command := &cobra.Command{
		Use:   "exec SERVICE COMMAND [ARG...]",
		Short: "Run a command in a running instance",
		Long:  "Run a command in a container, or with a host process's environment and folder. It exits with the command's code.",
		Example: `  tutti exec db psql -U postgres
  tutti exec -T db pg_dump -U postgres > dump.sql
  tutti exec --index 2 worker env`,
		Args: cobra.MinimumNArgs(2), ValidArgsFunction: a.completeFirstService,
		RunE: a.runOnStack(func(ctx context.Context, at intent.Place, args []string) error {
			inside.Args, inside.Env, inside.Detach = commandAfter(args), intent.Variables(env, os.LookupEnv), streams.detach
			status, instances, err := a.runningInstances(ctx, at, args[0], index)
			if err != nil {
				return err
			}
			first := instances[0].Instance
			return a.runSession(at.Ref, status, first.Kind, streams, func(ctx context.Context, in target.Sessions, s target.Streams) (int, error) {
				return in.Exec(ctx, first, inside, s)
			})
		}),
	}
	flags := command.Flags()
	streams.register(flags)
	flags.StringArrayVarP(&env, "env", "e", nil, "set a variable, as KEY=VALUE")
	flags.StringVarP(&inside.User, "user", "u", "", "run it as this user")
	flags.StringVarP(&inside.WorkingDir, "workdir", "w", "", "run it in this folder")
	flags.BoolVar(&inside.Privileged, "privileged", false, "give it all privileges")
	indexFlag(flags, &index)
	return command
}
