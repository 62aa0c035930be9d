package ship

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strconv"
)

// makeTree needs the filesLock, and all the blobs.
func (s store) makeTree(order treeOrder, m manifest) error {
	if m.digest() != order.Digest {
		return errors.New("a manifest does not match its tree's digest")
	}
	if s.hasTree(order.Digest) {
		return nil
	}
	if err := s.markUnused(order.Digest); err != nil {
		return err
	}
	if err := s.install(treesDir, order.Digest, m); err != nil {
		return err
	}
	me := self()
	chunks := manifest{{Path: ".", Mode: fs.ModeDir | 0o700, UID: me.uid, GID: me.gid}}
	for i, chunk := range order.Manifest {
		chunks = append(chunks, entry{Path: rawPath(strconv.Itoa(i)), Mode: 0o600, Content: chunk, UID: me.uid, GID: me.gid})
	}
	return s.install(manifestsDir, order.Digest, chunks)
}

// install unpacks a manifest as a draft, and renames that over whatever a kill has left.
func (s store) install(dir string, key sum, m manifest) error {
	root, err := os.OpenRoot(string(s))
	if err != nil {
		return err
	}
	defer root.Close()
	if err := s.uninstall(dir, key.String()); err != nil {
		return err
	}
	u := &unpacker{root: root, rights: toRead}
	u.place = func(name string, content blob, a access) error { return s.share(u, name, content, a) }
	if err := u.unpack(path.Join(dir, draftName), m); err != nil {
		return errors.Join(err, removeTree(s.path(dir, draftName)))
	}
	return os.Rename(s.path(dir, draftName), s.path(dir, key.String()))
}

// uninstall never leaves half a tree under its name.
func (s store) uninstall(dir, name string) error {
	if err := removeTree(s.path(dir, draftName)); err != nil {
		return err
	}
	if err := os.Rename(s.path(dir, name), s.path(dir, draftName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return removeTree(s.path(dir, draftName))
}

// share makes a file as a hard link to an object, so that a revision takes room only for what has changed.
func (s store) share(u *unpacker, name string, content blob, a access) error {
	from, object := s.find(content), path.Join(objectsDir, content.Sum.String())
	if from != s.path(object) {
		if err := os.Rename(from, s.path(object)); err != nil {
			return err
		}
		if err := u.finishNamed(object, a); err != nil {
			return err
		}
	}
	if info, err := os.Lstat(s.path(object)); err == nil && a.matches(info) && u.root.Link(object, name) == nil {
		return nil
	}
	// Links share their mode, and a file can have only so many. The copy becomes the object, since it will last longer.
	if err := u.copy(s.path(object), name, a); err != nil {
		return err
	}
	spare := path.Join(objectsDir, draftName)
	if _ = u.root.Remove(spare); u.root.Link(name, spare) != nil { // there is none, but after a kill
		return nil // the file system has no hard links
	}
	return u.root.Rename(spare, object)
}
