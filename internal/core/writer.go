package core

import (
	"slices"

	"tutti/internal/core/store"
	"tutti/internal/stack"
)

// writer changes a copy of a stack's state, and stores each change in one transaction.
type writer struct {
	transaction
	state
	// changed holds the records that it has put.
	changed map[string]stack.Record
}

// write changes the stored state. change must not use the view, the target or the store.
func (c *controller) write(change func(*writer)) error {
	return c.update(func(s *state) error { return c.commit(s, change) })
}

// commit leaves s as it is unless the store has taken the change.
func (c *controller) commit(s *state, change func(*writer)) error {
	w := &writer{state: *s, changed: map[string]stack.Record{}}
	w.revisions = slices.Clone(s.revisions)
	if err := c.manager.store.transact(func(tx transaction) {
		w.transaction = tx
		change(w)
	}); err != nil {
		return err
	}
	c.vitals.Cast(c.view, w.changed)
	*s = w.state
	s.version++
	return nil
}

func (w *writer) record(service string) stack.Record { return w.records[service] }

// putRecord stores a record if it differs; one with no spec is deleted. Specs are compared by identity, so an
// unchanged one must be passed as it is.
func (w *writer) putRecord(service string, record stack.Record) {
	if record.Hold(record.Held); record == w.record(service) {
		return
	}
	if len(w.changed) == 0 {
		w.records = with(w.records, service, record)
	}
	if w.records[service], w.changed[service] = record, record; record.Spec == nil {
		delete(w.records, service)
	}
	w.PutRecord(w.header.ID, service, record)
}

// changeRecord changes a service's record, if it has one.
func (w *writer) changeRecord(service string, change func(*stack.Record)) {
	if record := w.record(service); record.Spec != nil {
		change(&record)
		w.putRecord(service, record)
	}
}

func (w *writer) changeHeader(change func(*store.Stack)) {
	change(&w.header)
	w.stored = true
	w.PutStack(w.header)
}

func (w *writer) addRevision(revision stack.Revision, specs map[string]*stack.Service) {
	// The last good revision stays, however many failed ones follow it.
	good := lastGood(w.revisions, revision.Number)
	w.AddRevision(w.header.ID, revision, specs, good)
	w.revisions = slices.DeleteFunc(slices.Insert(w.revisions, 0, revision), func(old stack.Revision) bool {
		return old.Number <= revision.Number-store.KeptRevisions && old.Number != good
	})
}

func (w *writer) changeRevision(number int, change func(*stack.Revision)) {
	if i := slices.IndexFunc(w.revisions, func(r stack.Revision) bool { return r.Number == number }); i >= 0 {
		change(&w.revisions[i])
		w.UpdateRevision(w.header.ID, w.revisions[i])
	}
}

// lastGood returns the newest revision before a number that succeeded, or 0.
func lastGood(revisions []stack.Revision, before int) int {
	for _, revision := range revisions {
		if revision.Number < before && revision.Outcome == stack.OutcomeSucceeded {
			return revision.Number
		}
	}
	return 0
}

func latest(revisions []stack.Revision) stack.Revision {
	if len(revisions) == 0 {
		return stack.Revision{}
	}
	return revisions[0]
}
