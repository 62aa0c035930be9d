package cli

import (
	"errors"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"tutti/internal/host/terminal"
)

// The keys of an attached `up`.
const (
	keyDetach = 'd'
	keyWatch  = 'w'
)

// errToWatch ends an attachment whose user goes on with `up --watch`.
var errToWatch = errors.New("watch")

// menuFlag is nil unless --menu was given.
type menuFlag struct{ on *bool }

func (m *menuFlag) register(flags *pflag.FlagSet) {
	flags.VarPF(parsed{"bool", func(value string) error {
		on, err := strconv.ParseBool(value)
		m.on = &on
		return err
	}}, "menu", "", "on a terminal, take keys to detach and to watch (default: COMPOSE_MENU, or true)").NoOptDefVal = "true"
}

func (m menuFlag) wanted(variable string) bool {
	if m.on != nil {
		return *m.on
	}
	on, err := strconv.ParseBool(variable)
	return on || err != nil
}

// openMenu returns the keys as they are pressed, or nil if there is no menu. Ctrl-C stays a signal.
func (t *attachment) openMenu() (_ <-chan byte, restore func()) {
	in := int(os.Stdin.Fd())
	// A job in the background would be suspended for touching the terminal.
	foreground, _ := unix.IoctlGetInt(in, unix.TIOCGPGRP) // 0 if it is none
	if foreground != syscall.Getpgrp() || !t.console.live || !isTerminal(os.Stdout) || t.flags.aborts() ||
		!t.flags.menu.wanted(t.wanted.Project.Variable("COMPOSE_MENU")) {
		return nil, func() {}
	}
	restore, err := terminal.Change(in, func(settings *unix.Termios) {
		settings.Lflag &^= unix.ICANON | unix.ECHO
		settings.Cc[unix.VMIN], settings.Cc[unix.VTIME] = 1, 0
	})
	if err != nil {
		return nil, func() {}
	}
	// After Ctrl-Z and `bg`, a read then fails and does not suspend tutti again.
	signal.Ignore(syscall.SIGTTIN, syscall.SIGTTOU)
	keys := make(chan byte, 1)
	go func() {
		for key := make([]byte, 1); key[0] != keyDetach && key[0] != keyWatch; {
			if _, err := os.Stdin.Read(key); err != nil {
				return
			} else if key[0] == '\n' { // people press Enter to set lines of the log apart
				t.console.say("\n")
			} else if key[0] == keyDetach || key[0] == keyWatch {
				keys <- key[0]
			}
		}
	}()
	paint := t.console.err.paint
	t.console.sayf("%s detach   %s watch files   %s stop", paint(bold, string(keyDetach)), paint(bold, string(keyWatch)), paint(bold, "Ctrl-C"))
	return keys, restore
}
