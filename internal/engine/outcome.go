package engine

import (
	"cmp"
	"context"

	"tutti/internal/stack"
)

// conclude stores how the revision has ended, and passes err on.
func (c *convergence) conclude(ctx context.Context, err error) error {
	if c.engine.lifetime.Err() != nil || c.revision == 0 {
		return err
	}
	return cmp.Or(c.write(func(w *writer) {
		w.changeRevision(c.revision, func(r *stack.Revision) {
			if r.Outcome = outcomeOf(ctx, err); err != nil {
				r.Error = cmp.Or(context.Cause(ctx), err).Error()
			} else if c.noStart {
				r.Outcome = stack.OutcomeCreated
			}
		})
	}), err)
}
