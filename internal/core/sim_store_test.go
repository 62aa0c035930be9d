package core

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"tutti/internal/core/store"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// memoryStore is the database in memory. It keeps values unencoded, which is most of why a run is quick, and it drops
// no old revisions or operations, of which a run has too few.
type memoryStore struct {
	mu         sync.Mutex
	stacks     map[string]*memoryStack
	operations []*memoryOperation
}

type memoryStack struct {
	header    *store.Stack
	records   map[string]stack.Record
	revisions map[int]stack.Revision
	specs     map[int]map[string]*stack.Service
	steps     map[int][]stack.AppliedStep
	events    []stack.Event
	notes     map[string]json.RawMessage
}

type memoryOperation struct {
	stack.Operation
	stack   string
	request any
	tasks   map[int]stack.Task
}

func newMemoryStore() *memoryStore { return &memoryStore{stacks: map[string]*memoryStack{}} }

func (m *memoryStore) stack(id string) *memoryStack {
	if m.stacks[id] == nil {
		m.stacks[id] = &memoryStack{
			records: map[string]stack.Record{}, revisions: map[int]stack.Revision{}, specs: map[int]map[string]*stack.Service{},
			steps: map[int][]stack.AppliedStep{}, notes: map[string]json.RawMessage{},
		}
	}
	return m.stacks[id]
}

func (m *memoryStore) operation(id string) *memoryOperation {
	if i := slices.IndexFunc(m.operations, func(op *memoryOperation) bool { return op.ID == id }); i >= 0 {
		return m.operations[i]
	}
	return &memoryOperation{tasks: map[int]stack.Task{}}
}

func (m *memoryStore) lock() (unlock func()) {
	m.mu.Lock()
	return m.mu.Unlock
}

func (m *memoryStore) Stacks() (stacks []store.Stack, _ error) {
	defer m.lock()()
	for _, id := range slices.Sorted(maps.Keys(m.stacks)) {
		if header := m.stacks[id].header; header != nil {
			stacks = append(stacks, *header)
		}
	}
	return stacks, nil
}

func (m *memoryStore) Records(id string) (map[string]stack.Record, error) {
	defer m.lock()()
	return maps.Clone(m.stack(id).records), nil
}

func (m *memoryStore) Revisions(id string) ([]stack.Revision, error) {
	defer m.lock()()
	return slices.SortedFunc(maps.Values(m.stack(id).revisions), func(a, b stack.Revision) int { return b.Number - a.Number }), nil
}

// Specs returns copies, since a rollback fills them in.
func (m *memoryStore) Specs(id string, revision int) (map[string]*stack.Service, error) {
	defer m.lock()()
	specs := maps.Clone(m.stack(id).specs[revision])
	for name, spec := range specs {
		specs[name] = new(*spec)
	}
	return specs, nil
}

func (m *memoryStore) Steps(id string, revision int) ([]stack.AppliedStep, error) {
	defer m.lock()()
	return slices.Clone(m.stack(id).steps[revision]), nil
}

func (m *memoryStore) Operation(id string) (stack.Operation, bool, error) {
	defer m.lock()()
	op := m.operation(id)
	found := op.Operation
	found.Tasks = slices.SortedFunc(maps.Values(op.tasks), func(a, b stack.Task) int { return a.ID - b.ID })
	return found, found.ID != "", nil
}

func (m *memoryStore) Operations(id string, most int) (found []stack.Operation, _ error) {
	defer m.lock()()
	for _, op := range slices.Backward(m.operations) {
		if op.stack == id && len(found) < most {
			found = append(found, op.Operation)
		}
	}
	return found, nil
}

func (m *memoryStore) Unfinished(id string) (found []store.Unfinished, _ error) {
	defer m.lock()()
	for _, op := range m.operations {
		if op.stack == id && op.request != nil {
			request, err := json.Marshal(op.request)
			if err != nil {
				return nil, err
			}
			found = append(found, store.Unfinished{Operation: op.Operation, Request: request})
		}
	}
	return found, nil
}

func (m *memoryStore) StackOf(operation string) (string, error) {
	defer m.lock()()
	return m.operation(operation).stack, nil
}

func (m *memoryStore) Events(id string, after int64) ([]stack.Event, error) {
	defer m.lock()()
	return slices.Clone(m.stack(id).events[after:]), nil
}

func (m *memoryStore) Notes(id string) target.Notes { return memoryNotes{m, id} }

func (m *memoryStore) OnDamage(func()) {}

func (m *memoryStore) transact(write func(transaction)) error {
	defer m.lock()()
	write(m)
	return nil
}

func (m *memoryStore) PutStack(header store.Stack) { m.stack(header.ID).header = &header }

func (m *memoryStore) PutRecord(id, service string, record stack.Record) {
	if m.stack(id).records[service] = record; record.Spec == nil {
		delete(m.stack(id).records, service)
	}
}

func (m *memoryStore) AddRevision(id string, revision stack.Revision, specs map[string]*stack.Service, _ int) {
	m.stack(id).revisions[revision.Number], m.stack(id).specs[revision.Number] = revision, maps.Clone(specs)
}

func (m *memoryStore) UpdateRevision(id string, revision stack.Revision) {
	m.stack(id).revisions[revision.Number] = revision
}

func (m *memoryStore) ReplaceRevisions(id string, revisions []stack.Revision, specs map[int]map[string]*stack.Service) {
	s := m.stack(id)
	clear(s.revisions)
	clear(s.steps)
	for _, revision := range revisions {
		s.steps[revision.Number], revision.Steps = slices.Clone(revision.Steps), nil
		s.revisions[revision.Number] = revision
	}
	maps.Copy(s.specs, specs)
	maps.DeleteFunc(s.specs, func(number int, _ map[string]*stack.Service) bool { return s.revisions[number].Number == 0 })
}

func (m *memoryStore) PutStep(id string, revision int, step stack.AppliedStep) {
	steps := m.stack(id).steps
	if i := slices.IndexFunc(steps[revision], func(s stack.AppliedStep) bool { return s.Service == step.Service }); i >= 0 {
		steps[revision][i] = step
	} else {
		steps[revision] = append(steps[revision], step)
	}
}

func (m *memoryStore) BeginOperation(id string, operation stack.Operation, request any) {
	m.operations = slices.DeleteFunc(m.operations, func(op *memoryOperation) bool { return op.ID == operation.ID })
	m.operations = append(m.operations, &memoryOperation{operation, id, request, map[int]stack.Task{}})
}

func (m *memoryStore) EndOperation(operation stack.Operation) {
	op := m.operation(operation.ID)
	op.Operation, op.request = operation, nil
}

func (m *memoryStore) PutTask(operation string, task stack.Task) {
	m.operation(operation).tasks[task.ID] = task
}

func (m *memoryStore) AddEvents(id string, events []stack.Event) {
	s := m.stack(id)
	for _, event := range events {
		event.Sequence = int64(len(s.events) + 1)
		s.events = append(s.events, event)
	}
}

func (m *memoryStore) PutNote(id, key string, value any) {
	m.stack(id).notes[key], _ = json.Marshal(value) // as the runs on SQLite show
}

func (m *memoryStore) DropNotes(id, prefix string) {
	maps.DeleteFunc(m.stack(id).notes, func(key string, _ json.RawMessage) bool { return strings.HasPrefix(key, prefix) })
}

type memoryNotes struct {
	store *memoryStore
	id    string
}

func (n memoryNotes) Load(prefix string) (map[string]json.RawMessage, error) {
	defer n.store.lock()()
	found := map[string]json.RawMessage{}
	for key, value := range n.store.stack(n.id).notes {
		if rest, ok := strings.CutPrefix(key, prefix); ok {
			found[rest] = value
		}
	}
	return found, nil
}

func (n memoryNotes) LoadEveryones(prefix string) (found []json.RawMessage, _ error) {
	defer n.store.lock()()
	for _, s := range n.store.stacks {
		for key, value := range s.notes {
			if strings.HasPrefix(key, prefix) {
				found = append(found, value)
			}
		}
	}
	return found, nil
}

func (n memoryNotes) Save(key string, value any) error {
	return n.store.transact(func(tx transaction) { tx.PutNote(n.id, key, value) })
}

func (n memoryNotes) Delete(key string) error {
	defer n.store.lock()()
	delete(n.store.stack(n.id).notes, key)
	return nil
}

// mortalStore is one daemon's hold on a database. After a kill it stores nothing more.
type mortalStore struct {
	database
	alive context.Context
	// committed hears of each transaction.
	committed func(*simCommit)
}

// simCommit is what the invariants need to know of a transaction.
type simCommit struct {
	transaction
	records map[string]stack.Record
	begun   []*simOperation
	ended   []stack.Operation
}

func (s mortalStore) transact(write func(transaction)) error {
	if err := s.alive.Err(); err != nil {
		return err
	}
	commit := &simCommit{records: map[string]stack.Record{}}
	err := s.database.transact(func(tx transaction) {
		commit.transaction = tx
		write(commit)
	})
	if err == nil {
		s.committed(commit)
	}
	return err
}

func (c *simCommit) PutRecord(id, service string, record stack.Record) {
	c.records[service] = record
	c.transaction.PutRecord(id, service, record)
}

func (c *simCommit) BeginOperation(id string, operation stack.Operation, request any) {
	c.begun = append(c.begun, &simOperation{Request: request.(Request), began: operation.Began, storedAt: time.Now(), stack: id})
	c.transaction.BeginOperation(id, operation, request)
}

func (c *simCommit) EndOperation(operation stack.Operation) {
	c.ended = append(c.ended, operation)
	c.transaction.EndOperation(operation)
}

func (s mortalStore) Notes(id string) target.Notes { return mortalNotes{s.database.Notes(id), s, id} }

type mortalNotes struct {
	target.Notes
	store mortalStore
	id    string
}

func (n mortalNotes) Save(key string, value any) error {
	return n.store.transact(func(tx transaction) { tx.PutNote(n.id, key, value) })
}

func (n mortalNotes) Delete(key string) error {
	if err := n.store.alive.Err(); err != nil {
		return err
	}
	return n.Notes.Delete(key)
}
