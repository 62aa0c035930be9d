package local

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"

	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/local/docker"
)

// Teardown implements target.Target.
func (t *Target) Teardown(ctx context.Context, options target.TeardownOptions) (target.Leftovers, error) {
	if len(options.Spared) == 0 {
		if err := t.closeShared(ctx); err != nil {
			return target.Leftovers{}, err
		}
	}
	if t.docker() == nil {
		return target.Leftovers{}, nil
	}
	notices, err := t.releaseAllVolumes(ctx, options)
	if err != nil {
		return target.Leftovers{}, err
	}
	left, err := t.docker().Teardown(ctx, options)
	left.Notices, left.Volumes = append(notices, left.Notices...), append(left.Volumes, t.lastingVolumes(options.Drop)...)
	return left, err
}

// closeShared ends the gateway's routes and the relays.
func (t *Target) closeShared(ctx context.Context) error {
	if err := t.routes.closeAll(ctx); err != nil || t.docker() == nil {
		return err
	}
	return errors.Join(t.docker().RemoveRelays(ctx, docker.AnyRelay, ""), os.RemoveAll(t.programDir()))
}

// PlanRemoval implements target.Target.
func (t *Target) PlanRemoval(ctx context.Context, removals []target.Removal, teardown *target.TeardownOptions) ([]plan.ResourceStep, target.Leftovers, error) {
	if t.docker() == nil {
		return nil, target.Leftovers{}, nil
	}
	steps := t.planUnmounted(removals, teardown)
	if teardown == nil {
		return steps, target.Leftovers{}, nil
	}
	rest, left, err := t.docker().PlanTeardown(ctx, *teardown)
	left.Volumes = append(left.Volumes, t.lastingVolumes(teardown.Drop)...)
	return append(rest, steps...), left, err
}

// planUnmounted covers the anonymous volumes that are only remembered, since no instance mounts them now.
func (t *Target) planUnmounted(removals []target.Removal, teardown *target.TeardownOptions) (steps []plan.ResourceStep) {
	t.mu.Lock()
	remembered := maps.Clone(t.volumes)
	t.mu.Unlock()
	drops, mounted := map[string]target.Drop{}, map[string]bool{}
	if teardown != nil {
		for key := range remembered {
			if !slices.Contains(teardown.Spared, serviceOfKey(key)) {
				drops[key] = teardown.Drop
			}
		}
	}
	for _, removal := range removals {
		for _, instance := range removal.Instances {
			if !instance.OneOff {
				drops[volumesKey(instance.Service, instance.Index)] = removal.Drop
			}
			for _, mount := range instance.Mounts {
				mounted[mount.Source] = true
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(drops)) {
		for _, path := range slices.Sorted(maps.Keys(remembered[key])) {
			mount := remembered[key][path]
			step := plan.ResourceStep{Kind: plan.Volume, Name: stack.ShortID(mount.Source), Action: plan.Keep, Reason: "it was at " + path + " in an earlier instance, and "}
			if data := target.AnonymousVolume(mount.Source, serviceOfKey(key)); drops[key].Takes(data) {
				step.Action, step.Reason, step.Deletes = plan.Remove, step.Reason+"is deleted", &data.Deletion
			} else if mount.Lasting {
				step.Reason += "is kept for the next"
			} else {
				step.Reason += plan.LeftBehind
			}
			if !mounted[mount.Source] {
				steps = append(steps, step)
			}
		}
	}
	return steps
}
