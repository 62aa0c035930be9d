package ship

import (
	"cmp"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"

	"golang.org/x/sync/errgroup"
)

// syncsAtOnce lets the file system commit many small files together.
const syncsAtOnce = 32

// unpacker makes the entries of a valid manifest beneath a root, and sees them onto the disk: after a power cut, a tree
// that has its name must be whole.
type unpacker struct {
	root   *os.Root
	rights fs.FileMode
	// place makes a regular file.
	place func(name string, content blob, a access) error

	syncs errgroup.Group
}

func (u *unpacker) unpack(top string, m manifest) error {
	u.syncs.SetLimit(syncsAtOnce)
	return cmp.Or(u.create(top, m), u.syncs.Wait())
}

func (u *unpacker) create(top string, m manifest) (err error) {
	server := self()
	for _, e := range m {
		switch name := path.Join(top, string(e.Path)); e.Mode.Type() {
		case fs.ModeDir:
			err = u.root.Mkdir(name, 0o700)
		case fs.ModeSymlink: // as in any bind mount, it is followed inside the container
			err = u.root.Symlink(string(e.Target), name)
		default:
			err = u.place(name, e.Content, accessFor(e, server, u.rights))
		}
		if err != nil {
			return err
		}
	}
	for _, e := range slices.Backward(m) { // last, since a folder may be read-only
		if e.Mode.IsDir() {
			if err := u.finishNamed(path.Join(top, string(e.Path)), accessFor(e, server, u.rights)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (u *unpacker) copy(from, name string, a access) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := u.root.OpenFile(name, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	if _, err := io.Copy(out, in); err != nil {
		out.Close()
		return err
	}
	return u.finish(out, a)
}

func (u *unpacker) finishNamed(name string, a access) error {
	file, err := u.root.Open(name)
	if err != nil {
		return err
	}
	return u.finish(file, a)
}

// finish gives a file its owner and mode, and closes it once it is on the disk.
func (u *unpacker) finish(file *os.File, a access) error {
	if err := a.apply(file); err != nil {
		file.Close()
		return err
	}
	u.syncs.Go(func() error { return cmp.Or(file.Sync(), file.Close()) })
	return nil
}
