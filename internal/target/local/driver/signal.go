package driver

import (
	"cmp"
	"syscall"

	"tutti/internal/host/proc"
)

// IsStopSignal reports whether a signal counts as a stop: as in Docker, the instance's own stop signal and SIGKILL do.
func IsStopSignal(sent, own string) bool {
	signal, _ := proc.ParseSignal(sent) // an unknown one matches nothing
	stop, err := proc.ParseSignal(cmp.Or(own, "SIGTERM"))
	return signal == syscall.SIGKILL || err == nil && signal == stop
}
