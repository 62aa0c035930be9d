package core

import (
	"context"

	"tutti/internal/plan"
	"tutti/internal/target"
)

// planTeardown says what, besides instances, some removals take and leave, and then a teardown unless that is nil.
func (c *controller) planTeardown(ctx context.Context, removals []target.Removal, teardown *target.TeardownOptions) ([]plan.ResourceStep, target.Leftovers, error) {
	planned, err := target.PlanTeardown(ctx, c.target, removals, teardown)
	return planned.Steps, planned.Left, err
}

// tearDown removes what the stack has besides instances, and describes the data that it leaves.
func (c *controller) tearDown(ctx context.Context, options target.TeardownOptions) (target.Leftovers, error) {
	return target.TearDown(ctx, c.target, options)
}
