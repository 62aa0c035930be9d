package docker

import (
	"context"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/client"
)

// MountedPaths lists what the engine's containers mount, whoever's they are, and whether or not they run.
func (d *Driver) MountedPaths(ctx context.Context) (paths []string, _ error) {
	listed, err := d.api().containers(ctx, nil)
	for _, c := range listed {
		for _, m := range c.Mounts {
			paths = append(paths, m.Source)
		}
	}
	return paths, plain(err)
}

// RemoveUnused takes a name away, and the image with its last one. It reports false if a container needs that name.
func (d *Driver) RemoveUnused(ctx context.Context, name string) (removed bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, endurance)
	defer cancel()
	_, err := d.api().ImageRemove(ctx, name, client.ImageRemoveOptions{})
	if cerrdefs.IsConflict(err) {
		return false, nil
	}
	err = plain(ignoreAbsent(err))
	return err == nil, err
}
