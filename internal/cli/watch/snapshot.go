package watch

import (
	"maps"
	"os"
	"slices"
	"time"
)

// Version is a file at one moment. The zero value is a file that is missing.
type Version struct {
	Saved   time.Time
	Content string
}

// Snapshot holds the files that a project is read from, by path.
type Snapshot map[string]Version

const largestSnapshot = 4 << 20

// TakeSnapshot leaves out what is not a plain file of a sensible size.
func TakeSnapshot(paths []string) Snapshot {
	snapshot := Snapshot{}
	for _, path := range paths {
		if info, err := os.Stat(path); err != nil {
			snapshot[path] = Version{}
		} else if info.Mode().IsRegular() && info.Size() <= largestSnapshot {
			if content, err := os.ReadFile(path); err == nil {
				snapshot[path] = Version{info.ModTime(), string(content)}
			}
		}
	}
	return snapshot
}

// Edited lists the files that both snapshots know, and that differ.
func (s Snapshot) Edited(earlier Snapshot) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s)), func(path string) bool {
		was, known := earlier[path]
		return !known || was.Content == s[path].Content && was.Saved.IsZero() == s[path].Saved.IsZero()
	})
}
