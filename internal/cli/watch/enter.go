package watch

import (
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"
)

// enter takes in a folder that has come into the scope, with all beneath it. To examine each file would take ten times
// as long as to list it, so a file is known only by its name until there is a reason to look.
func (s *scan) enter(root string) {
	var (
		mu      sync.Mutex
		group   sync.WaitGroup
		helpers = make(chan struct{}, min(runtime.GOMAXPROCS(0), 8))
		// known are the folders beneath that the tree had before.
		known []string
		visit func(dir string)
	)
	visit = func(dir string) {
		mu.Lock()
		if !s.isEntering(dir) {
			known = append(known, dir)
			mu.Unlock()
			return
		}
		f := &folder{listed: time.Now()}
		s.folders[dir], s.listed[dir] = f, true
		s.watch(dir)
		mu.Unlock()

		var others []string
		f.unexamined, others = readNames(dir)
		f.entries = make(map[string]entry, len(others))
		for _, name := range others {
			path := filepath.Join(dir, name)
			e, _, exists := examine(path)
			if !exists {
				continue
			}
			if f.entries[name] = e; !e.dir || !s.scope.Covers(path, true) {
				continue
			}
			select {
			case helpers <- struct{}{}:
				group.Go(func() { visit(path); <-helpers })
			default:
				visit(path)
			}
		}
	}
	visit(root)
	group.Wait()
	for _, dir := range known {
		s.look(dir, false)
	}
}

func (s *scan) isEntering(dir string) bool {
	return s.folders[dir] == nil && !s.earlier.Covers(dir, true)
}

// unpack gives each unexamined file an entry.
func (f *folder) unpack() *folder {
	if f != nil {
		for name := range strings.FieldsFuncSeq(f.unexamined, func(r rune) bool { return r == '/' }) {
			f.entries[name] = entry{stamp: unstamped}
		}
		f.unexamined = ""
	}
	return f
}
