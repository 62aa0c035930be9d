package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"tutti/internal/core"
	"tutti/internal/daemon"
	"tutti/internal/source/intent"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// splitPlace reads SERVICE:PATH. A local path with a colon starts with / or a dot.
func splitPlace(arg string) (service, path string) {
	if service, path, ok := strings.Cut(arg, ":"); ok && !filepath.IsAbs(arg) && !strings.HasPrefix(arg, ".") {
		return service, path
	}
	return "", arg
}

// fileHolders is instances for a command that needs only their files, so that no one-off stands in for a replica that is
// stopped. With oneOffs, those follow the replicas, unless an index picks one.
func (a *app) fileHolders(ctx context.Context, at intent.Place, service string, index int, oneOffs bool) (core.Status, []core.InstanceStatus, error) {
	status, instances, err := a.instances(ctx, at, service, index)
	instances = slices.DeleteFunc(instances, func(i core.InstanceStatus) bool { return i.OneOff })
	for _, s := range status.Services {
		for _, oneOff := range s.OneOffs {
			if oneOffs && index == 0 && s.Kind != stack.Resource && oneOff.State != stack.Unknown {
				instances, err = append(instances, oneOff), at.CheckOwner(status) // it needs no replica
			}
		}
	}
	if err == nil && len(instances) == 0 {
		err = fmt.Errorf("%s has only what `run` has started; --all includes that", service)
	}
	return status, instances, err
}

func (a *app) cpCommand() *cobra.Command {
	transfer := target.Transfer{In: os.Stdin, Out: os.Stdout}
	var index int
	var all bool
	command := &cobra.Command{
		Use:   "cp SOURCE DESTINATION",
		Short: "Copy files to or from a container",
		Long: `Copy between this machine and SERVICE:PATH, by the rules of docker cp. A copy to a service reaches
all its replicas, and one from a service reads the first. - stands for a tar archive.`,
		Example: "  tutti cp ./seed.sql db:/tmp/\n  tutti cp front:/etc/nginx ./nginx",
		Args:    cobra.ExactArgs(2),
		RunE: a.run(func(ctx context.Context, args []string) error {
			service, source := splitPlace(args[0])
			destinationService, destination := splitPlace(args[1])
			if (service == "") == (destinationService == "") || source == "" || destination == "" {
				return stack.Invalidf("exactly one of the two must be SERVICE:PATH")
			}
			if transfer.Remote, transfer.Local = source, destination; destinationService != "" {
				service, transfer.ToInstance, transfer.Remote, transfer.Local = destinationService, true, destination, source
			}
			return a.onStack(ctx, func(at intent.Place) error {
				status, instances, err := a.fileHolders(ctx, at, service, index, all)
				if err != nil {
					return err
				}
				if !transfer.ToInstance {
					instances = instances[:1]
				} else if transfer.Local == "-" && len(instances) > 1 {
					return stack.Invalidf("standard input can be copied to one replica only; pick it with --index")
				}
				sessions, err := daemon.OpenSessions(a.caller.Home, at.Ref, status, instances[0].Kind)
				if err != nil {
					return err
				}
				defer sessions.Close()
				for _, instance := range instances {
					if err := sessions.Copy(ctx, instance.Instance, transfer); err != nil {
						return fmt.Errorf("cannot copy: %w", err)
					}
				}
				return nil
			})
		}),
	}
	flags := command.Flags()
	flags.BoolVarP(&transfer.FollowLink, "follow-link", "L", false, "copy what a link points to")
	flags.BoolVarP(&transfer.KeepOwner, "archive", "a", false, "give the files to the container's user")
	indexFlag(flags, &index)
	flags.BoolVar(&all, "all", false, "include the containers of run")
	return command
}
