package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/distribution/reference"
	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"tutti/internal/core"
	"tutti/internal/source/intent"
	"tutti/internal/stack"
)

// imageRow is an instance's image in the shape of `docker compose images --format json`.
type imageRow struct {
	ID, ContainerName, Repository, Tag, Platform string
	Size                                         int64
	Created, LastTagTime                         time.Time `json:",omitzero"`
}

func imageRowOf(image core.InstanceImage) imageRow {
	row := imageRow{
		ID:            image.ImageID[strings.LastIndexByte(image.ImageID, '@')+1:], // a cluster puts the repository before it
		ContainerName: image.Name, Platform: cmp.Or(image.Platform, "unknown"), Size: image.Size, Created: image.Created, LastTagTime: image.Tagged,
	}
	parsed, _ := reference.ParseAnyReference(image.Image) // an id, or what does not parse, has no name
	if named, ok := parsed.(reference.Named); ok {
		row.Repository = reference.FamiliarName(named)
		if tagged, ok := reference.TagNameOnly(named).(reference.Tagged); ok {
			row.Tag = tagged.Tag()
		}
	}
	return row
}

func (r imageRow) hex() string { return r.ID[strings.IndexByte(r.ID, ':')+1:] }

func (a *app) imagesCommand() *cobra.Command {
	var quiet bool
	var format string
	command := &cobra.Command{
		Use:               "images [SERVICE...]",
		Short:             "List the images that instances were made from",
		Long:              "List the image of each container or pod, running or not. A host process has none.",
		Example:           "  tutti images\n  tutti images -q api",
		ValidArgsFunction: a.completeServices,
		RunE: a.runOnStack(func(ctx context.Context, at intent.Place, services []string) error {
			images, err := a.client.Images(ctx, at.Ref, core.Selection{Services: services})
			rows := make([]imageRow, len(images))
			var ids []string
			for i, image := range images {
				if rows[i] = imageRowOf(image); rows[i].ID != "" && !slices.Contains(ids, rows[i].hex()) {
					ids = append(ids, rows[i].hex())
				}
			}
			switch {
			case err != nil:
				return err
			case a.json:
				return printJSON(images)
			case quiet:
				printLines(ids)
				return nil
			case format == "json":
				return printJSONLine(rows)
			}
			return a.console.print(imageTable(rows))
		}),
	}
	command.Flags().BoolVarP(&quiet, "quiet", "q", false, "print only the images' ids")
	command.Flags().Var(choice(&format, "table", "pretty", "json"), "format", "table, or json (Compose's shape)")
	return a.withJSON(command)
}

func imageTable(rows []imageRow) string {
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 20, 1, 3, ' ', 0) // Compose's widths, by which scripts cut its columns
	fmt.Fprintln(table, "CONTAINER\tREPOSITORY\tTAG\tPLATFORM\tIMAGE ID\tSIZE\tCREATED")
	for _, row := range rows {
		size, created := "N/A", "N/A"
		if row.Size > 0 {
			size = units.HumanSizeWithPrecision(float64(row.Size), 3)
		}
		if !row.Created.IsZero() {
			created = units.HumanDuration(time.Since(row.Created)) + " ago"
		}
		fmt.Fprintln(table, strings.Join([]string{
			row.ContainerName, cmp.Or(row.Repository, "<none>"), cmp.Or(row.Tag, "<none>"), row.Platform, cmp.Or(stack.ShortID(row.hex()), "N/A"), size, created,
		}, "\t"))
	}
	_ = table.Flush() // a builder takes every write
	return out.String()
}
