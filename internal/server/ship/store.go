package ship

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"tutti/internal/host/background"
	"tutti/internal/host/home"
	"tutti/internal/target"
)

// store is the server's folder.
type store string

// What it holds. A KEY is a tree's digest, or the digest of an image's name.
const (
	// blobs/SUM has arrived whole, and is not used yet; blobs/SUM-SIZE is the start of one.
	blobsDir = "blobs"
	// objects/SUM is a hard link to a file of a tree or of a manifest, by which the next tree finds that content.
	objectsDir = "objects"
	// trees/KEY is what containers mount.
	treesDir = "trees"
	// manifests/KEY/N are the chunks of a tree's manifest. The tree counts only once they are there.
	manifestsDir = "manifests"
	// images/KEY has the name of an image that was loaded here.
	imagesDir = "images"
	// layers/ID describes an image of the engine, whoever put it there.
	layersDir = "layers"
	// unused/KEY marks what has arrived and what no stack has been seen to use.
	unusedDir = "unused"
	// leases/* list the keys that a running command has asked about.
	leasesDir = "leases"
	locksDir  = "locks"

	// engineFile has the connection to the engine that was last sent to.
	engineFile = "engine.json"

	// draftName is that of a tree or a manifest while it is made or removed.
	draftName = ".draft"
)

const (
	// pruneLock is shared by requests, and Prune's alone.
	pruneLock = "prune"
	// filesLock is held while trees and seeds are made.
	filesLock = "files"
)

func (s store) path(parts ...string) string { return filepath.Join(string(s), filepath.Join(parts...)) }

func (s store) create() error {
	if err := makePrivate(string(s)); err != nil {
		return err
	}
	for _, dir := range []string{blobsDir, objectsDir, treesDir, manifestsDir, imagesDir, layersDir, unusedDir, leasesDir, locksDir} {
		if err := os.Mkdir(s.path(dir), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// lock waits for a lock among all processes. No holder waits for the network.
func (s store) lock(name string, how int) (unlock func(), _ error) {
	file, err := os.OpenFile(s.path(locksDir, name), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := flock(file, how); err != nil {
		file.Close()
		return nil, err
	}
	return func() { file.Close() }, nil
}

// lockAlone is lock for a caller that has to be able to give up, as while another process loads a large image.
func (s store) lockAlone(ctx context.Context, name string) (unlock func(), err error) {
	for {
		if unlock, err = s.lock(name, syscall.LOCK_EX|syscall.LOCK_NB); !errors.Is(err, syscall.EWOULDBLOCK) {
			return unlock, err
		} else if err := background.Sleep(ctx, 50*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

func flock(file *os.File, how int) error {
	for {
		if err := syscall.Flock(int(file.Fd()), how); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}

func (s store) hasTree(digest sum) bool {
	return exists(s.path(manifestsDir, digest.String())) && exists(s.path(treesDir, digest.String()))
}

// markUnused gives a new tree or image time to find its stack, as when the link is cut before the request.
func (s store) markUnused(key sum) error {
	return os.WriteFile(s.path(unusedDir, key.String()), nil, 0o600)
}

// noteEngine tells Prune, which may run in another process and environment, where the images and containers are.
func (s store) noteEngine(connection target.Connection) error {
	encoded, err := json.Marshal(connection)
	if noted, _ := os.ReadFile(s.path(engineFile)); err != nil || connection.Host == "" || bytes.Equal(noted, encoded) {
		return err
	}
	return home.ReplaceInFolder(s.path(engineFile), encoded)
}

func (s store) engine() (connection target.Connection, known bool) {
	encoded, _ := os.ReadFile(s.path(engineFile)) // a server with no engine has none
	known = json.Unmarshal(encoded, &connection) == nil
	return connection, known
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// removeTree is os.RemoveAll for a tree whose folders may be read-only.
func removeTree(path string) error {
	if os.RemoveAll(path) == nil {
		return nil
	}
	_ = filepath.WalkDir(path, func(path string, found fs.DirEntry, err error) error {
		if err == nil && found.IsDir() {
			_ = os.Chmod(path, 0o700) // the removal says what is in its way
		}
		return nil
	})
	return os.RemoveAll(path)
}
