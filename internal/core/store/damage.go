package store

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"tutti/internal/text"
)

// ErrDamaged means that the database has been set aside, and that the next Open begins a new one.
var ErrDamaged = errors.New("the database was damaged")

// damage is found by the query that meets it, since checking the whole file would slow every start.
type damage struct {
	mu sync.Mutex
	// verdict is the error of every query once the file has been set aside.
	verdict   error
	listeners []func()
}

// OnDamage has stop called once the database has been set aside, before the query that met the damage returns.
func (s *Store) OnDamage(stop func()) {
	s.damage.mu.Lock()
	defer s.damage.mu.Unlock()
	s.damage.listeners = append(s.damage.listeners, stop)
}

// Damaged returns an ErrDamaged once the database has been set aside.
func (s *Store) Damaged() error {
	s.damage.mu.Lock()
	defer s.damage.mu.Unlock()
	return s.damage.verdict
}

// Verify reads the whole database, and sets it aside if any part is damaged.
func (s *Store) Verify() error {
	var verdict string
	if err := s.db.QueryRow(integrityCheck).Scan(&verdict); err != nil {
		return s.explain(err)
	} else if verdict != "ok" {
		return s.setAside(errors.New(text.OneLine(verdict)))
	}
	_, err := s.contents()
	return err
}

const (
	integrityCheck = "PRAGMA integrity_check(1)"
	logSuffix      = "-wal"
)

func isDamage(failure *sqlite.Error) bool {
	switch failure.Code() & 0xff {
	case sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB:
		return true
	case sqlite3.SQLITE_ERROR:
		return strings.Contains(failure.Error(), "unsupported file format") || strings.Contains(failure.Error(), "no such table")
	}
	return false
}

// hasLostItsDatabase reports a log that is all that is left, which SQLite would delete.
func hasLostItsDatabase(path string) bool {
	size := func(path string) int64 {
		if info, err := os.Stat(path); err == nil {
			return info.Size()
		}
		return 0
	}
	return size(path) == 0 && size(path+logSuffix) > 0
}

// setAside renames the database and its log while they are open: SQLite leaves alone a file that has moved,
// where closing it first would fold the log into the damage.
func (s *Store) setAside(cause error) error {
	s.damage.mu.Lock()
	defer s.damage.mu.Unlock()
	if s.damage.verdict != nil {
		return s.damage.verdict
	}
	path := s.home.Database()
	aside := path + ".damaged-" + time.Now().UTC().Format("20060102T150405") + "-" + strings.ToLower(rand.Text()[:6])
	for _, suffix := range []string{"", logSuffix} {
		if err := os.Rename(path+suffix, aside+suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s is damaged (%w), and cannot be set aside: %w", path, cause, s.home.Explain(err))
		}
	}
	s.damage.verdict = fmt.Errorf("%w (%w), and has been set aside as %s", ErrDamaged, cause, aside)
	warning := s.damage.verdict.Error() + "; services go on running, their history starts anew, and `tutti up` takes each stack in again"
	if slog.Warn(warning); s.home.AddPendingWarning(warning) != nil {
		slog.Warn("cannot keep that warning for the next command")
	}
	for _, stop := range s.damage.listeners {
		stop()
	}
	return s.damage.verdict
}
