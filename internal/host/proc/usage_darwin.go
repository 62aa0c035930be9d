package proc

import (
	"fmt"
	"os/exec"
	"strconv"
	"time"
)

// Usage returns the processor time of a process and its resident memory. Both are 0 if it has ended.
func Usage(pid int) (cpu time.Duration, memory uint64) {
	out, _ := exec.Command("/bin/ps", "-o", "rss=,time=", "-p", strconv.Itoa(pid)).Output()
	var minutes int
	var seconds float64
	if _, err := fmt.Sscanf(string(out), "%d %d:%f", &memory, &minutes, &seconds); err != nil {
		return 0, 0
	}
	return time.Duration(minutes)*time.Minute + time.Duration(seconds*float64(time.Second)), memory << 10
}

func loadOf(pid int) (Load, bool) {
	cpu, memory := Usage(pid)
	return Load{CPU: cpu}, memory > 0
}
