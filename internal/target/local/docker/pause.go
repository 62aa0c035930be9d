package docker

import (
	"context"

	"github.com/moby/moby/client"

	"tutti/internal/stack"
	"tutti/internal/target/local/driver"
)

var _ driver.Pauser = (*Driver)(nil)

// SetPaused implements driver.Pauser.
func (d *Driver) SetPaused(ctx context.Context, id string, paused bool) error {
	from := stack.PhasePaused
	if paused {
		from = stack.PhaseRunning
	}
	err := d.change(ctx, func(ctx context.Context) error {
		return d.acting(ctx, id, func() (err error) {
			if paused {
				_, err = d.api().ContainerPause(ctx, id, client.ContainerPauseOptions{})
			} else {
				_, err = d.api().ContainerUnpause(ctx, id, client.ContainerUnpauseOptions{})
			}
			return err
		})
	})
	// Engines differ in how they refuse a container that is in another phase, so the look afterwards decides.
	if now, _ := d.known(id); now.Phase != from {
		return nil
	}
	return err
}
