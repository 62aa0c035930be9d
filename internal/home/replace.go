package home

import (
	"cmp"
	"os"
	"path/filepath"
)

// ReplaceFile writes a private file whole or not at all, even if two processes do so at once.
func ReplaceFile(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".draft")
	if err != nil {
		return err
	}
	defer os.RemoveAll(draft.Name())
	_, err = draft.Write(content)
	if err := cmp.Or(err, draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}
