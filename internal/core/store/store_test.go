package store

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"tutti/internal/host/home"
	"tutti/internal/stack"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// ok is for reads, which have no cause to fail here.
func ok[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func open(t *testing.T, dir string) *Store {
	t.Helper()
	s, err := Open(home.Dir(dir))
	must(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func TestEverythingSurvivesReopening(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a home? #100%")
	must(t, os.Mkdir(dir, 0o700))
	header := Stack{ID: "shop", Project: stack.Project{Name: "shop", Dir: "/shop"}, Target: "local"}
	spec := (&stack.Service{Name: "api"}).WithReplicas(2)
	record := stack.Record{Spec: spec, Digest: "d", Failure: &stack.Failure{Reason: "why"}}
	revision := stack.Revision{Number: 1, Outcome: stack.OutcomeFailed}
	steps := []stack.AppliedStep{{Service: "db", Outcome: stack.OutcomeSucceeded}, {Service: "api"}}
	s := open(t, dir)
	must(t, s.Update(func(tx *Tx) {
		tx.PutStack(header)
		tx.PutRecord("shop", "api", record)
		tx.PutRecord("shop", "gone", record)
		tx.PutRecord("shop", "gone", stack.Record{})
		tx.PutRecord("other", "web", record)
		tx.AddRevision("shop", stack.Revision{Number: 1}, map[string]*stack.Service{"api": spec}, 0)
		tx.UpdateRevision("shop", revision)
		for _, step := range []stack.AppliedStep{{Service: "db"}, steps[1], steps[0]} {
			tx.PutStep("shop", 1, step)
		}
		tx.BeginOperation("shop", stack.Operation{ID: "done"}, "first")
		tx.PutTask("done", stack.Task{ID: 1, Name: "api"})
		tx.EndOperation(stack.Operation{ID: "done", Outcome: stack.OutcomeFailed})
		tx.BeginOperation("shop", stack.Operation{ID: "cut short"}, "second")
	}))
	must(t, s.Close())

	s = open(t, dir)
	equal(t, ok(s.Stacks()), []Stack{header})
	equal(t, ok(s.Records("shop")), map[string]stack.Record{"api": record})
	equal(t, ok(s.Revisions("shop")), []stack.Revision{revision})
	equal(t, ok(s.Specs("shop", 1)), map[string]*stack.Service{"api": spec})
	equal(t, ok(s.Steps("shop", 1)), steps)
	equal(t, ok(s.Unfinished("shop")), []Unfinished{{stack.Operation{ID: "cut short"}, json.RawMessage(`"second"`)}})
	operation, _, err := s.Operation("done")
	must(t, err)
	equal(t, operation, stack.Operation{ID: "done", Outcome: stack.OutcomeFailed, Tasks: []stack.Task{{ID: 1, Name: "api"}}})
}

func TestAFailedUpdateWritesNothing(t *testing.T) {
	s := open(t, t.TempDir())
	err := s.Update(func(tx *Tx) {
		tx.PutStack(Stack{ID: "before"})
		tx.AddRevision("shop", stack.Revision{Number: 1}, nil, 0)
		tx.AddRevision("shop", stack.Revision{Number: 1}, nil, 0)
		tx.PutStack(Stack{ID: "after"})
	})
	if stacks := ok(s.Stacks()); err == nil || len(stacks) > 0 {
		t.Errorf("got %v and %v", err, stacks)
	}
}

func TestThePastIsPrunedForEachStackAlone(t *testing.T) {
	s := open(t, t.TempDir())
	const good = 2
	must(t, s.Update(func(tx *Tx) {
		for _, id := range []string{"quiet", "busy"} {
			for n := 1; n == 1 || id == "busy" && n <= KeptOperations+1; n++ {
				tx.AddRevision(id, stack.Revision{Number: n}, nil, good)
				tx.PutStep(id, n, stack.AppliedStep{Service: "api"})
				tx.BeginOperation(id, stack.Operation{ID: fmt.Sprint(id, n)}, n)
				tx.PutTask(fmt.Sprint(id, n), stack.Task{ID: 1})
			}
		}
		tx.AddEvents("quiet", make([]stack.Event, 1))
		tx.AddEvents("busy", make([]stack.Event, KeptEvents+2))
	}))
	counts := func(id string) []int {
		return []int{len(ok(s.Revisions(id))), len(ok(s.Steps(id, 1))), len(ok(s.Steps(id, good))), len(ok(s.Unfinished(id))), len(ok(s.Events(id, 0)))}
	}
	equal(t, counts("quiet"), []int{1, 1, 0, 1, 1})
	equal(t, counts("busy"), []int{KeptRevisions + 1, 0, 1, KeptOperations, KeptEvents})
	equal(t, ok(s.Revisions("busy"))[KeptRevisions].Number, good)
	equal(t, ok(s.Events("busy", KeptEvents+2)), []stack.Event{{Sequence: KeptEvents + 3}})
	var tasks int
	must(t, s.db.QueryRow("SELECT count(*) FROM tasks").Scan(&tasks))
	equal(t, tasks, KeptOperations+1)
}

func TestNotesAreFoundByStackAndPrefix(t *testing.T) {
	s := open(t, t.TempDir())
	for _, key := range []string{"a_/1", "a_/2", "ab/3", "x/a_/4"} {
		must(t, s.Notes("shop").Save(key, 1))
	}
	must(t, s.Notes("other").Save("a_/2", 2))
	must(t, s.Notes("shop").Delete("a_/2"))
	equal(t, ok(s.Notes("shop").Load("a_/")), map[string]json.RawMessage{"1": []byte("1")})
	equal(t, len(ok(s.Notes("shop").LoadEveryones("a_/"))), 2)
}

func TestTheDatabaseAndItsJournalArePrivate(t *testing.T) {
	dir := t.TempDir()
	must(t, open(t, dir).Notes("shop").Save("key", 1))
	for _, suffix := range []string{"", "-wal"} {
		equal(t, ok(os.Stat(home.Dir(dir).Database()+suffix)).Mode(), 0o600)
	}
}
