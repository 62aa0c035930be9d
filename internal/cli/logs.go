package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"tutti/internal/core"
	"tutti/internal/source/intent"
	"tutti/internal/stack"
)

func (a *app) logsCommand() *cobra.Command {
	var (
		query  core.LogQuery
		format logFormat
	)
	command := &cobra.Command{
		Use:               "logs [SERVICE...]",
		Short:             "Show the output of services",
		Long:              "Show the output of services, merged by time. The bytes are passed on as they were written.\nServices with `attach: false` are shown only if they are named.",
		Example:           "  tutti logs -f\n  tutti logs --tail 50 api\n  tutti logs --since 10m --index 2 worker",
		ValidArgsFunction: a.completeServices,
		RunE: a.runOnStack(func(ctx context.Context, at intent.Place, services []string) error {
			query.Services, query.UntilQuiet, query.AttachedOnly = services, true, len(services) == 0 && at.File != nil
			status, err := a.client.Status(ctx, at.Ref, query.Selection, false)
			if err != nil {
				return err
			}
			printer := a.newLogPrinter(format)
			defer printer.close()
			printer.project = status.Stack
			for _, service := range status.Services {
				for _, instance := range service.Instances {
					printer.label(service.Name, instance.Name)
				}
			}
			at.Ref.Watched = true // it has just been listed
			if err := a.client.Logs(ctx, at.Ref, query, printer.print); err != nil || query.Follow {
				return err
			}
			if i := slices.IndexFunc(status.Services, func(s core.ServiceStatus) bool { return s.State == stack.Unknown }); i >= 0 {
				return errors.New(status.Services[i].Reason)
			}
			return nil
		}),
	}
	flags := command.Flags()
	flags.BoolVarP(&query.Follow, "follow", "f", false, "go on with new lines, through restarts and updates, until nothing runs")
	tailFlag(flags, &query.Tail, "show only each instance's last lines")
	flags.Var(moment(&query.Since), "since", "show lines from a time, such as 2026-01-02T15:04:05Z or 42m")
	flags.Var(moment(&query.Until), "until", "show lines up to a time")
	indexFlag(flags, &query.Index)
	format.register(flags, &a.globals, "t")
	return a.withJSON(command)
}
