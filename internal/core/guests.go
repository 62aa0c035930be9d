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

// guestTimeout is how long a command may take to start its instance once that has been prepared for.
const guestTimeout = 30 * time.Second

// expectGuest counts a guest as there from now until shortly after prepared is called.
func (op *operation) expectGuest(guest *stack.Service) (prepared func(), err error) {
	op.expected.Store(guest.Name, time.Now().Add(24*time.Hour))
	prepared = func() {
		op.expected.Store(guest.Name, time.Now().Add(guestTimeout))
		time.AfterFunc(guestTimeout, op.changed.Fire)
	}
	err = op.write(func(w *writer) {
		w.changeHeader(func(header *store.Stack) {
			guests := map[string]*stack.Service{}
			maps.Copy(guests, header.Guests)
			guests[guest.Name], header.Guests = guest, guests
		})
	})
	if err != nil {
		op.expected.Delete(guest.Name)
	}
	return prepared, err
}

// guests lists the ones that are there, or expected. One that cannot be seen yet is not taken to be absent.
func (r *runner) guests() (specs []*stack.Service) {
	for name, spec := range r.snapshot().Guests {
		until, expected := r.expected.Load(name)
		if expected && time.Now().Before(until.(time.Time)) || !r.isObserved() ||
			slices.ContainsFunc(r.view.All(), func(i stack.Instance) bool { return i.OneOff && i.Service == name && i.Live() }) {
			specs = append(specs, spec)
		}
	}
	return specs
}

// prepareGuest makes ready what the service of a `run` consumes.
func (op *operation) prepareGuest(ctx context.Context, guest *stack.Service) error {
	if _, hindered := op.hindrance(guest); hindered {
		t := op.addTask(stack.Task{Name: "what " + guest.Name + " uses"})
		if err := t.settle(op.awaitUses(ctx, guest, t), "there"); err != nil {
			return fmt.Errorf("%s: %w", guest.Name, err)
		}
	}
	return op.bridge(ctx, false, op.warn)
}
