package proc

import (
	"fmt"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Describe returns false for a process that has ended.
func Describe(pid int) (Detail, bool) {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return Detail{}, false
	}
	detail := Detail{
		PID: pid, Parent: int(info.Eproc.Ppid), Age: time.Since(time.Unix(info.Proc.P_starttime.Unix())),
		User: userName(info.Eproc.Ucred.Uid), Terminal: "?", Command: strings.Join(Args(pid), " "),
	}
	if detail.CPU, _ = Usage(pid); info.Eproc.Tdev != -1 {
		detail.Terminal = fmt.Sprintf("ttys%03d", unix.Minor(uint64(info.Eproc.Tdev)))
	}
	return detail, true
}
