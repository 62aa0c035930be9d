package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"tutti/internal/core"
	"tutti/internal/source/intent"
	"tutti/internal/stack"
)

func (a *app) eventsCommand() *cobra.Command {
	var since, until string
	command := &cobra.Command{
		Use:               "events [SERVICE...]",
		Short:             "Follow what happens to instances",
		Long:              "Print an event when an instance is created, starts, passes or fails its check, dies, stops or is removed.",
		Example:           "  tutti events\n  tutti events --json --since 1h --until 0s",
		ValidArgsFunction: a.completeServices,
		RunE: a.run(func(ctx context.Context, services []string) error {
			var span core.EventRange
			if until == "" {
				span.Since = time.Now()
			}
			if err := cmp.Or(parseMoment("since", since, &span.Since), parseMoment("until", until, &span.Until)); err != nil {
				return err
			}
			return a.onStack(ctx, func(at intent.Place) error {
				return a.client.Events(ctx, at.Ref, core.Selection{Services: services}, span, a.printEvent)
			})
		}),
	}
	command.Flags().StringVar(&since, "since", "", "begin with past events, from a time such as 2026-01-02T15:04:05Z or 42m")
	command.Flags().StringVar(&until, "until", "", "end at a time")
	return a.withJSON(command)
}

func (a *app) printEvent(event stack.Event) error {
	if a.json {
		return printJSONLine(event)
	}
	var attributes []string
	for _, key := range slices.Sorted(maps.Keys(event.Attributes)) {
		attributes = append(attributes, key+"="+event.Attributes[key])
	}
	_, err := fmt.Printf("%s %s %s %s (%s)\n", event.Time.Local().Format("2006-01-02 15:04:05.000000"), event.Type, event.Action, event.ID, strings.Join(attributes, ", "))
	return err
}
