package background

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// releaseProgram lets go of the pages of code and constants that the work so far has touched. They are most of a process's
// memory, and an idle one needs few of them. They stay in the system's cache until that has a better use for the room.
func releaseProgram() {
	maps, _ := os.ReadFile("/proc/self/smaps") // without it nothing is released
	for _, m := range cleanMappings(string(maps)) {
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, m.start, m.end-m.start, unix.MADV_DONTNEED) // a refusal leaves them as they are
	}
}

type mapping struct{ start, end uintptr }

// cleanMappings finds the private, read-only mappings of files that have no page of their own, as a loader or a debugger
// leaves where it has written. Only the others can be read again from their files.
func cleanMappings(smaps string) (clean []mapping) {
	var current mapping
	readOnly := false
	for line := range strings.Lines(smaps) {
		switch words := strings.Fields(line); {
		case len(words) < 2:
		case !strings.HasSuffix(words[0], ":"):
			_, err := fmt.Sscanf(words[0], "%x-%x", &current.start, &current.end)
			readOnly = err == nil && (words[1] == "r--p" || words[1] == "r-xp") && len(words) > 5 && strings.HasPrefix(words[5], "/")
		case words[0] == "Anonymous:" || words[0] == "Swap:":
			if readOnly = readOnly && words[1] == "0"; readOnly && words[0] == "Swap:" {
				clean = append(clean, current)
			}
		}
	}
	return clean
}
