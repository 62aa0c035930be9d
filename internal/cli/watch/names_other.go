//go:build !linux

package watch

import (
	"os"
	"strings"
)

// readNames lists a folder's plain files, each ended by a slash, and its other entries.
func readNames(dir string) (files string, others []string) {
	var joined strings.Builder
	children, _ := os.ReadDir(dir) // what cannot be read cannot be copied or built either
	for _, child := range children {
		if child.Type().IsRegular() {
			joined.WriteString(child.Name() + "/")
		} else {
			others = append(others, child.Name())
		}
	}
	return joined.String(), others
}
