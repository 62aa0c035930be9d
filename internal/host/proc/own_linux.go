package proc

import (
	"os"

	"golang.org/x/sys/unix"
)

func niceness() int {
	shifted, _ := unix.Getpriority(unix.PRIO_PROCESS, 0) // it cannot fail for the caller
	return 20 - shifted
}

// onlyInherited is what taskset, chrt, ionice, choom and a sandbox set. What cannot be read is the same for all.
func onlyInherited() []any {
	const ofProcess = 1 // IOPRIO_WHO_PROCESS
	var cpus unix.CPUSet
	_ = unix.SchedGetaffinity(0, &cpus)
	policy, _, _ := unix.Syscall(unix.SYS_SCHED_GETSCHEDULER, 0, 0, 0)
	ioClass, _, _ := unix.Syscall(unix.SYS_IOPRIO_GET, ofProcess, 0, 0)
	noNewPrivileges, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0)
	oomScore, _ := read(os.Getpid(), "oom_score_adj")
	return []any{cpus, policy, ioClass, noNewPrivileges, oomScore}
}
