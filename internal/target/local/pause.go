package local

import (
	"context"

	"tutti/internal/parallel"
	"tutti/internal/stack"
	"tutti/internal/target/local/driver"
)

// setPaused pauses those of some instances that run, or lets those that are paused go on.
func (t *Target) setPaused(ctx context.Context, paused bool, instances ...stack.Instance) error {
	return parallel.Each(instances, func(instance stack.Instance) error {
		// The step may have been planned long ago.
		if instance, _ = t.view.Get(instance.ID); paused && instance.Phase != stack.PhaseRunning || !paused && instance.Phase != stack.PhasePaused {
			return nil
		}
		pauser, ok := t.driver(instance.Kind).(driver.Pauser)
		if !ok {
			return stack.Invalidf("%s cannot be paused on this target", instance.Name)
		}
		return pauser.SetPaused(ctx, instance.ID, paused)
	})
}
