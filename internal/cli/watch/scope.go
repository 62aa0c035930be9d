package watch

import (
	"path/filepath"
	"slices"
)

// Root is a file, or a folder with all beneath it. It need not exist.
type Root struct {
	Path string
	// Skip, if set, leaves a path out, and a folder with all that it holds.
	Skip func(path string, dir bool) bool
}

// Scope is everything that is watched.
type Scope []Root

// ScopeOf covers each path, and also what it links to. Pipes and devices are left out.
func ScopeOf(paths ...string) Scope {
	var scope Scope
	for _, path := range paths {
		if contains("/dev", path) || contains("/proc", path) {
			continue
		}
		link := filepath.Join(realPath(filepath.Dir(path)), filepath.Base(path))
		for _, name := range slices.Compact([]string{link, realPath(path)}) {
			scope = append(scope, Root{Path: name, Skip: func(path string, _ bool) bool {
				rest, _ := within(name, path)
				return isScratch(rest)
			}})
		}
	}
	return scope
}

// Covers reports whether a change to a path is of interest.
func (s Scope) Covers(path string, dir bool) bool {
	return slices.ContainsFunc(s, func(root Root) bool {
		return contains(root.Path, path) && (root.Skip == nil || !root.Skip(path, dir))
	})
}

// leadsTo reports whether a root is a path or lies beneath it.
func (s Scope) leadsTo(path string) bool {
	return slices.ContainsFunc(s, func(root Root) bool { return contains(path, root.Path) })
}
