package core

import (
	"context"
	"fmt"
	"slices"
	"time"

	"tutti/internal/core/store"
	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// The service of a `run` has no record, yet needs other stacks and relays while its one-off instance lives.

// oneOffTimeout is how long a command may take to start its instance once that has been prepared for.
const oneOffTimeout = 30 * time.Second

// expectOneOff counts such an instance as there from now until shortly after the operation.
func (op *operation) expectOneOff(service *stack.Service) error {
	c := op.stack
	c.expected.Store(service.Name, time.Now().Add(24*time.Hour))
	if err := c.write(func(w *writer) {
		w.changeHeader(func(header *store.Stack) { header.OneOffs = with(header.OneOffs, service.Name, service) })
	}); err != nil {
		c.expected.Delete(service.Name)
		return err
	}
	op.cleanUps = append(op.cleanUps, func() {
		c.expected.Store(service.Name, time.Now().Add(oneOffTimeout))
		time.AfterFunc(oneOffTimeout, c.changed.Fire)
	})
	return nil
}

// oneOffs lists the ones that are there, or expected. One that cannot be seen yet is not taken to be absent.
func (c *controller) oneOffs() (specs []*stack.Service) {
	for name, spec := range c.header().OneOffs {
		until, expected := c.expected.Load(name)
		if expected && time.Now().Before(until.(time.Time)) || !c.isObserved() ||
			slices.ContainsFunc(c.view.All(), func(i stack.Instance) bool { return i.OneOff && i.Service == name && i.Live() }) {
			specs = append(specs, spec)
		}
	}
	return specs
}

// prepareOneOff makes ready what the service of a `run` consumes.
func (op *operation) prepareOneOff(ctx context.Context, service *stack.Service) error {
	if _, blocked := op.stack.blockerOf(service); blocked {
		t := op.journal.Add(stack.Task{Name: "what " + service.Name + " uses"})
		if err := t.Settle(op.awaitUses(ctx, service, t), "there"); err != nil {
			return fmt.Errorf("%s: %w", service.Name, err)
		}
	}
	return op.stack.bridge(ctx, false, op.journal.Warn)
}

// noteLeftOneOffs warns an `up` that leaves them of the ones that have ended.
func (op *operation) noteLeftOneOffs() {
	if request := op.request; request.IgnoreOrphans || request.Plan.RemoveOrphans || op.stack.can.Ephemeral != "" {
		return
	}
	var names []string
	for _, instance := range op.stack.view.All() {
		if plan.IsLeftByRun(instance) {
			names = append(names, instance.Name)
		}
	}
	if slices.Sort(names); len(names) > 0 {
		op.journal.Warn("orphans that `run` has left: " + text.List(names) + "; --remove-orphans removes them, and `run --rm` leaves none")
	}
}
