// Package watch finds out which files changed, and what the `develop.watch` rules of a stack make of that.
// It acts on no instance itself.
package watch

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// Change is what became of one path.
type Change struct {
	Dir, Removed bool
	// Replaces is set where a copy cannot simply be written over: a file became a folder or the reverse, or a
	// folder went and came back.
	Replaces bool
}

// Changes holds the net change of each path.
type Changes map[string]Change

// Add merges changes that came later.
func (c Changes) Add(later Changes) {
	for path, change := range later {
		c.add(path, change)
	}
}

func (c Changes) add(path string, change Change) {
	if earlier, ok := c[path]; ok && !change.Removed {
		change.Replaces = change.Replaces || earlier.Replaces || earlier.Removed && (earlier.Dir || change.Dir)
	}
	c[path] = change
}

// Paths lists the paths, each folder before what it holds.
func (c Changes) Paths() []string { return slices.Sorted(maps.Keys(c)) }

// within reports whether a clean path is root or lies beneath it, and returns the part below root.
func within(root, path string) (rest string, ok bool) {
	if path == root {
		return "", true
	}
	if rest, ok = strings.CutPrefix(path, strings.TrimSuffix(root, "/")); !ok || !strings.HasPrefix(rest, "/") {
		return path, false
	}
	return rest[1:], true
}

func contains(root, path string) bool {
	_, ok := within(root, path)
	return ok
}

// realPath follows the links of as much of a path as exists. The system watches a folder under one name
// only, so every path that is compared with a change goes through here.
func realPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(realPath(parent), filepath.Base(path))
	}
	return path
}
