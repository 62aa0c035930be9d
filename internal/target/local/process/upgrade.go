package process

import (
	"context"
	"errors"
	"maps"
	"slices"

	"tutti/internal/stack"
)

// OutdatedSupervisor reports whether the stack's supervisor speaks a protocol that will not do for the wanted services.
func (d *Driver) OutdatedSupervisor(ctx context.Context, wanted *stack.Stack) (bool, error) {
	return d.supervisor.Outdated(ctx, slices.ContainsFunc(slices.Collect(maps.Values(wanted.Services)), needsTerminal))
}

func needsTerminal(service *stack.Service) bool {
	return service.Kind() == stack.Process && (service.Compose.Tty || service.Compose.StdinOpen)
}

// checkSupervisor refuses a service whose terminal or input the supervisor would leave out without a word.
func (d *Driver) checkSupervisor(ctx context.Context, service *stack.Service) error {
	if !needsTerminal(service) {
		return nil
	}
	if outdated, err := d.supervisor.Outdated(ctx, true); err != nil || !outdated {
		return err
	}
	return errors.New("`tty` and `stdin_open` need a new supervisor, since another version of tutti started this one; " +
		"`tutti up` for the whole stack replaces it, if no job or one-off is running")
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
