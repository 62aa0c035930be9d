package home

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// RemoveWhole is os.RemoveAll for a folder that counts as complete because it is there. A kill leaves all of it in its
// place or nothing, and the next call clears up.
func RemoveWhole(path string) error {
	aside := path + "~"
	if err := os.RemoveAll(aside); err != nil {
		return err
	}
	if err := os.Rename(path, aside); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.RemoveAll(aside)
}

// Empty deletes all that a folder holds.
func Empty(folder string) error {
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(filepath.Join(folder, entry.Name())))
	}
	return err
}
