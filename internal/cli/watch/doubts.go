package watch

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"tutti/internal/stack"
)

// Reading is a project as it was read at one moment, with the files that it came from.
type Reading struct {
	Stack *stack.Stack
	Files Snapshot
}

// Doubts holds the content of each file that looked half-saved, and when it was last saved then.
type Doubts map[string]doubt

type doubt struct {
	Version
	damage Damage
}

// Raise objects to a reading that is valid, but looks like an accident. A later save of the same content confirms it.
func (d Doubts) Raise(good, next Reading) error {
	for _, path := range slices.Sorted(maps.Keys(next.Files)) {
		damage := next.Files[path].DamageSince(good.Files[path])
		if damage == Intact || damage == Shortened && !breaksOffInService(good.Stack, next.Stack) {
			delete(d, path)
			continue
		}
		witness := path
		if damage == Missing {
			witness = next.Stack.Files[0]
		}
		seen := Version{Content: next.Files[path].Content, Saved: next.Files[witness].Saved}
		if doubted, ok := d[path]; ok && doubted.damage == damage && doubted.Content == seen.Content && seen.Saved.After(doubted.Saved) {
			continue
		}
		d[path] = doubt{seen, damage}
		return fmt.Errorf("%s %s, as if half-saved; if that is meant, save %s again", DescribePaths(next.Stack.Dir, path), damage, DescribePaths(next.Stack.Dir, witness))
	}
	return nil
}

// breaksOffInService tells a file that was cut from one whose last services were deleted: it loses services,
// and a part of one that stays.
func breaksOffInService(was, now *stack.Stack) bool {
	lost, altered := false, false
	for name, service := range was.Services {
		lost = lost || now.Services[name] == nil
		altered = altered || now.Services[name] != nil && stack.DigestOf(now.Services[name]) != stack.DigestOf(service)
	}
	return lost && altered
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
