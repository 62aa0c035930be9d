package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"tutti/internal/core"
	"tutti/internal/source/intent"
	"tutti/internal/stack"
	"tutti/internal/text"
)

func (a *app) rmCommand() *cobra.Command {
	request := &core.Request{Kind: core.Remove}
	var force bool
	command := a.changeCommand(&cobra.Command{
		Use:     "rm [SERVICE...]",
		Short:   "Remove stopped instances",
		Long:    "Remove stopped instances with their logs. Volumes stay, unless -v removes the anonymous ones.",
		Example: "  tutti rm -f\n  tutti rm -fs worker",
	}, request, func(ctx context.Context, wanted *intent.Wanted) error {
		if !force && !request.Yes {
			if err := a.confirmRemoval(ctx, wanted); err != nil {
				return err
			}
		}
		final, err := a.perform(ctx, wanted)
		if nothing := err == nil && len(final.Tasks) == 0; nothing && request.StopFirst {
			a.console.sayf("There is no instance to remove.")
		} else if nothing {
			a.console.sayf("No instance is stopped; -s stops them first.")
		}
		a.tellKept(final, "")
		return err
	})
	flags := command.Flags()
	flags.BoolVarP(&force, "force", "f", false, "do not ask")
	flags.BoolVarP(&request.StopFirst, "stop", "s", false, "stop running instances and remove them too")
	flags.BoolVarP(&request.Volumes, "volumes", "v", false, "remove their anonymous volumes")
	return command
}

// confirmRemoval asks about the plan of an `rm`, and binds the request to it.
func (a *app) confirmRemoval(ctx context.Context, wanted *intent.Wanted) error {
	shown, err := wanted.Plan(ctx, false)
	if err != nil {
		return err
	}
	var instances, data []string
	for _, step := range shown.Steps {
		for _, instance := range step.Instances {
			instances = append(instances, instance.Name)
		}
	}
	for _, deletion := range shown.Deletes {
		data = append(data, text.Escape(deletion.Name))
	}
	if len(instances) == 0 {
		return wanted.Confirm(ctx)
	}
	slices.Sort(instances)
	question := "Remove " + text.List(instances) + "?"
	if len(data) > 0 {
		question = "This deletes the data in " + text.Count(len(data), "anonymous volume") + ":\n  " + strings.Join(data, "\n  ") + "\n" + question
	}
	return a.confirm(ctx, wanted, question, "-f")
}

func (a *app) downCommand() *cobra.Command {
	request := &core.Request{Kind: core.Down}
	command := a.changeCommand(&cobra.Command{
		Use:   "down [SERVICE...]",
		Short: "Remove the stack and keep its data",
		Long: `Stop and remove the file's instances, whatever their profile, and its networks. A service that has
left the file goes too, and the services of other files stay. Volumes stay unless -v is given, which deletes
those that the file declares. With services, only those go, and with -v the volumes that only they mount.`,
		Example: "  tutti down\n  tutti down -v             drop the data too\n  tutti down -v --dry-run   see first what would go\n  tutti -p shop down        from any folder",
	}, request, func(ctx context.Context, wanted *intent.Wanted) error {
		final, err := a.perform(ctx, wanted)
		if err == nil && len(final.Tasks) == 0 && len(final.KeptVolumes)+len(final.KeptResources) == 0 {
			a.console.sayf("%s has nothing to remove.", wanted.Ref.Name)
		}
		why := ""
		if request.Volumes && err == nil && len(request.Services) > 0 {
			why = " that another service mounts, or that the file does not declare as its own"
		} else if request.Volumes && err == nil {
			why = " that the file does not declare as its own"
		}
		if a.tellKept(final, why); len(final.KeptResources) > 0 && err == nil && a.globals.progress != "quiet" {
			if request.Volumes {
				a.console.sayf("Kept the data of %s, which the file does not have; `tutti down -v --remove-orphans` drops that of a service that has left it.", text.List(final.KeptResources))
			} else {
				a.console.sayf("Kept the data of %s; `tutti down -v` drops it.", text.List(final.KeptResources))
			}
		}
		return err
	})
	flags := command.Flags()
	flags.BoolVarP(&request.Volumes, "volumes", "v", false, "remove the file's named volumes, the anonymous ones and the resources' data too")
	aliasFlags(flags, map[string]string{"volume": "volumes"})
	flags.Lookup("yes").Usage = "go ahead even if other stacks use this one, another folder owns it, a cloud's bucket holds objects or is a colleague's, or a pod or machine holds data"
	flags.StringVar(&request.Images, "rmi", "", "remove images too: local (those with no name of their own) or all")
	graceFlag(flags, request)
	flags.BoolVar(&request.Plan.RemoveOrphans, "remove-orphans", false, "remove other files' services too, and with -v the data of those that have left this file")
	return command
}

func (a *app) tellKept(final stack.Operation, why string) {
	if len(final.KeptVolumes) == 0 || a.globals.progress == "quiet" {
		return
	}
	a.console.sayf("Kept the data in %s%s:", text.Count(len(final.KeptVolumes), "volume"), why)
	for _, volume := range final.KeptVolumes {
		a.console.sayf("  %s", volume)
	}
}
