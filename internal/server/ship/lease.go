package ship

import (
	"errors"
	"os"
	"strings"
	"sync"
	"syscall"
)

// lease is a file of keys that counts for as long as its process holds a lock on it, so a kill ends it too.
type lease struct {
	mu   sync.Mutex
	file *os.File
	keys map[sum]bool
}

// add needs the shared pruneLock.
func (l *lease) add(s store, keys ...sum) (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var lines strings.Builder
	for _, key := range keys {
		if !l.keys[key] {
			lines.WriteString("\n" + key.String()) // a write that fails halfway spoils no later one
		}
	}
	if lines.Len() == 0 {
		return nil
	}
	if l.file == nil {
		file, err := os.CreateTemp(s.path(leasesDir), "")
		if err != nil {
			return err
		}
		if err := flock(file, syscall.LOCK_EX); err != nil {
			return errors.Join(err, file.Close())
		}
		l.file, l.keys = file, map[sum]bool{}
	}
	if _, err := l.file.WriteString(lines.String()); err != nil {
		return err
	}
	for _, key := range keys {
		l.keys[key] = true
	}
	return nil
}

func (l *lease) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file != nil {
		_ = os.Remove(l.file.Name()) // Prune removes one that stays
		l.file.Close()
		l.file, l.keys = nil, nil
	}
}

// leased returns the keys of all the leases that count, and removes the others. It needs the pruneLock to itself.
func (s store) leased() (map[string]bool, error) {
	keys := map[string]bool{}
	err := s.each(leasesDir, func(path, _ string) error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		if flock(file, syscall.LOCK_SH|syscall.LOCK_NB) == nil {
			return os.Remove(path)
		}
		content, err := os.ReadFile(path)
		for key := range strings.FieldsSeq(string(content)) {
			keys[key] = true
		}
		return err
	})
	return keys, err
}
