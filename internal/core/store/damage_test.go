package store

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tutti/internal/host/home"
	"tutti/internal/stack"
)

// asKilled copies an open store's folder, which is then as a kill leaves it.
func asKilled(t *testing.T, s *Store) home.Dir {
	t.Helper()
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(string(s.home))))
	return home.Dir(dir)
}

func contents(pattern string) (all []string) {
	for _, path := range ok(filepath.Glob(pattern)) {
		all = append(all, fmt.Sprintf("%x", sha256.Sum256(ok(os.ReadFile(path)))))
	}
	return all
}

func TestANewerFormatIsRefusedUntouched(t *testing.T) {
	s := open(t, t.TempDir())
	must(t, s.Update(func(tx *Tx) {
		tx.PutStack(Stack{ID: "shop"})
		tx.exec(fmt.Sprint("PRAGMA user_version = ", len(migrations)+1))
	}))
	inTheLog := asKilled(t, s)
	must(t, s.Close())
	want := contents(s.home.Database() + "*")
	for _, dir := range []home.Dir{inTheLog, s.home} {
		equal(t, ok(Inspect(dir)).Newer, true)
		if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), "written by a newer tutti") {
			t.Errorf("got %v", err)
		}
		// The database is as the newer release would have left it, had it not been killed.
		equal(t, contents(dir.Database()+"*"), want)
	}
}

func TestAnOlderReleaseSeesTheFormatWhileTheStoreIsOpen(t *testing.T) {
	s, all := open(t, t.TempDir()), migrations
	t.Cleanup(func() { migrations = all })
	migrations = all[:len(all)-1]
	if err := CheckFormat(s.home); err == nil {
		t.Error("the header does not have the format")
	}
}

func TestDamageIsSetAsideAndTheBackupsComeBack(t *testing.T) {
	once := &stack.Service{Name: "seed", Tutti: stack.Extension{Job: stack.JobOnce}}
	s := open(t, t.TempDir())
	must(t, s.Update(func(tx *Tx) {
		tx.PutStack(Stack{ID: "shop", DownAt: 7, OnDemand: true, App: &stack.App{Secrets: map[string]string{"KEY": "generated"}}})
		tx.PutRecord("shop", "seed", stack.Record{Spec: once, Completed: "1:a"})
		tx.PutRecord("shop", "api", stack.Record{Spec: &stack.Service{Name: "api"}, Digest: "findable"})
		tx.PutNote("shop", ProvisionPrefix+"db", "password")
		tx.PutNote("shop", ProvisionPrefix+"gone", "password")
	}))
	must(t, s.Close())
	s = open(t, string(s.home))
	must(t, s.Notes("shop").Delete(ProvisionPrefix+"gone")) // which leaves a log

	const page = 4096
	for name, spoil := range map[string]func([]byte) []byte{
		"no database": func(data []byte) []byte { return bytes.Repeat([]byte("x"), len(data)) },
		"emptied":     func([]byte) []byte { return nil },
		"cut short":   func(data []byte) []byte { return data[:page+100] },
		"later pages": func(data []byte) []byte {
			return append(data[:2*page], bytes.Repeat([]byte{0xff}, len(data)-2*page)...)
		},
		"within a row": func(data []byte) []byte { return bytes.ReplaceAll(data, []byte(`"findable"`), make([]byte, 10)) },
	} {
		t.Run(name, func(t *testing.T) {
			dir := asKilled(t, s)
			must(t, os.WriteFile(dir.Database(), spoil(ok(os.ReadFile(dir.Database()))), 0o600))
			before := contents(dir.Database() + "*")
			equal(t, len(before), 2)

			next, stopped := open(t, string(dir)), false
			next.OnDamage(func() { stopped = true })
			if _, err := next.Records("shop"); err != nil {
				equal(t, errors.Is(err, ErrDamaged) && stopped, true)
				equal(t, errors.Is(next.Notes("shop").Save("late", 1), ErrDamaged), true)
				must(t, next.Close())
				next = open(t, string(dir))
			}
			equal(t, contents(dir.Database()+".damaged-*"), before)
			equal(t, len(dir.TakePendingWarnings()), 1)
			equal(t, ok(next.Stacks()), []Stack{{ID: "shop", App: &stack.App{Secrets: map[string]string{"KEY": "generated"}}}})
			equal(t, ok(next.Notes("shop").Load(ProvisionPrefix)), map[string]json.RawMessage{"db": []byte(`"password"`)})
			records := ok(next.Records("shop"))
			equal(t, len(records) == 1 && records["seed"].DoneForGood(), true)
		})
	}
}

func TestAForgottenJobDoesNotComeBackFromTheBackup(t *testing.T) {
	s := open(t, t.TempDir())
	must(t, s.Update(func(tx *Tx) {
		tx.PutStack(Stack{ID: "shop"})
		for _, name := range []string{"seed", "migrate"} {
			tx.PutRecord("shop", name, stack.Record{Spec: &stack.Service{Name: name, Tutti: stack.Extension{Job: stack.JobOnce}}, Completed: "1:a"})
		}
	}))
	must(t, s.Update(func(tx *Tx) { tx.PutRecord("shop", "seed", stack.Record{}) }))
	must(t, s.Close())
	must(t, os.WriteFile(s.home.Database(), bytes.Repeat([]byte("x"), 4096), 0o600))

	records := ok(open(t, string(s.home)).Records("shop"))
	equal(t, slices.Collect(maps.Keys(records)), []string{"migrate"})
}
