package watch

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"
)

const (
	// quietTime gathers the steps of one save, or the files of one checkout, into one batch.
	quietTime = 40 * time.Millisecond
	// longestDelay keeps a file that is written all the time from holding up the others.
	longestDelay = 500 * time.Millisecond
	// maxHints bounds what is held between two scans; beyond it, everything is scanned.
	maxHints = 10_000
)

// Watcher reports the changes within a scope.
type Watcher struct {
	source *fsnotify.Watcher
	ready  chan struct{}

	mu    sync.Mutex
	hints hints

	tree *tree
	// found holds what a change of scope came across.
	found Changes
}

// NewWatcher returns one with an empty scope. Its methods are for one goroutine.
func NewWatcher() (*Watcher, error) {
	source, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, fmt.Errorf("files cannot be watched: %w", withHint(err))
	}
	var polled *poller
	if runtime.GOOS == "darwin" {
		polled = newPoller(source)
	}
	return newWatcher(source, polled), nil
}

// newWatcher takes a poller where source has need of one.
func newWatcher(source *fsnotify.Watcher, polled *poller) *Watcher {
	w := &Watcher{source: source, ready: make(chan struct{}, 1), hints: hints{}, tree: newTree(source), found: Changes{}}
	if polled != nil {
		w.tree.notifier = polled
	}
	go w.listen(polled)
	return w
}

// Close ends the watching.
func (w *Watcher) Close() { _ = w.source.Close() }

// Ready fires when Take may have something.
func (w *Watcher) Ready() <-chan struct{} { return w.ready }

// Take returns the changes since the last call. An error names a new folder that cannot be watched; the
// changes hold all the same.
func (w *Watcher) Take() (Changes, error) {
	w.mu.Lock()
	taken := w.hints
	w.hints = hints{}
	w.mu.Unlock()
	changes := w.found
	w.found = Changes{}
	later, err := w.tree.rescan(taken)
	changes.Add(later)
	return changes, err
}

// SetScope changes what is watched. Coming into the scope, or leaving it, is no change.
func (w *Watcher) SetScope(scope Scope) error {
	changes, err := w.tree.setScope(scope)
	if w.found.Add(changes); len(w.found) > 0 {
		w.signal()
	}
	return err
}

func (w *Watcher) signal() {
	select {
	case w.ready <- struct{}{}:
	default:
	}
}

func (w *Watcher) listen(polled *poller) {
	var quiet, overdue, poll <-chan time.Time
	if polled != nil {
		poll = time.Tick(pollInterval)
	}
	for {
		select {
		case event, open := <-w.source.Events:
			if !open {
				return
			}
			w.hint(filepath.Clean(event.Name), event.Has(fsnotify.Write|fsnotify.Create))
			if polled != nil {
				polled.notice(filepath.Clean(event.Name))
			}
		case <-poll:
			changed := polled.changed()
			for _, path := range changed {
				w.hint(path, false)
			}
			if len(changed) == 0 {
				continue
			}
		case err := <-w.source.Errors:
			if err == nil || errors.Is(err, fsnotify.ErrClosed) {
				return
			}
			w.hint(everything, false) // events were lost, as when the system's queue overflows
		case <-quiet:
			quiet, overdue = nil, nil
			w.signal()
			continue
		case <-overdue:
			quiet, overdue = nil, nil
			w.signal()
			continue
		}
		if quiet = time.After(quietTime); overdue == nil {
			overdue = time.After(longestDelay)
		}
	}
}

func (w *Watcher) hint(path string, written bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.hints) >= maxHints || !filepath.IsAbs(path) {
		path = everything
	}
	w.hints[path] = w.hints[path] || written
}
