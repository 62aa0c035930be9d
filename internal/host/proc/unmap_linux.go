package proc

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// UnmapProgram lets go of the pages of this program's file that have been read so far. Those that are needed again
// come back from the page cache.
func UnmapProgram() {
	self, err := os.Readlink("/proc/self/exe")
	if err != nil {
		return
	}
	mappings, _ := read(os.Getpid(), "smaps")
	var start, end uintptr
	readOnly := false
	for line := range strings.Lines(string(mappings)) {
		switch fields := strings.Fields(line); {
		case len(fields) < 2:
		case !strings.HasSuffix(fields[0], ":"):
			_, err := fmt.Sscanf(fields[0], "%x-%x", &start, &end)
			readOnly = err == nil && !strings.Contains(fields[1], "w") && strings.HasSuffix(line, " "+self+"\n")
		// A page that a loader or a debugger has changed is anonymous, and could not be read again.
		case readOnly && fields[0] == "Anonymous:":
			readOnly = fields[1] == "0"
		case readOnly && fields[0] == "Swap:" && fields[1] == "0":
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_DONTNEED) // it is only advice
		}
	}
}
