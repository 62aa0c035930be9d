package watch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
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
	entries  map[string]fs.FileInfo
	watched  map[string]bool
	// problem is the first folder of a scan that could not be watched.
	problem error
}

func newTree(n notifier) *tree {
	return &tree{notifier: n, entries: map[string]fs.FileInfo{}, watched: map[string]bool{}}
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

// rescan returns how the hinted paths, and all beneath them, differ from the last look.
func (t *tree) rescan(h hints) (Changes, error) {
	t.problem = nil
	before, after := t.forget(h), map[string]fs.FileInfo{}
	for _, root := range t.scope {
		if h.cover(root.Path) {
			t.watchAbove(root.Path)
			t.scan(root.Path, after)
		}
	}
	for path := range h {
		t.scan(path, after)
	}

	changes := Changes{}
	for path, now := range after {
		t.entries[path] = now
		switch was := before[path]; {
		case was == nil:
			changes[path] = Change{Dir: now.IsDir()}
		case was.IsDir() != now.IsDir():
			changes[path] = Change{Dir: now.IsDir(), Replaces: true}
		case !now.IsDir() && (h[path] || differ(was, now)):
			changes[path] = Change{}
		}
	}
	for path, was := range before {
		if after[path] == nil {
			changes[path] = Change{Dir: was.IsDir(), Removed: true}
		}
	}
	return changes, t.problem
}

func differ(a, b fs.FileInfo) bool {
	return !os.SameFile(a, b) || a.Size() != b.Size() || a.Mode() != b.Mode() || !a.ModTime().Equal(b.ModTime())
}

// forget takes out all that the hints cover. Watches go too, since that of a moved folder keeps its old name.
func (t *tree) forget(h hints) map[string]fs.FileInfo {
	forgotten, deep := map[string]fs.FileInfo{}, false
	for path := range h {
		if info := t.entries[path]; info != nil && !info.IsDir() {
			forgotten[path] = info
			delete(t.entries, path)
		} else if info != nil || t.scope.leadsTo(path) {
			deep = true
		}
	}
	if !deep {
		return forgotten
	}
	for path, info := range t.entries {
		if h.cover(path) {
			forgotten[path] = info
			delete(t.entries, path)
		}
	}
	for dir := range t.watched {
		if h.cover(dir) {
			_ = t.notifier.Remove(dir) // the watch of a removed folder is gone already
			delete(t.watched, dir)
		}
	}
	return forgotten
}

// scan watches a folder before it lists it, so that nothing falls between the two.
func (t *tree) scan(path string, found map[string]fs.FileInfo) {
	if found[path] != nil {
		return
	}
	info, err := os.Lstat(path)
	if err != nil || !isCopyable(info) || !t.scope.Covers(path, info.IsDir()) {
		return
	}
	if found[path] = info; !info.IsDir() {
		return
	}
	t.watch(path)
	children, _ := os.ReadDir(path) // what cannot be read cannot be copied or built either
	for _, child := range children {
		t.scan(filepath.Join(path, child.Name()), found)
	}
}

func isCopyable(info fs.FileInfo) bool {
	return info.IsDir() || info.Mode().IsRegular() || info.Mode()&fs.ModeSymlink != 0
}

// watchAbove watches the nearest folder above a root, which sees it come, go or be replaced.
func (t *tree) watchAbove(root string) {
	dir := filepath.Dir(root)
	if _, err := os.Stat(dir); err != nil && dir != everything {
		t.watchAbove(dir)
	}
	t.watch(dir) // if it was missing, it may have come just now
}

func (t *tree) watch(dir string) {
	if t.watched[dir] {
		return
	}
	switch err := t.notifier.Add(dir); {
	case err == nil:
		t.watched[dir] = true
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.ENOTDIR):
	case t.problem == nil:
		t.problem = fmt.Errorf("%s cannot be watched: %w", dir, withHint(err))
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
