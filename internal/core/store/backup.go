package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"tutti/internal/host/home"
	"tutti/internal/stack"
)

// ProvisionPrefix starts the keys of the notes on resources.
const ProvisionPrefix = "provision/"

// backup is a copy, outside the database, of what nothing that runs could tell again: an app's answers, the
// resources' passwords and places, and which jobs have had their one run. It only gains fields.
type backup struct {
	Stack      *Stack                     `json:"stack,omitempty"`
	Provisions map[string]json.RawMessage `json:"provisions,omitempty"`
	Done       map[string]stack.Record    `json:"done,omitempty"`
}

// noted marks a stack's backup as out of date if the note is part of it.
func (t *Tx) noted(id, key string) {
	if strings.HasPrefix(key, ProvisionPrefix) {
		t.stale[id] = true
	}
}

// isOnceJob is a condition on a row of services.
const isOnceJob = `instr(body, '"job":"once"')`

// forgetting marks a stack's backup as out of date if the service that is about to be deleted may be part of it.
func (t *Tx) forgetting(id, service string) {
	var included bool
	if t.err == nil {
		t.err = t.tx.QueryRow("SELECT EXISTS (SELECT 1 FROM services WHERE stack = ? AND name = ? AND "+isOnceJob+")", id, service).Scan(&included)
	}
	if included {
		t.stale[id] = true
	}
}

// renewBackup follows a commit, which stands whether or not it succeeds.
func (s *Store) renewBackup(id string) {
	s.backingUp.Lock()
	defer s.backingUp.Unlock()
	if err := s.writeBackup(id); err != nil {
		slog.Warn("cannot keep a backup of a stack's passwords", "stack", id, "error", err)
	}
}

func (s *Store) writeBackup(id string) error {
	headers, headerErr := list[*Stack](s, "SELECT id, body FROM stacks WHERE id = ?", id)
	provisions, provisionsErr := s.Notes(id).Load(ProvisionPrefix)
	done, doneErr := byKey[stack.Record](s, "SELECT name, body FROM services WHERE stack = ? AND "+isOnceJob, id)
	if err := errors.Join(headerErr, provisionsErr, doneErr, s.Damaged()); err != nil {
		return err
	}
	kept := backup{Provisions: provisions, Done: map[string]stack.Record{}}
	for name, record := range done {
		if record.DoneForGood() {
			kept.Done[name] = record
		}
	}
	if len(headers) > 0 {
		kept.Stack = headers[0]
	}
	data, err := json.Marshal(kept)
	path := filepath.Join(s.home.Backups(), id+".json")
	if old, _ := os.ReadFile(path); err != nil || bytes.Equal(old, data) {
		return err
	}
	return home.ReplaceFile(path, data)
}

// restoreBackups fills a new database with what is known from before it.
func (s *Store) restoreBackups(tx *Tx) {
	entries, _ := os.ReadDir(s.home.Backups()) // a new home has none
	for _, entry := range entries {
		id, whole := strings.CutSuffix(entry.Name(), ".json")
		if !whole {
			continue
		}
		var kept backup
		data, err := os.ReadFile(filepath.Join(s.home.Backups(), entry.Name()))
		if err == nil {
			err = json.Unmarshal(data, &kept)
		}
		if err != nil {
			slog.Warn("cannot read a stack's backup", "stack", id, "error", err)
			continue
		}
		if kept.Stack != nil {
			// Revisions count from 1 again, and a stack whose users are forgotten must not leave for want of them.
			kept.Stack.DownAt, kept.Stack.OnDemand = 0, false
			tx.PutStack(*kept.Stack)
		}
		for key, provision := range kept.Provisions {
			tx.PutNote(id, ProvisionPrefix+key, provision)
		}
		for name, record := range kept.Done {
			tx.PutRecord(id, name, record)
		}
	}
}
