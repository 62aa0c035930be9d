package helm

import "syscall"

// boundToParent ends helm with the daemon, so that it is not still at work when the next one takes over its release.
func boundToParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
}
