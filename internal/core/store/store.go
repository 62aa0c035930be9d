// Package store keeps tutti's state in SQLite. Only the daemon opens it.
package store

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"tutti/internal/host/home"
)

// migrations take the schema from one version to the next. Released ones never change.
var migrations = []string{`
	CREATE TABLE stacks     (id TEXT PRIMARY KEY, body TEXT NOT NULL) WITHOUT ROWID;
	CREATE TABLE services   (stack TEXT, name TEXT, body TEXT NOT NULL, PRIMARY KEY (stack, name));
	CREATE TABLE revisions  (stack TEXT, number INTEGER, body TEXT NOT NULL, specs TEXT, PRIMARY KEY (stack, number));
	CREATE TABLE steps      (stack TEXT, revision INTEGER, service TEXT, body TEXT NOT NULL, PRIMARY KEY (stack, revision, service));
	CREATE TABLE operations (id TEXT PRIMARY KEY, stack TEXT NOT NULL, body TEXT NOT NULL, request TEXT);
	CREATE TABLE tasks      (operation TEXT, id INTEGER, body TEXT NOT NULL, PRIMARY KEY (operation, id));
	CREATE TABLE events     (id INTEGER PRIMARY KEY AUTOINCREMENT, stack TEXT NOT NULL, body TEXT NOT NULL);
	CREATE INDEX events_of_stack ON events (stack, id);
	CREATE TABLE notes      (stack TEXT, key TEXT, body TEXT NOT NULL, PRIMARY KEY (stack, key)) WITHOUT ROWID;
`}

// How much of each stack's past is kept.
const (
	KeptRevisions  = 20
	KeptOperations = 50
	KeptEvents     = 5000
)

// Store is the open database.
type Store struct {
	db        *sql.DB
	home      home.Dir
	damage    damage
	backingUp sync.Mutex
}

// Open opens the database in a state folder, creating or migrating it as needed. One that is damaged is set aside.
func Open(dir home.Dir) (*Store, error) {
	s, err := openOnce(dir)
	if errors.Is(err, ErrDamaged) {
		return openOnce(dir)
	}
	return s, err
}

func openOnce(dir home.Dir) (*Store, error) {
	if err := CheckFormat(dir); err != nil {
		return nil, err
	}
	s := &Store{home: dir}
	if hasLostItsDatabase(dir.Database()) {
		return nil, s.setAside(errors.New("only its log is left"))
	}
	// SQLite gives its journal the mode of the database, so that is set before it looks.
	file, err := os.OpenFile(dir.Database(), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, dir.Explain(err)
	}
	file.Close()
	// With a write-ahead log, a commit survives any kill without waiting for the disk. A power cut can lose the
	// last ones but not corrupt the file. Holding it exclusively avoids a shared-memory file, which a full disk
	// would refuse just when `down` is needed.
	address := url.URL{Scheme: "file", Path: dir.Database(), RawQuery: "_pragma=busy_timeout(5000)&_pragma=locking_mode(EXCLUSIVE)&_txlock=immediate"}
	db, err := sql.Open("sqlite", address.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	s.db = db
	if err := s.migrate(); err != nil {
		db.Close()
		return nil, err
	}
	return s, nil
}

func (s *Store) migrate() error {
	// In the address, this would meet a damaged file while connecting, and the driver would close it in place.
	if _, err := s.db.Exec("PRAGMA synchronous = NORMAL"); err != nil {
		return s.explain(err)
	}
	var version int
	if err := s.db.QueryRow("PRAGMA user_version").Scan(&version); err != nil {
		return s.explain(err)
	}
	if version < 0 {
		return s.setAside(fmt.Errorf("its format reads as %d", version))
	}
	if version >= len(migrations) { // a newer release may have been killed before its format reached the header
		return refuseNewer(s.home, version)
	}
	if _, err := s.db.Exec("PRAGMA journal_mode = WAL"); err != nil {
		return s.explain(err)
	}
	err := s.Update(func(tx *Tx) {
		for _, migration := range migrations[version:] {
			tx.exec(migration)
		}
		tx.exec(fmt.Sprintf("PRAGMA user_version = %d", len(migrations)))
		if version == 0 {
			s.restoreBackups(tx)
		}
	})
	if err == nil { // CheckFormat does not read the log
		_, err = s.db.Exec("PRAGMA wal_checkpoint")
		err = s.explain(err)
	}
	return err
}

// Close closes the database.
func (s *Store) Close() error { return s.db.Close() }

// explain turns SQLite's codes into the causes that a user can act on.
func (s *Store) explain(err error) error {
	failure, ok := errors.AsType[*sqlite.Error](err)
	if !ok {
		return err
	}
	var disk syscall.Statfs_t
	full := syscall.Statfs(filepath.Dir(s.home.Database()), &disk) == nil && disk.Bavail*uint64(disk.Bsize) < 64<<10
	switch code := failure.Code() & 0xff; {
	case code == sqlite3.SQLITE_FULL, full && (code == sqlite3.SQLITE_IOERR || code == sqlite3.SQLITE_CANTOPEN):
		return s.home.Explain(syscall.ENOSPC)
	case code == sqlite3.SQLITE_READONLY, code == sqlite3.SQLITE_CANTOPEN:
		return s.home.Explain(fmt.Errorf("%w: %w", os.ErrPermission, err))
	case isDamage(failure):
		return s.setAside(err)
	}
	return fmt.Errorf("%s: %w", s.home.Database(), err)
}

// Tx is a set of writes that happen together or not at all. After one fails, the rest do nothing.
type Tx struct {
	tx  *sql.Tx
	err error
	// stale names the stacks whose backups this changes.
	stale map[string]bool
}

// Update runs write in a transaction.
func (s *Store) Update(write func(*Tx)) error {
	if err := s.Damaged(); err != nil {
		return err
	}
	begun, err := s.db.Begin()
	if err != nil {
		return s.explain(err)
	}
	tx := &Tx{tx: begun, stale: map[string]bool{}}
	if write(tx); tx.err != nil {
		_ = begun.Rollback() // SQLite has already done so after some errors
		return s.explain(tx.err)
	}
	if err := begun.Commit(); err != nil {
		return s.explain(err)
	}
	for id := range tx.stale {
		s.renewBackup(id)
	}
	return nil
}

func (t *Tx) exec(query string, args ...any) {
	if t.err == nil {
		_, t.err = t.tx.Exec(query, args...)
	}
}

func (t *Tx) encode(value any) string {
	data, err := json.Marshal(value)
	t.err = errors.Join(t.err, err)
	return string(data)
}

type row[K, V any] struct {
	key   K
	value V
}

// rows runs a query for a key and a JSON body.
func rows[K, V any](s *Store, query string, args ...any) ([]row[K, V], error) {
	result, err := s.db.Query(query, args...)
	if err != nil {
		return nil, s.explain(err)
	}
	defer result.Close()
	var all []row[K, V]
	for result.Next() {
		var r row[K, V]
		var body []byte
		if err := result.Scan(&r.key, &body); err != nil {
			return nil, s.explain(err)
		}
		if err := json.Unmarshal(body, &r.value); err != nil && !json.Valid(body) {
			return nil, s.setAside(fmt.Errorf("its entry %v is garbled", r.key))
		} else if err != nil {
			return nil, fmt.Errorf("%s holds an entry (%v) that cannot be read: %w", s.home.Database(), r.key, err)
		}
		all = append(all, r)
	}
	return all, s.explain(result.Err())
}

func list[V any](s *Store, query string, args ...any) ([]V, error) {
	found, err := rows[string, V](s, query, args...)
	values := make([]V, len(found))
	for i, r := range found {
		values[i] = r.value
	}
	return values, err
}

func byKey[V any](s *Store, query string, args ...any) (map[string]V, error) {
	found, err := rows[string, V](s, query, args...)
	values := make(map[string]V, len(found))
	for _, r := range found {
		values[r.key] = r.value
	}
	return values, err
}
