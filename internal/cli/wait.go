package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"tutti/internal/core"
	"tutti/internal/plan"
	"tutti/internal/source/intent"
)

func (a *app) waitCommand() *cobra.Command {
	var down bool
	command := &cobra.Command{
		Use:   "wait SERVICE...",
		Short: "Wait until services have ended",
		Long: `Wait until the present run of each of the services' instances has ended, and exit with the code of the last.
A service that has already ended answers at once.`,
		Example: "  tutti wait migrate\n  tutti wait --down-project tests",
		Args:    cobra.MinimumNArgs(1), ValidArgsFunction: a.completeServices,
		RunE: a.run(func(ctx context.Context, services []string) error {
			a.readOnly = !down
			return a.onStack(ctx, func(at intent.Place) error {
				last, err := a.awaitExits(ctx, at, services)
				if err == nil && down {
					a.json = false // the exits are the result
					err = a.change(ctx, at, core.Request{Kind: core.Down, Plan: plan.Options{RemoveOrphans: true}}, a.justPerform)
				}
				return cmp.Or[error](err, exitCode(last))
			})
		}),
	}
	command.Flags().BoolVar(&down, "down-project", false, "then take the whole stack down, keeping its data")
	return a.withJSON(command)
}

// awaitExits prints each exit as it comes, and returns the code of the last.
func (a *app) awaitExits(ctx context.Context, at intent.Place, services []string) (last int, err error) {
	err = a.client.Wait(ctx, at.Ref, services, func(exit core.Exit) error {
		if last = exit.Code; a.json {
			return printJSONLine(exit)
		}
		return a.console.print(fmt.Sprintf("%s %q exited with status code %d\n", exit.Kind, exit.ID, exit.Code))
	})
	return last, err
}
