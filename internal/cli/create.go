package cli

import (
	"context"
	"time"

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
			began := time.Now()
			want.Request.Plan.NoStart = true
			if !a.globals.dryRun && a.connect() == nil {
				go a.client.Warm(ctx)
			}
			wanted, err := a.want(ctx, want, services)
			if err != nil {
				return err
			} else if a.globals.dryRun {
				return a.showPlan(ctx, wanted, planFlags{})
			}
			op, err := a.submit(ctx, wanted)
			if err != nil {
				return err
			}
			if op.began = began; quietImages {
				op.hide = isImageTask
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
