package watch

import (
	"maps"
	"os"
	"slices"
	"strings"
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

// Damage is a sign that a save is not finished, though the file may well be valid.
type Damage string

// The signs.
const (
	Intact  Damage = ""
	Missing Damage = "is missing"
	Emptied Damage = "is empty"
	Cut     Damage = "breaks off in the middle of a line"
	// Shortened is the weakest: someone may have deleted the last lines.
	Shortened Damage = "has lost its end"
)

// DamageSince compares a file with its last good version.
func (v Version) DamageSince(good Version) Damage {
	lost, isStart := strings.CutPrefix(good.Content, v.Content)
	switch {
	case v.Saved.IsZero() && !good.Saved.IsZero():
		return Missing
	case !isStart || strings.TrimSpace(lost) == "":
		return Intact
	case strings.TrimSpace(v.Content) == "":
		return Emptied
	case strings.HasSuffix(v.Content, "\n") || lost[0] == '\n' || lost[0] == '\r':
		return Shortened
	case !strings.Contains(lost, "\n"): // the last line was edited, in a file that never had a final newline
		return Intact
	}
	return Cut
}
