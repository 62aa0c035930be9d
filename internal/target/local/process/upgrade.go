package process

import "context"

// OutdatedSupervisor reports whether the stack's supervisor speaks another protocol than this binary's.
func (d *Driver) OutdatedSupervisor(ctx context.Context) (bool, error) {
	return d.supervisor.Outdated(ctx)
}

// ReplaceSupervisor puts one of this binary in its place, which finds the instances in their records. The caller has
// stopped them.
func (d *Driver) ReplaceSupervisor(ctx context.Context) error {
	d.mu.Lock()
	d.unwatch() // or it would report a loss
	d.mu.Unlock()
	if err := d.supervisor.Kill(ctx); err != nil {
		return err
	}
	return d.Refresh(ctx)
}
