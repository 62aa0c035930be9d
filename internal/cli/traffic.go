package cli

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"tutti/internal/core"
	"tutti/internal/source/composefile"
	"tutti/internal/source/intent"
	"tutti/internal/stack"
	"tutti/internal/text"
)

func (a *app) trafficCommand() *cobra.Command {
	var query stack.TrafficQuery
	command := &cobra.Command{
		Use:   "traffic SERVICE",
		Short: "Show the HTTP exchanges through a service's endpoints",
		Long: "Show the recent HTTP exchanges through a service's endpoints, and the streams that are open.\n" +
			"Credentials are masked, and nothing is written to disk.",
		Example: "  tutti traffic api\n  tutti traffic -f api\n  tutti traffic -n 1 --headers --bodies api",
		Args:    cobra.ExactArgs(1), ValidArgsFunction: a.completeFirstService,
		RunE: a.runOnStack(func(ctx context.Context, at intent.Place, args []string) error {
			query.Service = args[0]
			return a.showTraffic(ctx, at, query)
		}),
	}
	flags := command.Flags()
	flags.BoolVarP(&query.Follow, "follow", "f", false, "go on with new exchanges until interrupted")
	tailFlag(flags, &query.Tail, "show only the last exchanges")
	flags.BoolVar(&query.Headers, "headers", false, "show the headers of requests and answers")
	flags.BoolVar(&query.Bodies, "bodies", false, "show the first 16 KiB of their bodies")
	return a.withJSON(command)
}

// trafficReport is the document of `traffic --json`.
type trafficReport struct {
	Stack     string           `json:"stack"`
	Service   string           `json:"service"`
	Exchanges []stack.Exchange `json:"exchanges"`
}

func (a *app) showTraffic(ctx context.Context, at intent.Place, query stack.TrafficQuery) error {
	report := trafficReport{Stack: at.Ref.Name, Service: query.Service, Exchanges: []stack.Exchange{}}
	printer := &trafficPrinter{console: a.console, json: a.json}
	var outlook *core.Traffic
	err := a.client.Traffic(ctx, at.Ref, query, func(part core.Traffic) error {
		if outlook == nil {
			outlook = &part
			return a.introduceTraffic(ctx, at, query, part)
		}
		if part.Missed > 0 {
			a.console.warn(fmt.Sprintf("missed %s, which came faster than this could show them", text.Count(int(part.Missed), "exchange")))
		}
		if query.Follow {
			return printer.print(part.Exchanges)
		}
		report.Exchanges = append(report.Exchanges, part.Exchanges...)
		return nil
	})
	if err != nil {
		return err
	}
	// They come in the order of their ends. Open ones stay last, where they are not lost among the past.
	ended := len(report.Exchanges)
	for ended > 0 && report.Exchanges[ended-1].Open {
		ended--
	}
	slices.SortStableFunc(report.Exchanges[:ended], func(a, b stack.Exchange) int { return a.Time.Compare(b.Time) })
	if a.json {
		return printJSON(report)
	}
	if len(report.Exchanges) == 0 && query.Tail == nil && !outlook.Unstarted {
		a.console.sayf("%s has had no recent HTTP exchanges; `tutti traffic -f %[1]s` waits for them", query.Service)
	}
	return printer.print(report.Exchanges)
}

// introduceTraffic says what will not be seen. Of a service that has not been started, only the file can tell.
func (a *app) introduceTraffic(ctx context.Context, at intent.Place, query stack.TrafficQuery, outlook core.Traffic) error {
	if outlook.Unstarted && at.File != nil {
		p, err := a.caller.LoadLocal(ctx, composefile.Selection{Services: []string{query.Service}, NoDeps: true})
		if err == nil {
			outlook.Notes, err = p.Stack.Services[query.Service].UnrecordedTraffic()
		}
		if err != nil {
			return err
		}
	}
	for _, note := range outlook.Notes {
		a.console.warn(note)
	}
	switch {
	case outlook.Unstarted && query.Follow:
		a.console.sayf("%s has not been started; waiting for it", query.Service)
	case outlook.Unstarted:
		a.console.sayf("%s has not been started; `tutti up` does that", query.Service)
	case query.Follow && !a.json && isTerminal(os.Stderr):
		a.console.sayf("%s", a.console.err.paint(dim, "following the traffic of "+query.Service+"; Ctrl-C ends this"))
	}
	return nil
}
