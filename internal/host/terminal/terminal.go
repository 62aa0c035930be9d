// Package terminal changes a terminal's settings, and keeps another program's output from leaving it in disorder.
package terminal

import "golang.org/x/sys/unix"

// Change edits a terminal's settings, and returns a function that puts the earlier ones back.
func Change(terminal int, edit func(*unix.Termios)) (restore func(), err error) {
	saved, err := unix.IoctlGetTermios(terminal, getTermios)
	if err != nil {
		return nil, err
	}
	settings := *saved
	edit(&settings)
	return func() {
		_ = unix.IoctlSetTermios(terminal, setTermios, saved) // it fails only if the terminal is gone
	}, unix.IoctlSetTermios(terminal, setTermios, &settings)
}

// InForeground reports whether this process may read a terminal, or change it, without being suspended for that.
func InForeground(terminal int) bool {
	group, err := unix.IoctlGetInt(terminal, unix.TIOCGPGRP)
	return err != nil || group == unix.Getpgrp() // job control applies only to one's own controlling terminal
}
