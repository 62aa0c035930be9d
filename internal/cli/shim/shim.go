// Package shim makes and removes the link by which tutti stands in for Compose.
package shim

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Name is that of Compose's program, which Docker also looks for among its plugins.
const Name = "docker-compose"

// Shim is the place of the link in one folder.
type Shim struct {
	Dir string
	// Program is tutti's own path.
	Program string
}

// Path is where the link goes.
func (s Shim) Path() string { return filepath.Join(s.Dir, Name) }

// Backup is where what was at Path waits. With its dot, Docker does not take it for another plugin.
func (s Shim) Backup() string { return filepath.Join(s.Dir, "."+Name+".before-tutti") }

// Occupant is what is at the link's place.
type Occupant int

// The occupants.
const (
	Nothing Occupant = iota
	Link             // to this tutti or another, which may be gone
	Other            // presumably Compose
)

// Occupant looks at Path.
func (s Shim) Occupant() (Occupant, error) {
	if present, err := exists(s.Path()); !present {
		return Nothing, err
	}
	to, err := os.Readlink(s.Path())
	if err == nil && (filepath.Base(to) == "tutti" || to == s.Program) {
		return Link, nil
	}
	return Other, nil
}

// Install makes the link, and reports whether it has had to move something to Backup. It overwrites nothing but an
// earlier link of its own.
func (s Shim) Install() (movedAside bool, _ error) {
	occupant, err := s.Occupant()
	if err != nil {
		return false, err
	}
	switch occupant {
	case Nothing:
		err = os.MkdirAll(s.Dir, 0o755)
	case Link:
		err = os.Remove(s.Path())
	case Other:
		err = s.moveAside()
	}
	if err != nil {
		return false, err
	}
	if err = os.Symlink(s.Program, s.Path()); err != nil && occupant == Other {
		return false, errors.Join(err, os.Rename(s.Backup(), s.Path()))
	}
	return occupant == Other, err
}

func (s Shim) moveAside() error {
	if isSameFile(s.Path(), s.Program) {
		return fmt.Errorf("%s is this very program, so there is nothing to link", s.Path())
	}
	if taken, err := exists(s.Backup()); err != nil {
		return err
	} else if taken {
		return fmt.Errorf("%s is not tutti's link, and %s holds an earlier one; remove the one that you do not want", s.Path(), s.Backup())
	}
	return os.Rename(s.Path(), s.Backup())
}

// Uninstall removes the link, and puts back what Install moved aside. It leaves anything else as it is.
func (s Shim) Uninstall() (was Occupant, restored bool, err error) {
	if was, err = s.Occupant(); err != nil || was == Other {
		return was, false, err
	}
	switch restored, err = exists(s.Backup()); {
	case restored:
		err = os.Rename(s.Backup(), s.Path())
	case err == nil && was == Link:
		err = os.Remove(s.Path())
	}
	return was, restored, err
}

// exists is also true of a link that leads nowhere.
func exists(path string) (bool, error) {
	_, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

func isSameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
