package home

import (
	"cmp"
	"os"
	"path/filepath"
)

// ReplaceFile writes a private file whole or not at all, even if two processes do so at once. It makes the folder.
func ReplaceFile(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return ReplaceInFolder(path, content)
}

// ReplaceInFolder is ReplaceFile for a process that must not make a deleted folder again.
func ReplaceInFolder(path string, content []byte) error {
	draft, err := os.CreateTemp(filepath.Dir(path), ".draft")
	if err != nil {
		return err
	}
	_, err = draft.Write(content)
	if err = cmp.Or(err, draft.Close()); err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		_ = os.Remove(draft.Name()) // the first error says why
	}
	return err
}
