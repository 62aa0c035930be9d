package proc

import (
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Describe returns false for a process that has ended.
func Describe(pid int) (Detail, bool) {
	var uptime unix.Timespec
	var folder unix.Stat_t
	stat, err := read(pid, "stat")
	if err != nil || unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime) != nil || unix.Stat(path(pid, ""), &folder) != nil {
		return Detail{}, false
	}
	detail, ok := ParseDetail(string(stat), strings.Join(Args(pid), " "), time.Duration(uptime.Nano()))
	detail.User = userName(folder.Uid)
	return detail, ok
}
