package local

import (
	"context"
	"errors"
	"maps"
	"slices"

	"tutti/internal/host/home"
	"tutti/internal/plan"
	"tutti/internal/target"
	"tutti/internal/target/local/docker"
)

// Inventory implements target.Target.
func (t *Target) Inventory(ctx context.Context, query target.InventoryQuery) (inventory plan.Inventory, err error) {
	if engine := t.docker(); engine != nil {
		if query.All {
			inventory, err = engine.Inventory(ctx, query)
		}
		inventory.Anonymous = t.rememberedVolumes()
	}
	inventory.Routes, inventory.Notes = true, true
	return inventory, err
}

// removeItem carries out a step of a teardown.
func (t *Target) removeItem(ctx context.Context, step plan.ResourceStep, warn target.Progress) error {
	switch step.Kind {
	case plan.Routes:
		return t.closeShared(ctx)
	case plan.Notes:
		return t.forgetAddresses()
	case plan.OneOff:
		if instance, present := t.view.Get(step.ID); present {
			return t.driver(instance.Kind).Remove(ctx, instance.ID, false)
		}
		return nil
	case plan.Volume:
		return t.removeVolume(ctx, step)
	case plan.Remembered:
		return t.releaseVolume(ctx, step.User, step.Name, step.Key, step.Action == plan.Remove, warn)
	}
	return t.docker().RemoveItem(ctx, step)
}

// closeShared ends the gateway's routes and the relays.
func (t *Target) closeShared(ctx context.Context) error {
	if err := t.routes.closeAll(ctx); err != nil || t.docker() == nil {
		return err
	}
	if err := t.docker().RemoveRelays(ctx, docker.AnyRelay, ""); err != nil {
		return err
	}
	return home.RemoveWhole(t.programDir())
}

// forgetAddresses frees the stack's ports for others, and drops the notes on its containers' addresses.
func (t *Target) forgetAddresses() error {
	t.routes.forget()
	var errs []error
	for _, prefix := range []string{placementPrefix, leasesPrefix, reloadPrefix} {
		stored, err := t.notes.Load(prefix)
		errs = append(errs, err)
		for _, key := range slices.Sorted(maps.Keys(stored)) {
			errs = append(errs, t.notes.Delete(prefix+key))
		}
	}
	return errors.Join(errs...)
}
