// Package filestore keeps copies of the files and folders behind configs and secrets, so that a rollback can mount
// what a revision had.
package filestore

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"tutti/internal/host/home"
	"tutti/internal/stack"
)

// The bounds on the copy of one config or secret.
const (
	MaxSize    = 16 << 20
	MaxEntries = 1000
)

// Store is a folder of one stack's copies. Only its owner can enter it, so a copy can have the mode that the user in
// a container needs.
type Store string

// Path is where the copy of a file is, or would be. Revisions in which the file is the same share it.
func (s Store) Path(file stack.File) string {
	_, name, _ := strings.Cut(stack.DigestOf([]string{file.Source(), file.Digest}), ":")
	return filepath.Join(string(s), name)
}

// Has reports whether there is a copy of a file.
func (s Store) Has(file stack.File) bool {
	_, err := os.Lstat(s.Path(file))
	return err == nil
}

// Put copies a file, provided that it still has its digest. It reports whether the copy is new.
func (s Store) Put(file stack.File) (added bool, _ error) {
	source, err := filepath.EvalSymlinks(file.Source())
	if err != nil {
		return false, err
	}
	entries, err := list(source)
	if err != nil || len(entries) == 0 {
		return false, err
	}
	if s.Has(file) { // a chmod changes no digest, but may be what made the revision work
		return false, copyAccess(entries, s.Path(file))
	}
	if err := os.MkdirAll(string(s), 0o700); err != nil {
		return false, err
	}
	draft := s.Path(file) + ".draft"
	defer os.RemoveAll(draft)
	if err := os.RemoveAll(draft); err != nil {
		return false, err
	}
	for _, e := range entries {
		if err := copyEntry(e, filepath.Join(source, e.name), filepath.Join(draft, e.name)); err != nil {
			return false, err
		}
	}
	if now, err := Digest(source); err != nil || now != file.Digest {
		return false, cmp.Or(err, errors.New("it has changed since the command read it"))
	}
	if err := copyAccess(entries, draft); err != nil {
		return false, err
	}
	return true, os.Rename(draft, s.Path(file))
}

// Prune removes all copies but those whose paths are in keep.
func (s Store) Prune(keep map[string]bool) error {
	entries, err := os.ReadDir(string(s))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, e := range entries {
		if path := filepath.Join(string(s), e.Name()); !keep[path] {
			err = errors.Join(err, home.RemoveWhole(path))
		}
	}
	return err
}

// IsEmpty reports whether there is no copy.
func (s Store) IsEmpty() bool {
	entries, _ := os.ReadDir(string(s)) // most stacks have no such folder
	return len(entries) == 0
}

// entry is a file, a folder or a link, by its path below the source.
type entry struct {
	name string
	info fs.FileInfo
}

// list returns a source's entries, each folder before its own. Devices, pipes and sockets have no content to keep.
func list(source string) (entries []entry, _ error) {
	var size int64
	err := filepath.Walk(source, func(path string, info fs.FileInfo, err error) error {
		if err != nil || info.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 {
			return err
		}
		if entries = append(entries, entry{strings.TrimPrefix(path, source), info}); info.Mode().IsRegular() {
			size += info.Size()
		}
		switch {
		case size > MaxSize:
			return fmt.Errorf("it is larger than %d MiB", MaxSize>>20)
		case len(entries) > MaxEntries+1:
			return fmt.Errorf("it has more than %d entries", MaxEntries)
		}
		return nil
	})
	return entries, err
}

func copyEntry(e entry, from, to string) error {
	switch e.info.Mode().Type() {
	case fs.ModeDir:
		return os.Mkdir(to, 0o700)
	case fs.ModeSymlink: // as in the bind mount, it is followed inside the container
		target, err := os.Readlink(from)
		if err != nil {
			return err
		}
		return os.Symlink(target, to)
	}
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, io.LimitReader(in, MaxSize))
	return errors.Join(err, out.Close())
}

// copyAccess gives a copy the owners and modes of its source. Only root can give a file away, so where the owner is
// lost, all of a container's users may read what that one could.
func copyAccess(entries []entry, root string) error {
	for _, e := range entries {
		path, mode := filepath.Join(root, e.name), e.info.Mode().Perm()
		if info, err := os.Lstat(path); err != nil || info.Mode().Type() != e.info.Mode().Type() || info.Mode().Type() == fs.ModeSymlink {
			continue
		}
		if owner, ok := e.info.Sys().(*syscall.Stat_t); ok && os.Lchown(path, int(owner.Uid), int(owner.Gid)) != nil {
			mode |= (mode>>6 | mode>>3) & 0o5
		}
		if e.info.IsDir() {
			mode |= 0o700 // or it could not be removed
		}
		if err := os.Chmod(path, mode); err != nil {
			return err
		}
	}
	return nil
}
