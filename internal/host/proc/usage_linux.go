package proc

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Usage returns the processor time of a process and of the children that it has waited for, and its memory.
// Shared pages count in proportion, so that a sum over forked workers is right. Both are 0 if it has ended.
func Usage(pid int) (cpu time.Duration, memory uint64) {
	stat, _ := read(pid, "stat")
	load, _ := ParseLoad(string(stat))
	rollup, _ := os.ReadFile(path(pid, "smaps_rollup"))
	for line := range strings.Lines(string(rollup)) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == "Pss:" {
			kibibytes, _ := strconv.ParseUint(fields[1], 10, 64)
			memory = kibibytes << 10
		}
	}
	return load.CPU, memory
}

// loadOf looks at each thread, since a process's own state is only that of its first.
func loadOf(pid int) (Load, bool) {
	stat, _ := read(pid, "stat")
	load, ok := ParseLoad(string(stat))
	if !ok || load.Runnable || load.threads == 1 {
		return load, ok
	}
	threads, _ := os.ReadDir(path(pid, "task"))
	load.Runnable = slices.ContainsFunc(threads, func(thread os.DirEntry) bool {
		stat, _ := read(pid, "task/"+thread.Name()+"/stat")
		own, _ := ParseLoad(string(stat))
		return own.Runnable
	})
	return load, true
}
