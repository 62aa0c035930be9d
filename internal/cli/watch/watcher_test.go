package watch

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fsnotify/fsnotify"
)

// await takes changes until they add up to the wanted ones, whose paths start from dir.
func await(t *testing.T, w *Watcher, dir string, want Changes) {
	t.Helper()
	got := Changes{}
	for deadline := time.After(time.Minute); !maps.Equal(got, want); {
		select {
		case <-w.Ready():
		case <-deadline:
			t.Fatalf("got %v, want %v", got, want)
		}
		changes, err := w.Take()
		must(t, err)
		for path, change := range changes {
			got.Add(Changes{strings.TrimPrefix(path, dir+"/"): change})
		}
	}
}

func watcherOf(t *testing.T, scope Scope) *Watcher {
	t.Helper()
	w, err := NewWatcher()
	must(t, err)
	t.Cleanup(w.Close)
	must(t, w.SetScope(scope))
	return w
}

func TestWatcherFollowsATree(t *testing.T) {
	dir := realPath(t.TempDir())
	at := func(name string) string { return filepath.Join(dir, name) }
	w := watcherOf(t, ScopeOf(at("p/src")))
	folder, gone, goneFolder := Change{Dir: true}, Change{Removed: true}, Change{Dir: true, Removed: true}

	write(t, dir, "p/src/a/b/f", "1")
	await(t, w, at("p"), Changes{"src": folder, "src/a": folder, "src/a/b": folder, "src/a/b/f": {}})

	write(t, dir, "p/src/a/b/f~", "2")
	must(t, os.Rename(at("p/src/a/b/f~"), at("p/src/a/b/f")))
	await(t, w, at("p/src"), Changes{"a/b/f": {}})

	must(t, os.Rename(at("p/src/a"), at("p/src/z")))
	await(t, w, at("p/src"), Changes{"a": goneFolder, "a/b": goneFolder, "a/b/f": gone, "z": folder, "z/b": folder, "z/b/f": {}})
	write(t, dir, "p/src/z/b/f", "3")
	await(t, w, at("p/src"), Changes{"z/b/f": {}})

	must(t, os.RemoveAll(at("p/src/z/b")))
	write(t, dir, "p/src/z/b", "now a file")
	await(t, w, at("p/src"), Changes{"z/b": {Replaces: true}, "z/b/f": gone})

	must(t, os.RemoveAll(at("p")))
	await(t, w, at("p"), Changes{"src": goneFolder, "src/z": goneFolder, "src/z/b": gone})
	write(t, dir, "p/src/back", "")
	await(t, w, at("p"), Changes{"src": folder, "src/back": {}})
}

func TestWatcherFollowsALinkedFile(t *testing.T) {
	dir := realPath(t.TempDir())
	write(t, dir, "shared/env", "1")
	must(t, os.Symlink("shared/env", dir+"/.env"))
	w := watcherOf(t, ScopeOf(dir+"/.env"))
	write(t, dir, "shared/env", "2")
	await(t, w, dir, Changes{"shared/env": {}})
}

func TestNewScopeLosesNoChangeAndInventsNone(t *testing.T) {
	dir := realPath(t.TempDir())
	write(t, dir, "left/f", "")
	write(t, dir, "entered/f", "")
	w := watcherOf(t, ScopeOf(dir+"/kept", dir+"/left"))
	write(t, dir, "kept", "")
	must(t, w.SetScope(ScopeOf(dir+"/kept", dir+"/entered")))
	await(t, w, dir, Changes{"kept": {}})
}

func TestWiderAndNarrowerScopesKeepWhatTheyShare(t *testing.T) {
	dir := realPath(t.TempDir())
	for i := range 2000 { // more than one read of the folder gives
		write(t, dir, fmt.Sprint("p/many/file-", i), "")
	}
	write(t, dir, "p/a/inner/gone", "")
	tree := newTree(deaf{})
	_, err := tree.setScope(ScopeOf(dir + "/p/a/inner"))
	must(t, err)
	must(t, os.Remove(dir+"/p/a/inner/gone"))
	changes, err := tree.setScope(ScopeOf(dir + "/p"))
	must(t, err)
	same(t, changes, Changes{dir + "/p/a/inner/gone": {Removed: true}})

	must(t, os.Rename(dir+"/p/many", dir+"/away"))
	changes, err = tree.rescan(hints{dir + "/p/many": false})
	must(t, err)
	same(t, len(changes), 2001)

	write(t, dir, "p/a/new", "")
	write(t, dir, "p/outside", "")
	changes, err = tree.setScope(ScopeOf(dir + "/p/a"))
	must(t, err)
	same(t, changes, Changes{dir + "/p/a/new": {}})
}

// The watcher's source watches nothing here, so that it is as silent as kqueue is in such a folder.
func TestAFolderWithADanglingLinkIsPolled(t *testing.T) {
	dir := realPath(t.TempDir())
	write(t, dir, "src/sound/f", "")
	must(t, os.Symlink("nowhere", dir+"/src/a-link"))
	source, err := fsnotify.NewWatcher()
	must(t, err)
	polled := newPoller(deaf{})
	w := newWatcher(source, polled)
	t.Cleanup(w.Close)
	must(t, w.SetScope(ScopeOf(dir+"/src")))
	w.tree.folders[dir+"/src/sound"].listed = time.Now().Add(time.Hour) // f is too young to be told from a change

	write(t, dir, "src/new", "1")
	await(t, w, dir, Changes{"src/new": {}})
	write(t, dir, "src/new", "22")
	await(t, w, dir, Changes{"src/new": {}})
	must(t, os.Remove(dir+"/src/new"))
	await(t, w, dir, Changes{"src/new": {Removed: true}})

	// A sound folder is polled from the event of its first such link.
	must(t, os.Symlink("nowhere", dir+"/src/sound/a-link"))
	write(t, dir, "src/sound/later", "")
	polled.notice(dir + "/src/sound/a-link")
	await(t, w, dir, Changes{"src/sound/a-link": {}, "src/sound/later": {}})
}

// deaf is a notifier that reports nothing, and fails each watch with err.
type deaf struct{ err error }

func (d deaf) Add(string) error  { return d.err }
func (deaf) Remove(string) error { return nil }

func TestRescanMakesUpForLostEvents(t *testing.T) {
	dir := realPath(t.TempDir())
	for _, name := range []string{"same", "edited", "deleted"} {
		write(t, dir, name, "1")
	}
	tree := newTree(deaf{})
	_, err := tree.setScope(ScopeOf(dir))
	must(t, err)
	// A file that is known only by its name counts as changed by a write, but not by times from before the listing.
	tree.folders[dir].listed = time.Now().Add(time.Hour)
	changes, err := tree.rescan(hints{dir + "/absent": false, dir + "/same": true})
	must(t, err)
	same(t, changes, Changes{dir + "/same": {}})
	changes, err = tree.rescan(hints{everything: false})
	must(t, err)
	same(t, changes, Changes{})

	write(t, dir, "edited", "22")
	write(t, dir, "new", "")
	must(t, os.Remove(dir+"/deleted"))
	changes, err = tree.rescan(hints{everything: false})
	must(t, err)
	same(t, changes, Changes{dir + "/edited": {}, dir + "/new": {}, dir + "/deleted": {Removed: true}})
}

func TestFilesThatWereOnlyListedAreNotMissed(t *testing.T) {
	for name, c := range map[string]struct {
		change func(t *testing.T, dir string)
		// age is how long after the change the listing seems to be, as with a file system whose clock lags.
		age time.Duration
	}{
		"an edit that keeps the size and the time": {change: func(t *testing.T, dir string) {
			write(t, dir, "src/a/f", "2")
			must(t, os.Chtimes(dir+"/src/a/f", time.Unix(1, 0), time.Unix(1, 0)))
		}},
		"an older folder in its place": {age: time.Hour, change: func(t *testing.T, dir string) {
			must(t, os.Rename(dir+"/src", dir+"/away"))
			must(t, os.Rename(dir+"/other", dir+"/src"))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			dir := realPath(t.TempDir())
			write(t, dir, "other/a/f", "2")
			write(t, dir, "src/a/f", "1")
			tree := newTree(deaf{})
			_, err := tree.setScope(ScopeOf(dir + "/src"))
			must(t, err)
			tree.folders[dir+"/src/a"].listed = tree.folders[dir+"/src/a"].listed.Add(c.age)
			c.change(t, dir)
			changes, err := tree.rescan(hints{everything: false})
			must(t, err)
			same(t, changes, Changes{dir + "/src/a/f": {}})
		})
	}
}

func TestLimitOfWatchesNamesItsHint(t *testing.T) {
	tree := newTree(deaf{syscall.ENOSPC})
	if _, err := tree.setScope(ScopeOf(t.TempDir())); err == nil || !strings.Contains(err.Error(), "max_user_watches") {
		t.Fatalf("got %v", err)
	}
}
