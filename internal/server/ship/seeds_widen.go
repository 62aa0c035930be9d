package ship

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// A seed at data/a needs the folder data, which nothing has filled or mounted. A mark in that folder says so, and goes
// wherever the folder does. If the mount is widened to data, the mark lets in all that the laptop has beside data/a.
const unfilledMark = ".tutti-unfilled"

// seedState is what the server has at a path.
type seedState int

const (
	absent seedState = iota
	unfilled
	// filled is the containers' from then on, with whatever they have deleted from it.
	filled
)

func (r seedRoot) stateOf(name string) (seedState, error) {
	info, err := r.Lstat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return absent, nil
	case errors.Is(err, fs.ErrPermission): // a container has taken over a folder above it
		return filled, nil
	case err == nil && info.IsDir():
		if _, err := r.Lstat(path.Join(name, unfilledMark)); err == nil {
			return unfilled, nil
		}
	}
	return filled, err
}

// makeParents marks the folders that it makes, but for those inside a filled one, where a container would see the mark.
func (r seedRoot) makeParents(name string) error {
	const draft = seedDraft + "-folder"
	parts := strings.Split(name, "/")
	for depth := 1; depth < len(parts); depth++ {
		folder := path.Join(parts[:depth]...)
		switch state, err := r.stateOf(folder); {
		case err != nil:
			return err
		case state == absent: // it gets its name last, or a kill would leave it looking filled
			if err := errors.Join(r.MkdirAll(draft, 0o755), r.WriteFile(path.Join(draft, unfilledMark), nil, 0o600)); err != nil {
				return err
			} else if err := r.Rename(draft, folder); err != nil {
				return err
			}
		case state == filled && depth > 1: // the first is a project's own folder, and no seed
			return r.MkdirAll(path.Dir(name), 0o755)
		}
	}
	return nil
}

// neverHad leaves out of an unfilled folder's manifest what is filled, so that this need not travel.
func (r seedRoot) neverHad(name string, m manifest) (lacking manifest, _ error) {
	folders := map[string]seedState{}
	for i, e := range m {
		parent, kept := folders[path.Dir(string(e.Path))]
		state := absent
		if i == 0 || parent == unfilled {
			var err error
			if state, err = r.stateOf(path.Join(name, string(e.Path))); err != nil {
				return nil, err
			}
		}
		if i > 0 && (!kept || state == filled || parent == unfilled && path.Base(string(e.Path)) == unfilledMark) {
			continue
		}
		if state == unfilled && !e.Mode.IsDir() { // what the server has beneath it stays
			e = entry{Path: e.Path, Mode: fs.ModeDir | 0o755}
		}
		if e.Mode.IsDir() {
			if folders[string(e.Path)] = state; state == unfilled || parent == unfilled {
				e.Mode |= 0o200 // or nothing could move
			}
		}
		lacking = append(lacking, e)
	}
	return lacking, nil
}

// widen gives an unfilled folder, and those in it, their entries of the draft. The mark goes last, so the next `up` goes on
// after a kill. inner is the folder's path in the manifest.
func (r seedRoot) widen(u *unpacker, name, inner string, m manifest) error {
	folder, draft := path.Join(name, inner), path.Join(seedDraft, inner)
	own, err := fs.ReadDir(r.FS(), folder)
	if err != nil {
		return err
	}
	for _, child := range own {
		state, err := r.stateOf(path.Join(folder, child.Name()))
		if state == unfilled {
			err = r.widen(u, name, path.Join(inner, child.Name()), m)
		}
		if err != nil {
			return err
		}
	}
	if i := slices.IndexFunc(m, func(e entry) bool { return string(e.Path) == inner }); i >= 0 {
		for _, e := range m[i+1:] {
			child := path.Base(string(e.Path))
			if path.Dir(string(e.Path)) != inner || slices.ContainsFunc(own, func(d fs.DirEntry) bool { return d.Name() == child }) {
				continue
			}
			if err := r.Rename(path.Join(draft, child), path.Join(folder, child)); err != nil {
				return err
			}
		}
		if err := errors.Join(u.finishNamed(folder, accessFor(m[i], self(), u.rights)), u.syncs.Wait()); err != nil {
			return err
		}
	}
	return r.Remove(path.Join(folder, unfilledMark))
}
