package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"tutti/internal/core"
	"tutti/internal/daemon"
	"tutti/internal/host/terminal"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// streamFlags say how a command in an instance is connected to the user.
type streamFlags struct {
	noTTY, tty, interactive, detach bool
}

func (f *streamFlags) register(flags *pflag.FlagSet) {
	flags.BoolVarP(&f.detach, "detach", "d", false, "run it in the background")
	flags.BoolVarP(&f.noTTY, "no-tty", "T", false, "give it no terminal (default: one if tutti has one)")
	flags.BoolVarP(&f.interactive, "interactive", "i", true, "pass standard input on")
	flags.BoolVarP(&f.tty, "tty", "t", true, "")
	flags.Lookup("tty").Hidden = true
	aliasFlags(flags, map[string]string{"no-TTY": "no-tty"})
	// Whatever follows the service's name belongs to the command.
	flags.SetInterspersed(false)
}

func (f streamFlags) wantsTerminal() bool {
	return !f.noTTY && f.tty && !f.detach && isTerminal(os.Stdin) && isTerminal(os.Stdout)
}

func windowSize() target.Size {
	columns, rows, _ := term.GetSize(int(os.Stdout.Fd())) // 0 by 0 leaves the size to the runtime
	return target.Size{Rows: rows, Columns: columns}
}

// session is a command in an instance. It returns the command's exit code.
type session func(context.Context, target.Sessions, target.Streams) (int, error)

// runSession hands the user's terminal or pipes, and signals, to a session, and returns its code as an error.
func (a *app) runSession(ref core.Ref, status core.Status, kind stack.Kind, f streamFlags, run session) error {
	sessions, err := daemon.OpenSessions(a.caller.Home, ref, status, kind)
	if err != nil {
		return err
	}
	defer sessions.Close()
	ctx := a.takeSignals()
	signal.Notify(a.signals, syscall.SIGHUP, syscall.SIGQUIT)
	streams := target.Streams{Out: os.Stdout, Err: os.Stderr, Signals: a.signals}
	if f.interactive {
		streams.In = os.Stdin
	}
	if f.wantsTerminal() {
		if f.interactive {
			restore, err := makeRaw()
			if err != nil {
				return err
			}
			defer restore()
		}
		streams.Terminal = followWindow()
	}
	code, err := run(ctx, sessions, streams)
	if err != nil || code == 0 {
		return err
	}
	return exitCode(code)
}

func makeRaw() (restore func(), err error) {
	saved, err := term.MakeRaw(syscall.Stdin)
	return func() { _ = term.Restore(syscall.Stdin, saved) }, err // it fails only if the terminal is gone
}

func followWindow() *target.Terminal {
	changes, resized := make(chan os.Signal, 1), make(chan target.Size)
	signal.Notify(changes, syscall.SIGWINCH)
	go func() {
		for range changes {
			if size := windowSize(); size != (target.Size{}) {
				resized <- size
			}
		}
	}()
	return &target.Terminal{Size: windowSize(), Resized: resized}
}

// stopEcho comes before a prompt, so that even an answer that is pasted at once is not shown.
func stopEcho(keyboard int) error {
	_, err := terminal.Change(keyboard, func(settings *unix.Termios) { settings.Lflag &^= unix.ECHO })
	return err
}
