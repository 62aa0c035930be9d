package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"tutti/internal/core"
	"tutti/internal/source/intent"
	"tutti/internal/stack"
)

func (a *app) eventsCommand() *cobra.Command {
	var span core.EventRange
	began := time.Now()
	command := &cobra.Command{
		Use:               "events [SERVICE...]",
		Short:             "Follow what happens to instances",
		Long:              "Print an event when an instance is created, starts, passes or fails its check, dies, stops or is removed.",
		Example:           "  tutti events\n  tutti events --json --since 1h --until 0s",
		ValidArgsFunction: a.completeServices,
		RunE: a.runOnStack(func(ctx context.Context, at intent.Place, services []string) error {
			if span.Since.IsZero() && span.Until.IsZero() {
				span.Since = began
			}
			if len(services) > 0 {
				at.Ref = a.caller.WithDefined(ctx, at)
			}
			return a.client.Events(ctx, at.Ref, core.Selection{Services: services}, span, a.printEvent)
		}),
	}
	command.Flags().Var(moment(&span.Since), "since", "begin with past events, from a time such as 2026-01-02T15:04:05Z or 42m")
	command.Flags().Var(moment(&span.Until), "until", "end at a time")
	return a.withJSON(command)
}

func (a *app) printEvent(event stack.Event) error {
	if a.json {
		return printJSONLine(event)
	}
	attributes := assignments(event.Attributes)
	_, err := fmt.Printf("%s %s %s %s (%s)\n", event.Time.Local().Format("2006-01-02 15:04:05.000000"), event.Type, event.Action, event.ID, strings.Join(attributes, ", "))
	return err
}
