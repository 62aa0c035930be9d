package process

import (
	"context"
	"errors"

	"tutti/internal/host/supervisor"
	"tutti/internal/target/local/driver"
)

var _ driver.Pauser = (*Driver)(nil)

// SetPaused implements driver.Pauser.
func (d *Driver) SetPaused(ctx context.Context, id string, paused bool) error {
	err := d.change(ctx, func(ctx context.Context) (supervisor.Record, error) { return d.supervisor.SetPaused(ctx, id, paused) })
	if !supervisor.IsNotFound(err) {
		return err
	}
	if _, err := d.supervisor.Env(ctx, id); supervisor.IsNotFound(err) { // it is the instance that is missing, and not the call
		return nil
	}
	return errors.New("its supervisor is from an earlier release, which cannot pause; `tutti down` and then `tutti up` replace that")
}
