package proc

import "golang.org/x/sys/unix"

func niceness() int {
	nice, _ := unix.Getpriority(unix.PRIO_PROCESS, 0) // it cannot fail for the caller
	return nice
}

func onlyInherited() []any { return nil }
