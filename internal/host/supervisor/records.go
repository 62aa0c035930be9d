package supervisor

import (
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"tutti/internal/host/home"
)

func recordsDir(dir string) string { return filepath.Join(dir, "processes") }

func recordPath(dir, id string) string { return filepath.Join(recordsDir(dir), id+".json") }

func writeRecord(dir string, record Record) error {
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return home.ReplaceInFolder(recordPath(dir, record.ID), data)
}

// readRecords also returns the paths of what is no whole record: a write that was never renamed into place, or that a
// power cut tore. It goes on past a file that cannot be read.
func readRecords(dir string) (records []Record, torn []string, err error) {
	entries, err := os.ReadDir(recordsDir(dir))
	for _, entry := range entries {
		var record Record
		path := filepath.Join(recordsDir(dir), entry.Name())
		switch data, readErr := os.ReadFile(path); {
		case readErr != nil:
			err = errors.Join(err, readErr)
		case json.Unmarshal(data, &record) != nil || record.ID+".json" != entry.Name():
			torn = append(torn, path)
		default:
			records = append(records, record)
		}
	}
	return records, torn, err
}

// restore writes the records again after the supervisor's folder was deleted. What was logged until now is lost.
func (s *supervisor) restore() error {
	errs := []error{os.MkdirAll(recordsDir(s.dir), 0o700)}
	s.mu.Lock()
	instances := slices.Collect(maps.Values(s.instances))
	s.mu.Unlock()
	for _, i := range instances {
		i.mu.Lock()
		if !i.record.Removed {
			i.log.Reopen()
			errs = append(errs, writeRecord(s.dir, i.record))
		}
		i.mu.Unlock()
	}
	return errors.Join(errs...)
}
