package proc

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// ParseSignal reads a signal as Docker does: SIGTERM, term or 15.
func ParseSignal(name string) (syscall.Signal, error) {
	if n, err := strconv.Atoi(name); err == nil && n > 0 && n <= 64 {
		return syscall.Signal(n), nil
	}
	if signal := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(name), "SIG")); signal != 0 {
		return signal, nil
	}
	return 0, fmt.Errorf("%q is no signal; use a name such as SIGTERM, or a number", name)
}

// SignalEach signals those of the processes that have not ended.
func SignalEach(processes []Process, signal syscall.Signal) {
	for _, p := range processes {
		if !p.Ended() {
			_ = syscall.Kill(p.PID, signal) // it may have just ended
		}
	}
}

// ExitCode gives the code that a shell reports for a status: 128 plus the signal, if one ended the process.
func ExitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}
