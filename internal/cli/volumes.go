package cli

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"tutti/internal/core"
	"tutti/internal/source/intent"
	"tutti/internal/target"
)

// volumeRow is a volume in the shape of `docker compose volumes --format json`.
type volumeRow struct {
	Availability, Driver, Group, Labels, Links, Mountpoint, Name, Scope, Size, Status string

	labels map[string]string
}

// Label is for templates.
func (r volumeRow) Label(name string) string { return r.labels[name] }

func volumeRowOf(v target.Volume) volumeRow {
	const unknown = "N/A"
	return volumeRow{
		Name: v.Name, Driver: cmp.Or(v.Driver, unknown), Scope: v.Scope, Mountpoint: v.Mountpoint, Labels: strings.Join(assignments(v.Labels), ","), labels: v.Labels,
		Size: cmp.Or(v.Size, unknown), Status: cmp.Or(v.Status, unknown), Availability: unknown, Group: unknown, Links: unknown,
	}
}

func (a *app) volumesCommand() *cobra.Command {
	var quiet bool
	var format string
	command := &cobra.Command{
		Use:               "volumes [SERVICE...]",
		Short:             "List the stack's volumes",
		Long:              "List the stack's named volumes, or those that some services mount. On a cluster these are its claims.",
		Example:           "  tutti volumes\n  tutti volumes -q db\n  tutti volumes --format '{{.Name}} {{.Mountpoint}}'",
		ValidArgsFunction: a.completeServices,
		RunE: a.runOnStack(func(ctx context.Context, at intent.Place, services []string) error {
			volumes, err := a.client.Volumes(ctx, at.Ref, core.Selection{Services: services})
			rows, table := make([]volumeRow, len(volumes)), [][]span{cells(plain, "DRIVER ", "VOLUME NAME")} // Docker's narrowest column
			for i, volume := range volumes {
				rows[i] = volumeRowOf(volume)
				table = append(table, cells(plain, rows[i].Driver, rows[i].Name))
			}
			switch {
			case err != nil:
				return err
			case a.json:
				return printJSON(volumes)
			case quiet:
				return printFormatted("{{.Name}}", rows)
			case format == "raw":
				return printFormatted(`name: {{.Name}}\ndriver: {{.Driver}}\n`, rows)
			case format != "table":
				return printFormatted(format, rows)
			}
			return a.console.print(a.console.out.table(table))
		}),
	}
	command.Flags().BoolVarP(&quiet, "quiet", "q", false, "print only names")
	command.Flags().StringVar(&format, "format", "table", "table, json (Compose's shape), or a Go template")
	return a.withJSON(command)
}
