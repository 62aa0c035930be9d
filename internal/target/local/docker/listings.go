package docker

import (
	"context"
	"sync"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/containerd/platforms"
	"github.com/moby/moby/client"

	"tutti/internal/parallel"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// Processes implements target.ProcessLister.
func (d *Driver) Processes(ctx context.Context, instances []stack.Instance) map[string]target.ProcessTable {
	var mu sync.Mutex
	tables := map[string]target.ProcessTable{}
	_ = parallel.Each(instances, func(instance stack.Instance) error { // each table has its own problem
		top, err := d.api().ContainerTop(ctx, instance.ID, client.ContainerTopOptions{})
		table := target.ProcessTable{Titles: top.Titles, Rows: top.Processes}
		if ignoreAbsent(err) != nil && !cerrdefs.IsConflict(err) { // either means that it has just ended
			table.Problem = plain(err).Error()
		}
		mu.Lock()
		defer mu.Unlock()
		tables[instance.ID] = table
		return nil
	})
	return tables
}

// DescribeImage implements target.ImageDescriber.
func (d *Driver) DescribeImage(ctx context.Context, id string) (target.ImageFacts, error) {
	image, err := d.api().ImageInspect(ctx, id)
	if err != nil {
		return target.ImageFacts{}, plain(ignoreAbsent(err))
	}
	return target.ImageFacts{
		Platform: platforms.Format(platforms.Platform{OS: image.Os, Architecture: image.Architecture, Variant: image.Variant}),
		Size:     image.Size, Created: parseTime(image.Created), Tagged: image.Metadata.LastTagTime,
	}, nil
}

// Volumes lists those that carry the project's label.
func (d *Driver) Volumes(ctx context.Context) (volumes []target.Volume, _ error) {
	listed, err := d.api().VolumeList(ctx, client.VolumeListOptions{Filters: d.ownFilter()})
	for _, v := range listed.Items {
		volumes = append(volumes, target.Volume{Name: v.Name, Driver: v.Driver, Scope: v.Scope, Mountpoint: v.Mountpoint, Labels: v.Labels})
	}
	return volumes, d.unreachable(ctx, err)
}
