package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"tutti/internal/core"
	"tutti/internal/source/intent"
	"tutti/internal/stack"
)

// statsRow is an instance in the shape of `docker compose stats --format json`.
type statsRow struct{ CPUPerc, Container, ID, MemPerc, MemUsage, Name, NetIO, PIDs string }

func statsRowOf(s core.InstanceStats, wholeID bool) statsRow {
	row := statsRow{
		CPUPerc: fmt.Sprintf("%.2f%%", s.CPUPercent), Container: s.ID, ID: stack.ShortID(s.ID), Name: s.Name, PIDs: strconv.Itoa(s.Processes),
		MemUsage: units.BytesSize(float64(s.Memory)), MemPerc: "--", NetIO: "--",
	}
	if wholeID {
		row.ID = s.ID
	}
	if s.MemoryLimit > 0 {
		row.MemUsage += " / " + units.BytesSize(float64(s.MemoryLimit))
		row.MemPerc = fmt.Sprintf("%.2f%%", 100*float64(s.Memory)/float64(s.MemoryLimit))
	}
	if s.Network != nil {
		row.NetIO = units.HumanSizeWithPrecision(float64(s.Network.Received), 3) + " / " + units.HumanSizeWithPrecision(float64(s.Network.Sent), 3)
	}
	return row
}

// errEnough ends a stream from within.
var errEnough = errors.New("enough")

func (a *app) statsCommand() *cobra.Command {
	var (
		selection core.Selection
		once, all bool
		wholeIDs  bool
		format    string
	)
	command := &cobra.Command{
		Use:   "stats [SERVICE...]",
		Short: "Show the processor, memory and network use of instances",
		Long: `Show what each running instance uses, measured over one second; 100% is one core. A host process
counts with all that it started. On a terminal it goes on until Ctrl-C; elsewhere it prints once.`,
		Example:           "  tutti stats\n  tutti stats --no-stream api\n  tutti stats --json",
		ValidArgsFunction: a.completeServices,
		RunE: a.runOnStack(func(ctx context.Context, at intent.Place, services []string) error {
			selection.Services, once = services, once || a.json || !isTerminal(os.Stdout)
			drawn := 0
			err := a.client.Stats(ctx, at.Ref, selection, func(stats core.Stats) (err error) {
				if all {
					if stats.Instances, err = a.withUnmeasured(ctx, at.Ref, selection, stats.Instances); err != nil {
						return err
					}
				}
				if drawn, err = a.printStats(stats, format, wholeIDs, drawn); err == nil && once {
					return errEnough
				}
				return err
			})
			if errors.Is(err, errEnough) {
				return nil
			}
			return err
		}),
	}
	flags := command.Flags()
	flags.BoolVarP(&all, "all", "a", false, "list the instances that do not run too")
	flags.BoolVar(&once, "no-stream", false, "print once")
	flags.StringVar(&format, "format", "table", "table, json (Compose's shape), or a Go template")
	indexFlag(flags, &selection.Index)
	flags.BoolVar(&wholeIDs, "no-trunc", false, "show each instance's whole id")
	return a.withJSON(command)
}

// withUnmeasured adds an empty row for each instance that has none.
func (a *app) withUnmeasured(ctx context.Context, ref core.Ref, selection core.Selection, rows []core.InstanceStats) ([]core.InstanceStats, error) {
	status, err := a.client.Status(ctx, ref, selection, false)
	for _, service := range status.Services {
		for _, i := range service.Instances {
			if (selection.Index == 0 || i.Index == selection.Index) && !slices.ContainsFunc(rows, func(row core.InstanceStats) bool { return row.ID == i.ID }) {
				rows = append(rows, core.InstanceStats{Service: i.Service, Name: i.Name, ID: i.ID})
			}
		}
	}
	return rows, err
}

// printStats draws over the lines of the last table, and returns how many this one has.
func (a *app) printStats(stats core.Stats, format string, wholeIDs bool, drawn int) (int, error) {
	if a.json {
		return 0, printJSON(stats)
	}
	var rows []statsRow
	table := [][]span{cells(dim, "INSTANCE", "CPU", "MEMORY", "NETWORK IN / OUT", "PIDS")}
	for _, instance := range stats.Instances {
		row := statsRowOf(instance, wholeIDs)
		rows, table = append(rows, row), append(table, cells(plain, row.Name, row.CPUPerc, row.MemUsage, row.NetIO, row.PIDs))
	}
	if format != "table" {
		return 0, printFormatted(format, rows)
	}
	if wholeIDs {
		table[0] = append(table[0], span{dim, "ID"})
		for i, row := range rows {
			table[i+1] = append(table[i+1], span{plain, row.ID})
		}
	}
	erase := ""
	if drawn > 0 && a.console.live {
		erase = fmt.Sprintf("\x1b[%dA\x1b[J", drawn)
	}
	return len(table), a.console.print(erase + a.console.out.table(table))
}
