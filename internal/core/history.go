package core

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"tutti/internal/plan"
	"tutti/internal/stack"
)

// openHistory opens a stack for its past, which only a cluster has to be asked for.
func (c *controller) openHistory(ctx context.Context) error {
	if c.can.SharedState {
		return c.look(ctx, nil, nil)
	}
	return c.open(nil)
}

// History lists a stack's revisions with their steps, oldest first.
func (m *Manager) History(ctx context.Context, ref Ref) ([]stack.Revision, error) {
	c, release := m.acquire(ref)
	defer release()
	if err := c.openHistory(ctx); err != nil {
		return nil, err
	}
	// Only its instances tell whether a revision has crashed since, and the past can be told without them.
	if last := latest(c.allRevisions()); last.Outcome == stack.OutcomeSucceeded && len(last.Watched) > 0 && !c.header().Down && !c.isObserved() {
		bounded, cancel := context.WithTimeout(ctx, 10*time.Second)
		_ = c.refresh(bounded)
		cancel()
	}
	c.noteLateCrashes(ctx)
	revisions := append([]stack.Revision{}, c.allRevisions()...)
	slices.Reverse(revisions)
	for i := range revisions {
		if revisions[i].Outcome == stack.OutcomeRunning && c.can.SharedState && !c.stateBackend().Locked() {
			revisions[i].Outcome = stack.OutcomeInterrupted
		}
		var err error
		if revisions[i].Steps, err = m.store.Steps(c.id, revisions[i].Number); err != nil {
			return nil, err
		}
	}
	return revisions, nil
}

// Difference compares two revisions, field by field.
func (m *Manager) Difference(ctx context.Context, ref Ref, from, to int, showValues bool) ([]plan.Step, error) {
	c, release := m.acquire(ref)
	defer release()
	if err := c.openHistory(ctx); err != nil {
		return nil, err
	}
	before, err := c.revisionSpecs(from)
	if err != nil {
		return nil, err
	}
	after, err := c.revisionSpecs(to)
	if err != nil {
		return nil, err
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(names)
	difference := plan.Plan{Steps: []plan.Step{}}
	for _, name := range slices.Compact(names) {
		step := plan.Step{Service: name}
		switch {
		case before[name] == nil:
			step.Action, step.Reason = plan.Create, "it was added"
		case after[name] == nil:
			step.Action, step.Reason = plan.Remove, "it was taken out"
		default:
			step.Action, step.Reason, step.Changes = plan.Update, "its definition changed", stack.Diff(before[name], after[name])
		}
		if step.Action != plan.Update || len(step.Changes) > 0 {
			difference.Steps = append(difference.Steps, step)
		}
	}
	if !showValues {
		difference = difference.Masked(c.header().App)
	}
	return difference.Steps, nil
}

// Reserve gives a service's endpoints their addresses without starting anything, and returns them.
func (m *Manager) Reserve(ctx context.Context, ref Ref, service *stack.Service) (map[string]stack.Address, error) {
	c, release := m.acquire(ref)
	defer release()
	if err := c.look(ctx, nil, nil); err != nil && !isUnreachable(err) {
		return nil, err
	}
	c.noteEngine(ref)
	if err := cmp.Or(c.placeAhead(ctx, service), c.reserve(ctx, service)); err != nil {
		return nil, err
	}
	return c.offer(service).Addresses, nil
}
