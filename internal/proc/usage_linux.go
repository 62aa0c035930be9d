package proc

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"time"
)

// tick is the unit of the times in /proc, which Linux fixes whatever its own clock rate.
const tick = 10 * time.Millisecond

// Usage returns the processor time of a process and of the children that it has waited for, and its memory.
// Shared pages count in proportion, so that a sum over forked workers is right. Both are 0 if it has ended.
func Usage(pid int) (cpu time.Duration, memory uint64) {
	stat, _ := os.ReadFile(path(pid, "stat"))
	if fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(fields) > 14 {
		for _, field := range fields[11:15] {
			ticks, _ := strconv.Atoi(field)
			cpu += time.Duration(ticks) * tick
		}
	}
	rollup, _ := os.ReadFile(path(pid, "smaps_rollup"))
	for line := range strings.Lines(string(rollup)) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == "Pss:" {
			kibibytes, _ := strconv.ParseUint(fields[1], 10, 64)
			memory = kibibytes << 10
		}
	}
	return cpu, memory
}
