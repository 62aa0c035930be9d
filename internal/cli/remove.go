package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"tutti/internal/composefile"
	"tutti/internal/engine"
	"tutti/internal/stack"
	"tutti/internal/text"
)

func (a *app) rmCommand() *cobra.Command {
	request := &engine.Request{Kind: engine.Remove}
	var force bool
	command := a.operationCommand(&cobra.Command{
		Use:     "rm [SERVICE...]",
		Short:   "Remove stopped instances",
		Long:    "Remove stopped instances with their logs. Volumes stay, unless -v removes the anonymous ones.",
		Example: "  tutti rm -f\n  tutti rm -fs worker",
	}, request, func(ctx context.Context, at *place) error {
		if a.globals.dryRun {
			return a.showPlan(ctx, at, nil, *request, planFlags{})
		}
		status, err := at.Status(ctx, at.ref, engine.Selection{Services: request.Services}, false)
		if err != nil {
			return err
		}
		var names []string
		for _, service := range status.Services {
			for _, instance := range slices.Concat(service.Instances, service.OneOffs) {
				if request.StopFirst || !instance.Live() {
					names = append(names, instance.Name)
				}
			}
		}
		if len(names) == 0 && request.StopFirst {
			a.console.sayf("There is no instance to remove.")
		} else if len(names) == 0 {
			a.console.sayf("No instance is stopped; -s stops them first.")
		} else if !force && !request.Yes {
			if err := a.confirm(ctx, "Remove "+text.List(names)+"?", "-f"); err != nil {
				return err
			}
		}
		final, err := a.perform(ctx, at, *request)
		a.tellKept(final, "")
		return err
	})
	flags := command.Flags()
	flags.BoolVarP(&force, "force", "f", false, "do not ask")
	flags.BoolVarP(&request.StopFirst, "stop", "s", false, "stop running instances and remove them too")
	flags.BoolVarP(&request.Volumes, "volumes", "v", false, "remove their anonymous volumes")
	return command
}

// confirm asks a question on standard input, which may be a pipe, as with Compose.
func (a *app) confirm(ctx context.Context, question, flag string) error {
	fmt.Fprintf(os.Stderr, "%s [y/N] ", question)
	answer := start(func() string {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n') // no answer is a no
		return strings.ToLower(strings.TrimSpace(line))
	})
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case word := <-answer:
		if !isTerminal(os.Stdin) {
			fmt.Fprintln(os.Stderr)
		}
		if word == "y" || word == "yes" {
			return nil
		}
		return stack.Invalidf("nothing was changed; answer y, or pass %s", flag)
	}
}

func (a *app) downCommand() *cobra.Command {
	request := &engine.Request{Kind: engine.Down}
	command := a.operationCommand(&cobra.Command{
		Use:   "down [SERVICE...]",
		Short: "Remove the stack and keep its data",
		Long: `Stop and remove every instance of the stack, whatever its profile, and its networks.
Volumes stay unless -v is given. With services, only they and their dependents go.`,
		Example: "  tutti down\n  tutti down -v             drop the data too\n  tutti down -v --dry-run   see first what would go\n  tutti -p shop down        from any folder",
	}, request, func(ctx context.Context, at *place) error {
		if err := oneOf("rmi", request.Images, "local", "all"); err != nil {
			return err
		}
		// The file as it is now decides which volumes are the stack's to drop.
		if request.Volumes && at.hasFile {
			loaded, err := composefile.Load(ctx, a.fileOptions(), composefile.Selection{AllProfiles: true})
			switch {
			case !a.isFileOf(ctx, at):
			case err != nil:
				return errors.Join(err, errors.New("-v needs the file, to know which volumes are external; `tutti down` works without"))
			case at.ref.Cluster != nil:
				request.FileVolumes, request.Stack = new(loaded.DeclaredVolumes()), a.reader().ProvidersForCluster(ctx, a.fileOptions(), loaded)
			default:
				request.FileVolumes, request.Resources = new(loaded.DeclaredVolumes()), loaded.Resources()
			}
		}
		if a.globals.dryRun {
			return a.showPlan(ctx, at, nil, *request, planFlags{})
		}
		final, err := a.perform(ctx, at, *request)
		if err == nil && len(final.Tasks) == 0 && len(final.KeptVolumes)+len(final.KeptResources) == 0 {
			a.console.sayf("%s has nothing to remove.", at.ref.Name)
		}
		why := ""
		if request.Volumes && err == nil {
			why = " that the file does not declare as its own"
		}
		if a.tellKept(final, why); len(final.KeptResources) > 0 && err == nil && a.globals.progress != "quiet" {
			a.console.sayf("Kept the data of %s; `tutti down -v` drops it.", text.List(final.KeptResources))
		}
		return err
	})
	flags := command.Flags()
	flags.BoolVarP(&request.Volumes, "volumes", "v", false, "remove the file's named volumes, the anonymous ones and the resources' data too")
	flags.Lookup("yes").Usage = "go ahead even if other stacks use this one, another folder owns it, a cloud's bucket holds objects or is a colleague's, or a machine on Triton holds a volume"
	flags.StringVar(&request.Images, "rmi", "", "remove images too: local (those with no name of their own) or all")
	graceFlag(flags, request)
	ignored(flags, "remove-orphans")
	return command
}

// isFileOf is false when the user named a stack from a folder whose file is another project's.
func (a *app) isFileOf(ctx context.Context, at *place) bool {
	if at.dir != "" || at.ref.Cluster != nil && a.globals.target != "" { // which has taken the target from this file
		return true
	}
	identity, _ := composefile.Identify(a.fileOptions()) // it has found the folder, even if the file has a fault
	status, err := at.Status(ctx, at.ref, engine.Selection{}, false)
	return err != nil || status.Dir == "" || status.Dir == identity.Dir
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
