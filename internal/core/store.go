package core

import (
	"tutti/internal/core/store"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// database is what the core needs of store.Store. The simulation has one in memory.
type database interface {
	Stacks() ([]store.Stack, error)
	Records(id string) (map[string]stack.Record, error)
	Revisions(id string) ([]stack.Revision, error)
	Specs(id string, revision int) (map[string]*stack.Service, error)
	Steps(id string, revision int) ([]stack.AppliedStep, error)
	Operation(id string) (stack.Operation, bool, error)
	Operations(id string, most int) ([]stack.Operation, error)
	Unfinished(id string) ([]store.Unfinished, error)
	StackOf(operation string) (string, error)
	Events(id string, after int64) ([]stack.Event, error)
	Notes(id string) target.Notes
	OnDamage(func())
	transact(func(transaction)) error
}

// transaction is what the core needs of store.Tx.
type transaction interface {
	PutStack(store.Stack)
	PutRecord(id, service string, record stack.Record)
	AddRevision(id string, revision stack.Revision, specs map[string]*stack.Service, keep int)
	UpdateRevision(id string, revision stack.Revision)
	ReplaceRevisions(id string, revisions []stack.Revision, specs map[int]map[string]*stack.Service)
	PutStep(id string, revision int, step stack.AppliedStep)
	BeginOperation(id string, operation stack.Operation, request any)
	EndOperation(operation stack.Operation)
	PutTask(operation string, task stack.Task)
	AddEvents(id string, events []stack.Event)
	PutNote(id, key string, value any)
	DropNotes(id, prefix string)
}

type sqlite struct{ *store.Store }

func (s sqlite) transact(write func(transaction)) error {
	return s.Update(func(tx *store.Tx) { write(tx) })
}
