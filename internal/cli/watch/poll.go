package watch

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const pollInterval = 250 * time.Millisecond

// poller stands in for kqueue where that is blind. On macOS, fsnotify finds new files by listing a folder and opening
// each entry, and gives up in silence at the first that cannot be opened, such as a dangling link. The files after it
// are then never reported. Only such folders are polled.
type poller struct {
	notifier
	mu sync.Mutex
	// blind holds the last listing of each such folder, and nil for one that has not been listed yet.
	blind   map[string]listing
	watched map[string]bool
}

type listing map[string]fs.FileInfo

func newPoller(n notifier) *poller {
	return &poller{notifier: n, blind: map[string]listing{}, watched: map[string]bool{}}
}

func list(dir string) listing {
	found := listing{}
	entries, _ := os.ReadDir(dir) // one that has gone has none
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			found[filepath.Join(dir, entry.Name())] = info
		}
	}
	return found
}

func cannotOpen(path string) bool {
	if unix.Access(path, unix.R_OK) == nil {
		return false
	}
	_, err := os.Lstat(path)
	return err == nil
}

func (p *poller) Add(dir string) error {
	err := p.notifier.Add(dir)
	p.mu.Lock()
	defer p.mu.Unlock()
	if entries := list(dir); slices.ContainsFunc(slices.Collect(maps.Keys(entries)), cannotOpen) {
		p.blind[dir], err = entries, nil // a ring of links fails the watch as well
	}
	if err == nil {
		p.watched[dir] = true
	}
	return err
}

func (p *poller) Remove(dir string) error {
	p.mu.Lock()
	delete(p.blind, dir)
	delete(p.watched, dir)
	p.mu.Unlock()
	return p.notifier.Remove(dir)
}

// notice is told of each event. A link that is made dangling, or loses its target, is the last that its folder reports.
func (p *poller) notice(path string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	dir := filepath.Dir(path)
	if _, known := p.blind[dir]; !known && p.watched[dir] && cannotOpen(path) {
		p.blind[dir] = nil
	}
}

// changed returns the entries of the blind folders that differ from the last look.
func (p *poller) changed() (paths []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for dir, before := range p.blind {
		now := list(dir)
		for path, info := range now {
			// What is within a folder is that folder's own to report.
			if was := before[path]; was == nil || !os.SameFile(was, info) || !info.IsDir() && differ(was, info) {
				paths = append(paths, path)
			}
		}
		for path := range before {
			if now[path] == nil {
				paths = append(paths, path)
			}
		}
		p.blind[dir] = now
	}
	return paths
}

func differ(a, b fs.FileInfo) bool {
	return !os.SameFile(a, b) || a.Size() != b.Size() || a.Mode() != b.Mode() || !a.ModTime().Equal(b.ModTime())
}
