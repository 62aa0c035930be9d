package core

import (
	"context"
	"slices"

	"tutti/internal/stack"
)

// removeLatecomers removes the containers that a killed daemon had asked for, and that the engine made only after
// this operation had planned. They were never started, and so hold nothing.
func (op *operation) removeLatecomers(ctx context.Context) error {
	if err := op.stack.refresh(ctx); err != nil {
		return op.stack.overlook(err, op.request)
	}
	late := slices.DeleteFunc(op.stack.view.All(), func(i stack.Instance) bool {
		return i.Kind != stack.Container || i.Phase != stack.PhaseCreated || i.OneOff || op.preexisting[i.ID] ||
			i.Digest == "" || i.Digest == op.stack.record(i.Service).Digest
	})
	if len(late) == 0 {
		return nil
	}
	return op.removeInstances(ctx, ending{instances: late}, nil)
}
