package watch

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"tutti/internal/text"
)

// Describe leaves out the folders, unless there is nothing else.
func (c Changes) Describe(dir string) string {
	files := slices.DeleteFunc(c.Paths(), func(path string) bool { return c[path].Dir })
	return cmp.Or(DescribePaths(dir, files...), DescribePaths(dir, c.Paths()...))
}

// DescribePaths names the first path as it is seen from a folder, and counts the others.
func DescribePaths(dir string, paths ...string) string {
	if len(paths) == 0 {
		return ""
	}
	name := paths[0]
	if relative, err := filepath.Rel(dir, name); err == nil && len(relative) < len(name) {
		name = relative
	}
	if len(paths) > 1 {
		name += fmt.Sprintf(" and %d more", len(paths)-1)
	}
	return text.Escape(name)
}
