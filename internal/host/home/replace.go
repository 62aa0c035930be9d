package home

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io/fs"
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

// CreateFile writes a private file whole unless it exists, and returns what it holds. Of several processes that do so
// at once, all get the first one's content. It makes the folder.
func CreateFile(path string, content []byte) ([]byte, error) {
	draft := filepath.Join(filepath.Dir(path), ".draft"+rand.Text())
	if err := ReplaceFile(draft, content); err != nil {
		return nil, err
	}
	defer func() { _ = os.Remove(draft) }() // one that stays does no harm
	if err := os.Link(draft, path); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return os.ReadFile(path)
}
