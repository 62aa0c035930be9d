package watch

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// notifier is the part of fsnotify that a tree needs.
type notifier interface {
	Add(dir string) error
	Remove(dir string) error
}

// tree remembers what a scope held when it was last looked at. An event is only a hint to look again, so a
// moved folder or a lost event costs a scan and never a change.
type tree struct {
	notifier notifier
	scope    Scope
	folders  map[string]*folder
	watched  map[string]bool
}

// folder also holds entries that the scope leaves out, since it is cheaper to keep a name than to match it.
type folder struct {
	entries map[string]entry
	// unexamined names the files that have no entry yet, as readNames does.
	unexamined string
	// listed is when it was first looked at.
	listed time.Time
}

func newTree(n notifier) *tree {
	return &tree{notifier: n, folders: map[string]*folder{}, watched: map[string]bool{}}
}

func (t *tree) folderAt(dir string) *folder {
	if t.folders[dir] == nil {
		t.folders[dir] = &folder{entries: map[string]entry{}, listed: time.Now()}
	}
	return t.folders[dir].unpack()
}

// hints are the paths to look at again. True marks one that is known to have been written, which its size
// and time may be too coarse to show.
type hints map[string]bool

const everything = string(filepath.Separator)

func (h hints) cover(path string) bool {
	for ; ; path = filepath.Dir(path) {
		if _, ok := h[path]; ok || path == everything {
			return ok
		}
	}
}

// scan is one look at some of a tree.
type scan struct {
	*tree
	hints hints
	// earlier is the scope of the last look. What it did not cover has not changed.
	earlier Scope
	listed  map[string]bool
	changes Changes
	// problem is the first folder that could not be watched.
	problem error
}

// rescan returns how the hinted paths, and all beneath them, differ from the last look.
func (t *tree) rescan(h hints) (Changes, error) {
	s := t.scan(h, t.scope)
	return s.changes, s.problem
}

// setScope returns the changes that it comes across in what both scopes cover.
func (t *tree) setScope(scope Scope) (Changes, error) {
	earlier := t.scope
	t.scope = scope
	s := t.scan(hints{everything: false}, earlier)
	maps.DeleteFunc(t.folders, func(dir string, _ *folder) bool { return !s.listed[dir] && !scope.leadsTo(dir) })
	return s.changes, s.problem
}

func (t *tree) scan(h hints, earlier Scope) *scan {
	s := &scan{tree: t, hints: h, earlier: earlier, listed: map[string]bool{}, changes: Changes{}}
	// The watch of a moved folder keeps its old name, so all go before any is made.
	for dir := range t.watched {
		if h.cover(dir) {
			_ = t.notifier.Remove(dir) // the watch of a removed folder is gone already
			delete(t.watched, dir)
		}
	}
	for _, root := range t.scope {
		if h.cover(root.Path) {
			s.watchAbove(root.Path)
			s.look(root.Path, false)
		}
	}
	for path := range h {
		if t.scope.Covers(path, true) || t.scope.Covers(path, false) {
			s.look(path, false)
		}
	}
	return s
}

// look compares one path, and all beneath it. swapped is set where another folder has taken the place of its own.
func (s *scan) look(path string, swapped bool) {
	if s.listed[path] {
		return
	}
	now, touched, exists := examine(path)
	if !exists {
		s.remove(path)
		return
	}
	parent, name := s.folderAt(filepath.Dir(path)), filepath.Base(path)
	was, existed := parent.entries[name]
	written := s.hints[path]
	switch {
	case !existed:
		s.report(path, Change{Dir: now.dir})
	case was.dir != now.dir:
		s.remove(path)
		s.report(path, Change{Dir: now.dir})
	case now.dir:
	case written, was.stamp == unstamped && (swapped || mayFollow(touched, parent.listed)), was.stamp != unstamped && was != now:
		s.report(path, Change{})
	}
	if parent.entries[name] = now; now.dir && s.scope.Covers(path, true) {
		s.list(path, existed && was != now)
	}
}

// list watches a folder before it lists it, so that nothing falls between the two.
func (s *scan) list(dir string, swapped bool) {
	if s.isEntering(dir) {
		s.enter(dir)
		return
	}
	s.listed[dir] = true
	s.watch(dir)
	children, _ := os.ReadDir(dir) // what cannot be read cannot be copied or built either
	f := s.folderAt(dir)
	for name := range f.entries {
		if _, found := slices.BinarySearchFunc(children, name, func(c fs.DirEntry, name string) int { return strings.Compare(c.Name(), name) }); !found {
			s.remove(filepath.Join(dir, name))
		}
	}
	for _, child := range children {
		s.look(filepath.Join(dir, child.Name()), swapped)
	}
}

// remove forgets a path that has gone, and all beneath it.
func (s *scan) remove(path string) {
	if f := s.folders[path].unpack(); f != nil {
		for name := range f.entries {
			s.remove(filepath.Join(path, name))
		}
		delete(s.folders, path)
	}
	if parent, name := s.folders[filepath.Dir(path)].unpack(), filepath.Base(path); parent != nil {
		if was, existed := parent.entries[name]; existed {
			delete(parent.entries, name)
			s.report(path, Change{Dir: was.dir, Removed: true})
		}
	}
}

func (s *scan) report(path string, change Change) {
	if s.earlier.Covers(path, change.Dir) && s.scope.Covers(path, change.Dir) {
		s.changes.add(path, change)
	}
}

// watchAbove watches the nearest folder above a root, which sees it come, go or be replaced.
func (s *scan) watchAbove(root string) {
	dir := filepath.Dir(root)
	if _, err := os.Stat(dir); err != nil && dir != everything {
		s.watchAbove(dir)
	}
	s.watch(dir) // if it was missing, it may have come just now
}

func (s *scan) watch(dir string) {
	if s.watched[dir] {
		return
	}
	switch err := s.notifier.Add(dir); {
	case err == nil:
		s.watched[dir] = true
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.ENOTDIR):
	case s.problem == nil:
		s.problem = fmt.Errorf("%s cannot be watched: %w", dir, withHint(err))
	}
}

func withHint(err error) error {
	switch {
	case errors.Is(err, syscall.ENOSPC):
		return errors.New("the system's limit of watched folders is reached; `ignore` large ones such as node_modules, or run `sudo sysctl fs.inotify.max_user_watches=524288`")
	case errors.Is(err, syscall.EMFILE):
		return errors.New("the system's limit of watchers or open files is reached; run `sudo sysctl fs.inotify.max_user_instances=1024` on Linux, or raise `ulimit -n`")
	}
	return err
}
