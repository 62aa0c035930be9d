package core

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"tutti/internal/core/store"
	"tutti/internal/stack"
)

// A guest is the service of a `run`. It has no record, yet needs other stacks and relays while its instance lives.

// oneOffTimeout is how long a command may take to start its instance once that has been prepared for.
const oneOffTimeout = 30 * time.Second

// expectOneOff counts a guest as there from now until shortly after prepared is called.
func (op *operation) expectOneOff(guest *stack.Service) (prepared func(), err error) {
	op.stack.expected.Store(guest.Name, time.Now().Add(24*time.Hour))
	prepared = func() {
		op.stack.expected.Store(guest.Name, time.Now().Add(oneOffTimeout))
		time.AfterFunc(oneOffTimeout, op.stack.changed.Fire)
	}
	err = op.stack.write(func(w *writer) {
		w.changeHeader(func(header *store.Stack) {
			guests := map[string]*stack.Service{}
			maps.Copy(guests, header.OneOffs)
			guests[guest.Name], header.OneOffs = guest, guests
		})
	})
	if err != nil {
		op.stack.expected.Delete(guest.Name)
	}
	return prepared, err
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
func (op *operation) prepareOneOff(ctx context.Context, guest *stack.Service) error {
	if _, hindered := op.stack.blockerOf(guest); hindered {
		t := op.addTask(stack.Task{Name: "what " + guest.Name + " uses"})
		if err := t.settle(op.awaitUses(ctx, guest, t), "there"); err != nil {
			return fmt.Errorf("%s: %w", guest.Name, err)
		}
	}
	return op.stack.bridge(ctx, false, op.warn)
}
