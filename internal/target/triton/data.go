package triton

import (
	"context"

	"golang.org/x/sync/errgroup"

	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target/triton/cloudapi"
	"tutti/internal/text"
)

// wholeDisk stands for the volumes of a machine that nothing tells of.
var wholeDisk = []string{"/"}

// EphemeralVolumes implements target.EphemeralStorage.
func (t *Target) EphemeralVolumes(ctx context.Context, instances []stack.Instance) map[string][]string {
	found := make([][]string, len(instances))
	group, ctx := errgroup.WithContext(ctx) // one failure stands for the rest
	group.SetLimit(sideBySide)
	for n, instance := range instances {
		group.Go(func() (err error) {
			if found[n], err = t.machines.dataOf(ctx, instance); err != nil {
				found[n] = wholeDisk
			}
			return err
		})
	}
	_ = group.Wait() // with the Docker endpoint away, as with none, a machine may hold anything
	paths := map[string][]string{}
	for n, instance := range instances {
		paths[instance.ID] = found[n]
	}
	return paths
}

// dataOf returns the paths of a machine's own volumes. tutti writes them into the tags of those that it makes; of
// any other only the Docker endpoint tells them.
func (d *machines) dataOf(ctx context.Context, instance stack.Instance) (_ []string, err error) {
	s, engine := d.sight(instance.ID), d.reach().engine
	told, known := d.volumes.Load(instance.ID)
	switch {
	case instance.Phase == stack.PhaseCreated, instance.Unknown != "": // it has never run, or is left alone
		return nil, nil
	case s.tags.Digest != "" || s.State == cloudapi.Failed:
		return s.tags.Enclosed, nil
	case engine == nil:
		return wholeDisk, nil
	case known:
		return told.([]string), nil
	case s.inspection == nil:
		s.inspection, err = engine.Inspect(ctx, cloudapi.ContainerID(instance.ID))
	}
	if s.inspection == nil || s.inspection.Phase == stack.PhaseCreated {
		return nil, err
	}
	d.volumes.Store(instance.ID, s.inspection.DataVolumes)
	return s.inspection.DataVolumes, nil
}

// guardData refuses to replace a machine whose volumes cannot follow.
func (t *Target) guardData(ctx context.Context, step plan.Step) error {
	if step.RenewVolumes {
		return nil
	}
	for _, slot := range step.Slots {
		for _, id := range slot.Retire {
			old, exists := t.view.Get(id)
			if !exists {
				continue
			}
			if paths, err := t.machines.dataOf(ctx, old); err != nil {
				return err
			} else if len(paths) > 0 {
				return &stack.Failure{
					Reason: "replacing " + old.Name + " would lose the data in " + text.List(paths) + ", which on Triton is part of the machine",
					Next:   "save it with `tutti cp`; then pass --renew-anon-volumes to `tutti up`, or remove the machine with `tutti rm -sfv " + step.Service + "`",
				}
			}
		}
	}
	return nil
}
