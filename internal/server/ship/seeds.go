package ship

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// seedDraft is the name, in the root, of the seed that is being made.
const seedDraft = ".tutti-draft"

// seedRoot is the folder beneath which seeds are made. Containers write there, so a path may hold their links.
type seedRoot struct{ *os.Root }

func (r *Receiver) openSeeds() (seedRoot, error) {
	if err := makePrivate(r.seedRoot); err != nil {
		return seedRoot{}, err
	}
	root, err := os.OpenRoot(r.seedRoot)
	return seedRoot{root}, err
}

func (r seedRoot) relative(path rawPath) string {
	if name, err := filepath.Rel(r.Name(), string(path)); err == nil && filepath.IsAbs(string(path)) {
		return name
	}
	return filepath.Clean(string(path))
}

// find returns a seed's name in the root, and what is there.
func (r seedRoot) find(path rawPath) (name string, state seedState, err error) {
	name = r.relative(path)
	if first, _, _ := strings.Cut(name, "/"); !filepath.IsLocal(name) || first == "." || strings.HasPrefix(first, seedDraft) {
		return "", absent, fmt.Errorf("%q is not beneath %s", path, r.Name())
	}
	state, err = r.stateOf(name)
	return name, state, err
}

// fill needs the filesLock, and all the blobs. A seed is a copy, since containers write to it.
func (r seedRoot) fill(path rawPath, m manifest, from store) error {
	draft := filepath.Join(r.Name(), seedDraft)
	if err := removeTree(draft); err != nil {
		return err
	}
	defer removeTree(draft)                        //nolint:errcheck // the next seed tries again
	if m[0].Mode.IsDir() && m[0].Mode&0o200 == 0 { // or it could not move to another folder
		m = slices.Clone(m)
		m[0].Mode |= 0o200
	}
	u := &unpacker{root: r.Root, rights: toWrite}
	u.place = func(name string, content blob, a access) error { return u.copy(from.find(content), name, a) }
	if err := u.unpack(seedDraft, m); err != nil {
		return err
	}
	name, state, err := r.find(path)
	if err != nil || state == filled {
		return err
	} else if state == unfilled {
		return r.widen(u, name, ".", m)
	}
	if err := r.makeParents(name); err != nil {
		return err
	}
	// Neither of these replaces content that has appeared since.
	if m[0].Mode.IsDir() {
		err = r.Rename(seedDraft, name)
	} else {
		err = r.Link(seedDraft, name)
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}
