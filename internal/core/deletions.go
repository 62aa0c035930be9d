package core

import (
	"context"
	"slices"

	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/text"
)

// An operation deletes no data by a rule of its own. It makes the plan that a dry run would show, and every
// deletion asks that plan's list.

// heldData is what a plan would delete if no outsider used it, with the target's words for that.
type heldData struct {
	names   []string
	notices []stack.Notice
}

// planDeletions gives a `down` or an `rm` its plan. A request that can delete nothing needs none.
func (op *operation) planDeletions(ctx context.Context, e ending, reachable bool) error {
	if _, encloses := op.stack.target.(target.EphemeralStorage); !op.request.Volumes && len(op.stack.parted(e)) == 0 && !op.stack.can.AlwaysConnected && (!encloses || op.request.Confirmed == nil) {
		return nil
	}
	var doomed bucketDeletions
	if op.request.Confirmed != nil { // the plan that was shown has looked, and may have spared one
		doomed = op.stack.inspectBuckets(ctx, op.request)
	}
	f, err := op.stack.forecast(ctx, e, doomed, reachable)
	if err == nil {
		op.deletions, op.held = append(op.deletions, f.plan.Deletes...), f.held
	}
	return err
}

// checkConfirmed stops an operation that would delete more than the plan that its user has agreed to.
func (op *operation) checkConfirmed(deletions []plan.Deletion) error {
	if op.request.Confirmed == nil {
		return nil
	}
	var names []string
	for _, deletion := range deletions {
		if !slices.Contains(op.request.Confirmed.Deletes, deletion) {
			names = append(names, "the "+text.Escape(deletion.String()))
		}
	}
	if len(names) == 0 {
		return nil
	}
	return stack.Invalidf("the plan has changed since it was shown, and would now delete %s too, so nothing was done; look at it again", text.List(names))
}

// lists reports whether the operation's plan deletes something.
func (op *operation) lists(kind, name string) bool {
	return slices.Contains(op.deletions, plan.Deletion{Kind: kind, Name: name})
}

// listedData selects that data for a target. It selects nothing once a provider has failed, which may need the data.
func (op *operation) listedData() target.Drop {
	if !op.dropsData() {
		return nil
	}
	return func(data target.Data) bool { return op.lists(data.Kind, data.Name) }
}

func (op *operation) dropsData() bool { return op.request.Volumes && !op.keepsData.Load() }
