package cli

import (
	"context"

	"github.com/spf13/cobra"

	"tutti/internal/source/intent"
)

func (a *app) createCommand() *cobra.Command {
	var want intent.UpOptions
	var quietImages bool
	command := &cobra.Command{
		Use:               "create [SERVICE...]",
		Short:             "Create instances without starting them",
		Long:              "Create or update the named services and what they depend on, or all of them, and start none.\nIt is the same as up --no-start.",
		Example:           "  tutti create\n  tutti create --build --scale worker=3",
		Annotations:       map[string]string{annotationDryRun: ""},
		ValidArgsFunction: a.completeServices,
		RunE: a.run(func(ctx context.Context, services []string) error {
			want.Request.Plan.NoStart = true
			op, err := a.submitUp(ctx, want, services, quietImages, nil)
			if op == nil {
				return err
			}
			return op.awaitReady(ctx, false)
		}),
	}
	flags := command.Flags()
	upFlags(flags, &want)
	flags.Lookup("no-start").Hidden = true
	quietImagesFlags(flags, &quietImages)
	return a.withJSON(command)
}
