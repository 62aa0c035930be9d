package ship

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
	"unicode"

	"tutti/internal/target/local/docker"
)

// resumeWithin is how long a transfer's blobs, and what it has made for a request that never came, are kept.
const resumeWithin = 24 * time.Hour

// Prune removes the trees and images that were sent to dir and that nothing uses, and what cut transfers left over a day
// ago. It never removes a seed, what a container has, or what a running Receiver has been asked about.
//
// inUse visits texts, in any format, that mention the path of each tree and the name of each image that has to stay.
// Prune calls it after it has read the Receivers' leases: a command that ends in between has submitted its request by
// then. If inUse fails, nothing is removed. Without a dir, nothing is called or made.
func Prune(ctx context.Context, dir string, inUse func(visit func(text []byte)) error) error {
	s := store(dir)
	unlock, err := s.lockAlone(ctx, pruneLock)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer unlock()
	trees, images, err := s.unneeded(inUse)
	if err != nil {
		return err
	}
	if connection, known := s.engine(); known && len(trees)+len(images) > 0 {
		engine, err := docker.New(connection, "", nil)
		if err != nil {
			return err
		}
		defer engine.Close()
		if err := spareMounted(ctx, engine, trees); err != nil {
			return err
		}
		// The secrets go first, since images take a while.
		return errors.Join(s.pruneTrees(trees), s.pruneBlobs(), s.pruneImages(ctx, engine, images))
	}
	return errors.Join(s.pruneTrees(trees), s.pruneBlobs())
}

// unneeded returns the keys of the trees that may go, and the names of such images by their keys.
func (s store) unneeded(inUse func(func([]byte)) error) (trees map[string]bool, images map[string]string, _ error) {
	keep, err := s.leased()
	if err != nil {
		return nil, nil, err
	}
	trees, images = map[string]bool{}, map[string]string{}
	// A tree is known by its digest and an image by its tag, since a folder or a repository can be written in several ways.
	keysByWord := map[string][]string{}
	noteTree := func(_, key string) error {
		if new(sum).UnmarshalText([]byte(key)) == nil {
			trees[key], keysByWord[key] = true, []string{key}
		}
		return nil
	}
	noteImage := func(path, key string) error {
		name, err := os.ReadFile(path)
		if tag := string(name[bytes.LastIndexByte(name, ':')+1:]); imageKey(string(name)).String() == key {
			images[key], keysByWord[tag] = string(name), append(keysByWord[tag], key)
		}
		return err
	}
	if err := errors.Join(s.each(treesDir, noteTree), s.each(manifestsDir, noteTree), s.each(imagesDir, noteImage)); err != nil {
		return nil, nil, err
	}
	used := map[string]bool{}
	err = inUse(func(text []byte) {
		for word := range bytes.FieldsFuncSeq(text, endsWord) {
			for _, key := range keysByWord[string(word)] {
				used[key], keep[key] = true, true
			}
		}
	})
	if err != nil {
		return nil, nil, err
	}
	err = s.each(unusedDir, func(path, key string) error {
		if used[key] || isStale(path) {
			return os.Remove(path)
		}
		keep[key] = true
		return nil
	})
	for key := range keep {
		delete(trees, key)
		delete(images, key)
	}
	return trees, images, err
}

// endsWord is true of what no tag has.
func endsWord(r rune) bool {
	return r != '-' && r != '_' && r != '.' && !unicode.IsLetter(r) && !unicode.IsDigit(r)
}

// spareMounted keeps the trees of containers that no revision accounts for, such as one of `run --detach`.
func spareMounted(ctx context.Context, engine *docker.Driver, trees map[string]bool) error {
	if len(trees) == 0 {
		return nil
	}
	paths, err := engine.MountedPaths(ctx)
	for _, path := range paths {
		for name := range strings.SplitSeq(path, "/") {
			delete(trees, name)
		}
	}
	return err
}

func (s store) pruneTrees(keys map[string]bool) (err error) {
	for _, dir := range []string{manifestsDir, treesDir} {
		err = errors.Join(err, removeTree(s.path(dir, draftName)))
		for key := range keys {
			err = errors.Join(err, s.uninstall(dir, key))
		}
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

func (s store) pruneImages(ctx context.Context, engine *docker.Driver, names map[string]string) (err error) {
	for key, name := range names {
		id, _ := engine.ImageID(ctx, name) // the removal reports an engine that fails
		// One that a container still needs goes at a later call.
		removed, failed := engine.RemoveUnused(ctx, name)
		if removed {
			s.forgetDonor(id)
			failed = os.Remove(s.path(imagesDir, key))
		}
		err = errors.Join(err, failed)
	}
	return err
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
