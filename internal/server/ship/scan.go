package ship

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// ErrSpecialFile is the error for a path that is itself a socket, a device or a pipe. Inside a folder those are left out.
var ErrSpecialFile = errors.New("it is a socket, a device or a pipe, which cannot be sent")

// Tree is a file or a folder on the laptop, as it was when it was read. On the server it never changes.
type Tree struct {
	// Path is the one that was given.
	Path string
	// Digest covers names, modes, links and contents, but neither times nor owners.
	Digest string
	// Size is the sum of its files' sizes.
	Size int64

	sum      sum
	root     string
	manifest manifest
	// stamps has one for each entry.
	stamps []stamp
}

// Tree reads a file or a folder, and hashes what has changed since the last time. It follows a link only at path itself.
func (s *Sender) Tree(path string) (*Tree, error) {
	tree := &Tree{Path: path}
	err := tree.list()
	if err == nil {
		err = tree.hash(s.CacheDir)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s for the server: %w", path, err)
	}
	tree.sum = tree.manifest.digest()
	tree.Digest = tree.sum.String()
	return tree, nil
}

func (t *Tree) list() (err error) {
	if t.root, err = filepath.Abs(t.Path); err != nil {
		return err
	}
	if t.root, err = filepath.EvalSymlinks(t.root); err != nil {
		return err
	}
	err = filepath.WalkDir(t.root, func(path string, found fs.DirEntry, err error) error {
		if err != nil || found.Type()&^keptMode != 0 {
			return err
		}
		var stat unix.Stat_t
		if err := unix.Lstat(path, &stat); err != nil {
			return &fs.PathError{Op: "lstat", Path: path, Err: err}
		}
		name, err := filepath.Rel(t.root, path)
		e := entry{Path: rawPath(name), Mode: found.Type() | fs.FileMode(stat.Mode).Perm(), UID: int(stat.Uid), GID: int(stat.Gid)}
		switch {
		case found.Type() == fs.ModeSymlink: // whose own mode differs between systems, and means nothing
			var target string
			target, err = os.Readlink(path)
			e.Mode, e.Target = fs.ModeSymlink, rawPath(target)
		case !found.IsDir():
			e.Content.Size = stat.Size
			t.Size += stat.Size
		case stat.Mode&unix.S_ISVTX != 0:
			e.Mode |= fs.ModeSticky
		}
		t.manifest, t.stamps = append(t.manifest, e), append(t.stamps, stampOf(&stat))
		return err
	})
	if err == nil && len(t.manifest) == 0 {
		return ErrSpecialFile
	}
	return err
}

func (t *Tree) hash(cacheDir string) error {
	cache := openStampCache(cacheDir, t.root)
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range t.manifest {
		e := &t.manifest[i]
		if !e.Mode.IsRegular() {
			continue
		}
		var known bool
		if e.Content.Sum, known = cache.sums[t.stamps[i]]; known {
			continue
		}
		group.Go(func() error {
			hash := sha256.New()
			err := t.copyFile(hash, i, 0)
			hash.Sum(e.Content.Sum[:0])
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	cache.save(t)
	return nil
}

// copyFile writes an entry's content from an offset on, and fails if the file is no longer as it was listed.
func (t *Tree) copyFile(to io.Writer, i int, offset int64) error {
	path := filepath.Join(t.root, string(t.manifest[i].Path))
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := io.Copy(to, io.NewSectionReader(file, offset, t.manifest[i].Content.Size-offset)); err != nil {
		return err
	}
	var stat unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &stat); err != nil {
		return err
	}
	// The time of change also moves with a new hard link. The server checks the content in any case.
	if now, then := stampOf(&stat), t.stamps[i]; now.Size != then.Size || now.Modified != then.Modified || now.Inode != then.Inode {
		return fmt.Errorf("%s changed while it was being read; run the command again", path)
	}
	return nil
}
