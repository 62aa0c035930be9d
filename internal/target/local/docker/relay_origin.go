package docker

import (
	"context"

	"github.com/moby/moby/client"
)

// BridgeProgramDir returns the folder on this machine that the bridge of a name runs its program from, or "".
func (d *Driver) BridgeProgramDir(ctx context.Context, name string) (string, error) {
	bridges, err := d.relays(ctx, Bridge, name)
	for _, bridge := range bridges {
		found, err := d.api().ContainerInspect(ctx, bridge.ID, client.ContainerInspectOptions{})
		if err != nil {
			return "", plain(ignoreAbsent(err))
		}
		for _, mount := range found.Container.Mounts {
			if mount.Destination == RelayProgramDir {
				return mount.Source, nil
			}
		}
	}
	return "", err
}
