package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"tutti/internal/core"
	"tutti/internal/source/intent"
	"tutti/internal/text"
)

func (a *app) topCommand() *cobra.Command {
	return a.withJSON(&cobra.Command{
		Use:               "top [SERVICE...]",
		Short:             "List the processes of running instances",
		Long:              "List the processes in each container or pod, and all that each host process has started.",
		Example:           "  tutti top\n  tutti top api worker",
		ValidArgsFunction: a.completeServices,
		RunE: a.runOnStack(func(ctx context.Context, at intent.Place, services []string) error {
			instances, err := a.client.Processes(ctx, at.Ref, core.Selection{Services: services})
			if err != nil {
				return err
			}
			if a.json {
				err = printJSON(instances)
			} else {
				err = a.console.print(processTable(instances))
			}
			for _, instance := range instances {
				if instance.Problem != "" {
					a.console.errorf("%s: %s", instance.Name, text.Escape(instance.Problem))
					err = cmp.Or[error](err, exitCode(exitFailed))
				}
			}
			return err
		}),
	})
}

// processTable has the columns of all the runtimes together. The command comes last, since it has spaces in it.
func processTable(instances []core.InstanceProcesses) string {
	var titles, commands []string
	for _, instance := range instances {
		for _, title := range instance.Titles {
			switch {
			case len(instance.Rows) == 0, slices.Contains(titles, title), slices.Contains(commands, title):
			case title == "CMD" || title == "COMMAND":
				commands = append(commands, title)
			default:
				titles = append(titles, title)
			}
		}
	}
	if titles = append(titles, commands...); len(titles) == 0 {
		return ""
	}
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 4, 1, 2, ' ', 0)
	fmt.Fprintln(table, "SERVICE\t#\t"+strings.Join(titles, "\t"))
	for _, instance := range instances {
		for _, process := range instance.Rows {
			row := slices.Repeat([]string{"-"}, 2+len(titles))
			if row[0] = instance.Service; instance.Index > 0 {
				row[1] = strconv.Itoa(instance.Index)
			}
			for i, title := range instance.Titles[:min(len(instance.Titles), len(process))] {
				row[2+slices.Index(titles, title)] = text.Escape(strings.ReplaceAll(process[i], "\t", " "))
			}
			fmt.Fprintln(table, strings.Join(row, "\t"))
		}
	}
	_ = table.Flush() // a builder takes every write
	return out.String()
}
