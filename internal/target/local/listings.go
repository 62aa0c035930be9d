package local

import (
	"context"
	"maps"
	"slices"

	"tutti/internal/stack"
	"tutti/internal/target"
)

var _ interface {
	target.ImageDescriber
	target.ProcessLister
	target.VolumeLister
} = (*Target)(nil)

// Processes implements target.ProcessLister.
func (t *Target) Processes(ctx context.Context, instances []stack.Instance) map[string]target.ProcessTable {
	all := map[string]target.ProcessTable{}
	for _, kind := range []stack.Kind{stack.Process, stack.Container} {
		own := slices.DeleteFunc(slices.Clone(instances), func(i stack.Instance) bool { return i.Kind != kind })
		if lister, ok := t.driver(kind).(target.ProcessLister); ok && len(own) > 0 {
			maps.Copy(all, lister.Processes(ctx, own))
		}
	}
	return all
}

// DescribeImage implements target.ImageDescriber.
func (t *Target) DescribeImage(ctx context.Context, id string) (target.ImageFacts, error) {
	return t.docker().DescribeImage(ctx, id)
}

// Volumes implements target.VolumeLister.
func (t *Target) Volumes(ctx context.Context) ([]target.Volume, error) {
	if t.docker() == nil {
		return nil, nil
	}
	users := map[string][]string{}
	for _, instance := range t.view.All() {
		for _, mount := range instance.Mounts {
			if mount.Volume && !slices.Contains(users[mount.Source], instance.Service) {
				users[mount.Source] = append(users[mount.Source], instance.Service)
			}
		}
	}
	volumes, err := t.docker().Volumes(ctx)
	for i := range volumes {
		volumes[i].Services = users[volumes[i].Name]
	}
	return volumes, err
}
