package ship

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"tutti/internal/target"
)

// resumeWithin is how long a transfer's blobs, and what it has made for a request that never came, are kept.
const resumeWithin = 24 * time.Hour

// InUse is what the server's stacks, their revisions and their waiting requests name. Both lists may hold anything else.
type InUse struct {
	// Paths are on the server. One that is a tree, or is inside one, keeps it.
	Paths []string
	// Images are names.
	Images []string
}

// Prune removes the trees and images that were sent to dir and that nothing uses, and what cut transfers left over a day
// ago. It never removes a seed, nor what a running Receiver has been asked about.
//
// It calls inUse itself, after it has read the Receivers' leases: a command that ends in between has submitted its
// request by then. If inUse fails, nothing is removed. Without a dir, nothing is called or made.
func Prune(ctx context.Context, dir string, engine target.Connection, inUse func() (InUse, error)) error {
	s := store(dir)
	unlock, err := s.lock(pruneLock, syscall.LOCK_EX)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer unlock()
	keep, err := s.kept(inUse)
	if err != nil {
		return err
	}
	return errors.Join(s.pruneTrees(keep), s.pruneBlobs(), s.pruneImages(ctx, engine, keep))
}

// kept returns the keys of what has to stay.
func (s store) kept(inUse func() (InUse, error)) (map[string]bool, error) {
	keep, err := s.leased()
	if err != nil {
		return nil, err
	}
	named, err := inUse()
	if err != nil {
		return nil, err
	}
	used := map[string]bool{}
	for _, path := range named.Paths {
		// Not by its prefix, since the folder may be known by several paths.
		for _, name := range strings.Split(path, "/") {
			used[name] = true
		}
	}
	for _, name := range named.Images {
		used[imageKey(name).String()] = true
	}
	for key := range used {
		keep[key] = true
	}
	return keep, s.each(unusedDir, func(path, key string) error {
		if used[key] || isStale(path) {
			return os.Remove(path)
		}
		keep[key] = true
		return nil
	})
}

func (s store) pruneTrees(keep map[string]bool) (err error) {
	for _, dir := range []string{manifestsDir, treesDir} {
		err = errors.Join(err, s.each(dir, func(_, name string) error {
			if keep[name] && name != draftName || name != draftName && new(sum).UnmarshalText([]byte(name)) != nil {
				return nil
			}
			return s.uninstall(dir, name)
		}))
	}
	return errors.Join(err, s.each(objectsDir, func(path, name string) error {
		var stat syscall.Stat_t
		if err := syscall.Lstat(path, &stat); err != nil || stat.Nlink > 1 && name != draftName {
			return err
		}
		return os.Remove(path)
	}))
}

func (s store) pruneBlobs() error {
	return s.each(blobsDir, func(path, _ string) error {
		if !isStale(path) {
			return nil
		}
		return os.Remove(path)
	})
}

func (s store) pruneImages(ctx context.Context, connection target.Connection, keep map[string]bool) error {
	var lazy lazyEngine
	defer lazy.close()
	return s.each(imagesDir, func(path, key string) error {
		if keep[key] {
			return nil
		}
		name, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if imageKey(string(name)).String() == key { // or else it is a draft that a kill left
			engine, err := lazy.open(connection)
			if err != nil {
				return err
			}
			// One that a container still needs goes at a later call.
			if removed, err := engine.RemoveUnused(ctx, string(name)); !removed {
				return err
			}
		}
		return os.Remove(path)
	})
}

func isStale(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && time.Since(info.ModTime()) > resumeWithin
}

// each visits all the entries of one of the store's folders, even after an error. One that has gone meanwhile is none.
func (s store) each(dir string, visit func(path, name string) error) error {
	entries, err := os.ReadDir(s.path(dir))
	for _, e := range entries {
		if failed := visit(filepath.Join(s.path(dir), e.Name()), e.Name()); !errors.Is(failed, fs.ErrNotExist) {
			err = errors.Join(err, failed)
		}
	}
	return err
}
