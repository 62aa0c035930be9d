package core

import (
	"maps"
	"slices"

	"tutti/internal/core/store"
	"tutti/internal/stack"
)

// writer changes a stack's state. The changes reach memory only once they are stored.
type writer struct {
	transaction
	stack     *controller
	header    *store.Stack
	records   map[string]stack.Record
	revisions []stack.Revision
}

// write runs change in one transaction. change must not use the view or the target.
func (c *controller) write(change func(*writer)) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.mu.Lock()
	w := &writer{stack: c, records: map[string]stack.Record{}, revisions: slices.Clone(c.revisions)}
	c.mu.Unlock()
	err := c.manager.store.transact(func(tx transaction) {
		w.transaction = tx
		change(w)
	})
	if err != nil {
		return err
	}
	c.vitals.cast(c.view, w.records)
	c.mu.Lock()
	defer c.mu.Unlock()
	if w.header != nil {
		c.hdr, c.stored = *w.header, true
	}
	maps.Copy(c.records, w.records)
	for name, record := range w.records {
		if record.Spec == nil {
			delete(c.records, name)
		}
	}
	c.revisions = w.revisions
	c.changed.Fire()
	return nil
}

func (w *writer) record(service string) stack.Record {
	if record, changed := w.records[service]; changed {
		return record
	}
	return w.stack.record(service)
}

// putRecord stores a record if it differs; one with no spec is deleted. Specs are compared by identity, so an
// unchanged one must be passed as it is.
func (w *writer) putRecord(service string, record stack.Record) {
	record.Held = record.Held && record.Pending && record.Failure == nil
	if record != w.record(service) {
		w.records[service] = record
		w.PutRecord(w.stack.id, service, record)
	}
}

// changeRecord changes a service's record, if it has one.
func (w *writer) changeRecord(service string, change func(*stack.Record)) {
	if record := w.record(service); record.Spec != nil {
		change(&record)
		w.putRecord(service, record)
	}
}

func (w *writer) changeHeader(change func(*store.Stack)) {
	header := w.stack.header()
	change(&header)
	w.header = &header
	w.PutStack(header)
}

func (w *writer) addRevision(revision stack.Revision, specs map[string]*stack.Service) {
	// The last good revision stays, however many failed ones follow it.
	good := lastGood(w.revisions, revision.Number)
	w.AddRevision(w.stack.id, revision, specs, good)
	w.revisions = slices.DeleteFunc(slices.Insert(w.revisions, 0, revision), func(old stack.Revision) bool {
		return old.Number <= revision.Number-store.KeptRevisions && old.Number != good
	})
}

func (w *writer) changeRevision(number int, change func(*stack.Revision)) {
	if i := slices.IndexFunc(w.revisions, func(r stack.Revision) bool { return r.Number == number }); i >= 0 {
		change(&w.revisions[i])
		w.UpdateRevision(w.stack.id, w.revisions[i])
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

func (c *controller) allRevisions() []stack.Revision {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.revisions)
}
