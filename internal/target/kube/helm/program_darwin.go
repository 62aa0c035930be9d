package helm

import "syscall"

// boundToParent cannot bind it here, so a helm outlives a daemon that is killed.
func boundToParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
