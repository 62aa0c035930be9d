package watch

import (
	"hash/maphash"
	"time"

	"golang.org/x/sys/unix"
)

// entry is what a tree keeps of a file, a link or a folder. It is small, since there may be a million.
type entry struct {
	// stamp differs for another folder in the same place, and for a file that has changed.
	stamp uint64
	dir   bool
}

// unstamped marks a file that is known only by its name.
const unstamped = 0

var stampSeed = maphash.MakeSeed()

// examine also returns when the system last saw the entry change, which no program can set back. Pipes and devices,
// which cannot be copied, count as missing.
func examine(path string) (e entry, touched time.Time, exists bool) {
	var stat unix.Stat_t
	if unix.Lstat(path, &stat) != nil {
		return entry{}, time.Time{}, false
	}
	facts := unix.Stat_t{Dev: stat.Dev, Ino: stat.Ino}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		e.dir = true
	case unix.S_IFREG, unix.S_IFLNK:
		facts.Size, facts.Mode, facts.Mtim = stat.Size, stat.Mode, stat.Mtim
	default:
		return entry{}, time.Time{}, false
	}
	e.stamp = maphash.Comparable(stampSeed, facts) | 1
	return e, time.Unix(stat.Ctim.Unix()), true
}

// mayFollow reports whether a file's time can stand for a moment after another. The system's clock for files moves in
// ticks, and some file systems round it to seconds.
func mayFollow(touched, moment time.Time) bool {
	precision := 20 * time.Millisecond
	if touched.Nanosecond() == 0 {
		precision = 2 * time.Second
	}
	return touched.Add(precision).After(moment)
}
