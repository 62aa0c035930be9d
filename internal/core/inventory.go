package core

import (
	"context"

	"tutti/internal/plan"
	"tutti/internal/target"
)

// planTeardown says what, besides instances, some removals take and leave, and then a teardown unless that is nil.
func (c *controller) planTeardown(ctx context.Context, removals []target.Removal, teardown *target.TeardownOptions) ([]plan.ResourceStep, target.Leftovers, error) {
	return c.target.PlanRemoval(ctx, removals, teardown)
}

// tearDown removes what the stack has besides instances, and describes the data that it leaves.
func (c *controller) tearDown(ctx context.Context, options target.TeardownOptions) (target.Leftovers, error) {
	return c.target.Teardown(ctx, options)
}
