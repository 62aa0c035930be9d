package store

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"

	"modernc.org/sqlite"

	"tutti/internal/host/home"
)

// Inspection is what a look at a database has found. Stacks and Notes are empty unless the rest is.
type Inspection struct {
	Stacks []Stack
	// Notes holds each stack's, by its id and their keys.
	Notes map[string]map[string]json.RawMessage
	// Newer is set if a later release wrote it, and Damage holds SQLite's complaint.
	Newer  bool
	Damage string
}

// ErrChanging means that the daemon wrote to the database each time that it was read.
var ErrChanging = errors.New("the daemon keeps writing to it")

// Inspect checks a private copy of the database: the daemon holds the file itself exclusively, and even a reader
// would fold a left-over journal into it.
func Inspect(dir home.Dir) (Inspection, error) {
	scratch, err := os.MkdirTemp("", "tutti-inspect")
	if err != nil {
		return Inspection{}, err
	}
	defer os.RemoveAll(scratch)
	copied := home.Dir(scratch)
	if err := copyAtRest(dir.Database(), copied.Database()); err != nil {
		return Inspection{}, err
	}
	if hasLostItsDatabase(copied.Database()) {
		return Inspection{Damage: "only its log is left"}, nil
	}
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: copied.Database()}).String())
	if err != nil {
		return Inspection{}, err
	}
	defer db.Close()

	var version int
	var verdict string
	if err = db.QueryRow("PRAGMA user_version").Scan(&version); err == nil {
		err = db.QueryRow(integrityCheck).Scan(&verdict)
	}
	failure, isSQLites := errors.AsType[*sqlite.Error](err)
	switch {
	case version > len(migrations), CheckFormat(copied) != nil:
		return Inspection{Newer: true}, nil
	case isSQLites && isDamage(failure):
		return Inspection{Damage: err.Error()}, nil
	case err != nil, version == 0:
		return Inspection{}, err
	case verdict != "ok":
		return Inspection{Damage: verdict}, nil
	}
	found, err := (&Store{db: db, home: copied}).contents()
	if errors.Is(err, ErrDamaged) {
		return Inspection{Damage: "an entry is garbled"}, nil
	}
	return found, err
}

func (s *Store) contents() (Inspection, error) {
	stacks, err := s.Stacks()
	found := Inspection{Stacks: stacks, Notes: map[string]map[string]json.RawMessage{}}
	for _, stored := range stacks {
		if found.Notes[stored.ID], err = s.Notes(stored.ID).Load(""); err != nil {
			break
		}
	}
	return found, err
}

// copyAtRest copies a database with its journal, again and again until neither has changed meanwhile.
func copyAtRest(from, to string) error {
	suffixes := []string{"", logSuffix}
	stamp := func() (all string) {
		for _, suffix := range suffixes {
			if info, err := os.Stat(from + suffix); err == nil {
				all += fmt.Sprintln(suffix, info.Size(), info.ModTime().UnixNano())
			}
		}
		return all
	}
	for range 20 {
		before := stamp()
		for _, suffix := range suffixes {
			if err := copyOrEmpty(from+suffix, to+suffix); err != nil {
				return err
			}
		}
		if stamp() == before {
			return nil
		}
	}
	return ErrChanging
}

func copyOrEmpty(from, to string) error {
	data, err := os.ReadFile(from)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.WriteFile(to, data, 0o600)
}
