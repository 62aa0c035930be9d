package triton

import (
	"context"
	"slices"

	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/local/docker"
)

// Teardown implements target.Target.
func (t *Target) Teardown(ctx context.Context, options target.TeardownOptions) (target.Leftovers, error) {
	return t.leave(options, func(engine *docker.Driver) (target.Leftovers, error) { return engine.Teardown(ctx, options) })
}

// PlanRemoval implements target.Target.
func (t *Target) PlanRemoval(ctx context.Context, removals []target.Removal, teardown *target.TeardownOptions) (steps []plan.ResourceStep, left target.Leftovers, err error) {
	if teardown != nil {
		left, err = t.leave(*teardown, func(engine *docker.Driver) (left target.Leftovers, err error) {
			steps, left, err = engine.PlanTeardown(ctx, *teardown)
			return left, err
		})
	}
	if slices.ContainsFunc(removals, func(r target.Removal) bool { return len(r.Instances) > 0 }) {
		left.Notices = append(left.Notices, stack.Notice{Message: "on Triton a machine is deleted with its disk, and so with every volume that has no name"})
	}
	return steps, left, err
}

// leave asks the Docker endpoint only if there is something to ask, and does without it if nothing has to go.
func (t *Target) leave(options target.TeardownOptions, ask func(*docker.Driver) (target.Leftovers, error)) (left target.Leftovers, err error) {
	var volumes []string
	for _, service := range options.Last {
		for _, volume := range service.Volumes {
			if !volume.External {
				volumes = append(volumes, volume.Name)
			}
		}
	}
	removes := options.Drop != nil || len(options.Images) > 0
	if len(volumes) == 0 && !removes {
		return left, nil
	}
	a := t.machines.reach()
	if err = a.noEngine; err == nil {
		left, err = ask(a.engine)
	}
	// A data centre need not have shared volumes at all.
	if err == nil || removes && len(volumes)+len(options.Images) > 0 {
		return left, err
	}
	if slices.Sort(volumes); removes {
		left.Notices = append(left.Notices, stack.Notice{Message: "any shared volumes of the stack stay: " + err.Error()})
	}
	left.Volumes = slices.Compact(volumes)
	return left, nil
}
