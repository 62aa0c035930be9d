package store

import (
	"encoding/json"
	"strings"

	"tutti/internal/stack"
)

// Revisions lists a stack's revisions, newest first, without their steps.
func (s *Store) Revisions(id string) ([]stack.Revision, error) {
	return list[stack.Revision](s, "SELECT number, body FROM revisions WHERE stack = ? ORDER BY number DESC", id)
}

// Specs returns the services of a revision, or nil if there is no such revision.
func (s *Store) Specs(id string, revision int) (map[string]*stack.Service, error) {
	found, err := list[map[string]*stack.Service](s, "SELECT number, specs FROM revisions WHERE stack = ? AND number = ?", id, revision)
	if len(found) == 0 {
		return nil, err
	}
	return found[0], err
}

// Steps returns the steps of a revision in the order of its plan.
func (s *Store) Steps(id string, revision int) ([]stack.AppliedStep, error) {
	return list[stack.AppliedStep](s, "SELECT service, body FROM steps WHERE stack = ? AND revision = ? ORDER BY rowid", id, revision)
}

// AddRevision stores a new revision and drops those that are then too old, except the one numbered keep.
func (t *Tx) AddRevision(id string, revision stack.Revision, specs map[string]*stack.Service, keep int) {
	t.exec("INSERT INTO revisions VALUES (?, ?, ?, ?)", id, revision.Number, t.encode(revision), t.encode(specs))
	t.exec("DELETE FROM revisions WHERE stack = ? AND number <= ? AND number != ?", id, revision.Number-KeptRevisions, keep)
	t.exec("DELETE FROM steps WHERE stack = ? AND revision <= ? AND revision != ?", id, revision.Number-KeptRevisions, keep)
}

// ReplaceRevisions makes a stack's revisions these, with their steps. specs has those that are not stored as they are.
func (t *Tx) ReplaceRevisions(id string, revisions []stack.Revision, specs map[int]map[string]*stack.Service) {
	numbers := []int{}
	t.exec("DELETE FROM steps WHERE stack = ?", id)
	for _, revision := range revisions {
		for _, step := range revision.Steps {
			t.PutStep(id, revision.Number, step)
		}
		if numbers, revision.Steps = append(numbers, revision.Number), nil; specs[revision.Number] == nil {
			t.UpdateRevision(id, revision)
		} else {
			t.exec("INSERT OR REPLACE INTO revisions VALUES (?, ?, ?, ?)", id, revision.Number, t.encode(revision), t.encode(specs[revision.Number]))
		}
	}
	t.exec("DELETE FROM revisions WHERE stack = ? AND number NOT IN (SELECT value FROM json_each(?))", id, t.encode(numbers))
}

// UpdateRevision stores a revision's outcome.
func (t *Tx) UpdateRevision(id string, revision stack.Revision) {
	t.exec("UPDATE revisions SET body = ? WHERE stack = ? AND number = ?", t.encode(revision), id, revision.Number)
}

// PutStep adds or updates one step of a revision.
func (t *Tx) PutStep(id string, revision int, step stack.AppliedStep) {
	t.exec("INSERT INTO steps VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET body = excluded.body", id, revision, step.Service, t.encode(step))
}

// BeginOperation stores an operation with the request that lets it be finished after a kill.
func (t *Tx) BeginOperation(id string, operation stack.Operation, request any) {
	t.exec("INSERT OR REPLACE INTO operations VALUES (?, ?, ?, ?)", operation.ID, id, t.encode(operation), t.encode(request))
	const old = "SELECT id FROM operations WHERE stack = ?1 ORDER BY rowid DESC LIMIT -1 OFFSET ?2"
	t.exec("DELETE FROM tasks WHERE operation IN ("+old+") OR operation = ?3", id, KeptOperations, operation.ID)
	t.exec("DELETE FROM operations WHERE id IN ("+old+")", id, KeptOperations)
}

// EndOperation stores an operation's outcome, and drops its request.
func (t *Tx) EndOperation(operation stack.Operation) {
	t.exec("UPDATE operations SET body = ?, request = NULL WHERE id = ?", t.encode(operation), operation.ID)
}

// PutTask adds or updates a task of an operation.
func (t *Tx) PutTask(operation string, task stack.Task) {
	t.exec("INSERT OR REPLACE INTO tasks VALUES (?, ?, ?)", operation, task.ID, t.encode(task))
}

// Operation returns a stored operation with its tasks, or false.
func (s *Store) Operation(id string) (stack.Operation, bool, error) {
	found, err := list[stack.Operation](s, "SELECT id, body FROM operations WHERE id = ?", id)
	if len(found) == 0 {
		return stack.Operation{}, false, err
	}
	found[0].Tasks, err = list[stack.Task](s, "SELECT id, body FROM tasks WHERE operation = ? ORDER BY id", id)
	return found[0], true, err
}

// Operations lists a stack's last operations, newest first, without their tasks.
func (s *Store) Operations(id string, most int) ([]stack.Operation, error) {
	return list[stack.Operation](s, "SELECT id, body FROM operations WHERE stack = ? ORDER BY rowid DESC LIMIT ?", id, most)
}

// StackOf returns the id of the stack that an operation belongs to, or "".
func (s *Store) StackOf(operation string) (string, error) {
	found, err := list[string](s, "SELECT id, json_quote(stack) FROM operations WHERE id = ?", operation)
	return strings.Join(found, ""), err
}

// Unfinished is an operation that no daemon saw to its end.
type Unfinished struct {
	Operation stack.Operation `json:"operation"`
	Request   json.RawMessage `json:"request"`
}

// Unfinished lists a stack's operations that have no outcome, oldest first.
func (s *Store) Unfinished(id string) ([]Unfinished, error) {
	return list[Unfinished](s, `SELECT id, '{"operation":' || body || ',"request":' || request || '}'
		FROM operations WHERE stack = ? AND request IS NOT NULL ORDER BY rowid`, id)
}

// AddEvents appends to a stack's events, and drops the oldest.
func (t *Tx) AddEvents(id string, events []stack.Event) {
	for _, event := range events {
		t.exec("INSERT INTO events (stack, body) VALUES (?, ?)", id, t.encode(event))
	}
	t.exec("DELETE FROM events WHERE stack = ?1 AND id <= (SELECT id FROM events WHERE stack = ?1 ORDER BY id DESC LIMIT 1 OFFSET ?2)", id, KeptEvents)
}

// Events returns a stack's events that come after a sequence number.
func (s *Store) Events(id string, after int64) ([]stack.Event, error) {
	found, err := rows[int64, stack.Event](s, "SELECT id, body FROM events WHERE stack = ? AND id > ? ORDER BY id", id, after)
	events := make([]stack.Event, len(found))
	for i, r := range found {
		events[i] = r.value
		events[i].Sequence = r.key
	}
	return events, err
}
