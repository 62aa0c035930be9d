package proc

import (
	"errors"
	"syscall"
)

// Ended reports whether the process is known to be over. One that this user may not see is neither that nor Alive.
func (id Identity) Ended() bool {
	p, err := Find(id.PID)
	if err != nil {
		return errors.Is(syscall.Kill(id.PID, 0), syscall.ESRCH)
	}
	return p.Identity != id || p.Zombie
}
