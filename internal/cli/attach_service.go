package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	mobyterm "github.com/moby/term"
	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"tutti/internal/daemon"
	"tutti/internal/host/terminal"
	"tutti/internal/source/intent"
	"tutti/internal/stack"
	"tutti/internal/target"
)

const defaultDetachKeys = "ctrl-p,ctrl-q"

// serviceAttachment is one run of `attach`.
type serviceAttachment struct {
	*app
	index             int
	detachKeys        string
	noStdin, sigProxy bool

	instance stack.Instance
	stdio    target.Stdio
	// keyboard is set if standard input is a terminal that is read.
	keyboard bool
}

func (a *app) attachCommand() *cobra.Command {
	t := &serviceAttachment{app: a}
	command := &cobra.Command{
		Use:   "attach SERVICE",
		Short: "Connect this terminal to a running service",
		Long: `Show a service's recent and further output, and give it the keyboard if it has stdin_open. A debugger also
wants tty. The detach keys leave it running. If it ends first, attach exits with its code.`,
		Example: `  tutti attach api
  tutti attach --index 2 --detach-keys ctrl-x worker
  tutti attach --no-stdin --sig-proxy=false api`,
		Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeFirstService,
		RunE: a.runOnStack(func(ctx context.Context, at intent.Place, args []string) error { return t.attach(ctx, at, args[0]) }),
	}
	flags := command.Flags()
	indexFlag(flags, &t.index)
	flags.StringVar(&t.detachKeys, "detach-keys", "", "the keys that leave it running (default: Docker's detachKeys, or "+defaultDetachKeys+")")
	flags.BoolVar(&t.noStdin, "no-stdin", false, "do not read standard input")
	flags.BoolVar(&t.sigProxy, "sig-proxy", true, "pass signals such as Ctrl-C on to a service that has no tty")
	return command
}

func (t *serviceAttachment) attach(ctx context.Context, at intent.Place, service string) error {
	t.detachKeys = cmp.Or(t.detachKeys, daemon.DetachKeys(t.caller.Connection), defaultDetachKeys)
	keys, err := mobyterm.ToBytes(t.detachKeys)
	if err != nil {
		return stack.Invalidf("cannot read the detach keys %q; write single characters or the likes of ctrl-x, with commas between them", t.detachKeys)
	}
	status, instances, err := t.runningInstances(ctx, at, service, t.index)
	if err != nil {
		return err
	}
	t.instance = instances[0].Instance
	sessions, err := daemon.OpenSessions(t.caller.Home, at.Ref, status, t.instance.Kind)
	if err != nil {
		return err
	}
	defer sessions.Close()
	attacher, can := sessions.(target.Attacher)
	if !can {
		return stack.Invalidf("attach does not work on this target; use `tutti logs -f %s` or `tutti exec`", service)
	}
	if t.stdio, err = attacher.Stdio(ctx, t.instance); err != nil {
		return err
	}
	t.keyboard = !t.noStdin && isTerminal(os.Stdin) && terminal.InForeground(syscall.Stdin)
	t.introduce()

	code, err := t.connect(attacher, keys)
	switch {
	case errors.Is(err, errDetached):
		t.console.sayf("Detached from %s.", t.instance.Name)
		return nil
	case errors.Is(err, syscall.EPIPE):
		return exitCode(128 + syscall.SIGPIPE)
	case err != nil:
		return err
	}
	if isTerminal(os.Stderr) {
		t.console.sayf("%s exited with code %d.", t.instance.Name, code)
	}
	if code != 0 {
		return exitCode(code)
	}
	return nil
}

// proxiesSignals is false with a terminal, which makes signals of keys itself.
func (t *serviceAttachment) proxiesSignals() bool { return t.sigProxy && !t.stdio.TTY }

func (t *serviceAttachment) introduce() {
	if !t.noStdin && !t.stdio.OpenStdin {
		t.console.warn(t.instance.Service + " takes no input; set `stdin_open: true` on it, and `tty: true` for a debugger")
	}
	if !t.keyboard {
		return
	}
	line := fmt.Sprintf("Attached to %s. Detach with %s", t.instance.Name, t.detachKeys)
	if t.proxiesSignals() || t.stdio.TTY && t.stdio.OpenStdin {
		line += "; ctrl-c goes to the service"
	}
	if t.stdio.OpenStdin && t.instance.Kind != stack.Process { // an engine logs only whole lines
		line += ". If you see no prompt, press Enter"
	}
	t.console.sayf("%s.", line)
}

var errDetached = errors.New("detached")

// connect returns when the service ends, the user detaches or a signal comes, with the terminal as it was.
func (t *serviceAttachment) connect(attacher target.Attacher, keys []byte) (int, error) {
	ctx, leave := context.WithCancelCause(t.takeSignals())
	defer leave(nil)
	streams := target.Streams{Out: os.Stdout, Err: os.Stderr, Signals: t.sortSignals(ctx, leave)}
	if t.keyboard {
		restore, err := t.takeKeyboard(keys)
		if err != nil {
			return 0, err
		}
		defer restore()
	}
	streams.In = t.input(ctx, keys, leave)
	screen := terminal.NewScreen(os.Stdout)
	if isTerminal(os.Stdout) {
		streams.Out = screen
	}
	if t.stdio.TTY {
		streams.Terminal = followWindow()
	}

	var code int
	done := make(chan error, 1)
	go func() {
		var err error
		code, err = attacher.Attach(ctx, t.instance, streams, t.detachKeys)
		screen.Restore()
		done <- err
	}()
	select {
	case err := <-done:
		if err != nil {
			return 0, cmp.Or(context.Cause(ctx), err)
		}
		return code, nil
	case <-ctx.Done():
	}
	select {
	case <-done:
	case <-time.After(stallTime):
	}
	return 0, context.Cause(ctx)
}

// stallTime is how long a detachment waits for a service that reads no input, or a reader that takes no output.
const stallTime = 2 * time.Second

// sortSignals returns those that are for the service. Any other ends the attachment.
func (t *serviceAttachment) sortSignals(ctx context.Context, leave context.CancelCauseFunc) <-chan os.Signal {
	// A reader that leaves must not end tutti before it has restored the terminal.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signal.Notify(t.signals, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2)
	inWindow := isTerminal(os.Stdin) || isTerminal(os.Stdout)
	proxied := make(chan os.Signal, 8)
	go func() {
		for {
			select {
			case received := <-t.signals:
				// A window that is closed must not take the service along.
				if !t.proxiesSignals() || received == syscall.SIGHUP && inWindow {
					leave(exitCode(128 + received.(syscall.Signal)))
				} else if len(proxied) < cap(proxied) {
					proxied <- received
				}
			case <-ctx.Done():
				return
			}
		}
	}()
	return proxied
}

// takeKeyboard hands every key to a service that reads a terminal. For any other, this terminal goes on editing lines and
// making signals, and only lets the detach keys through at once.
func (t *serviceAttachment) takeKeyboard(detachKeys []byte) (restore func(), err error) {
	if t.stdio.TTY && t.stdio.OpenStdin {
		return makeRaw()
	}
	return terminal.Change(syscall.Stdin, func(settings *unix.Termios) {
		settings.Iflag &^= unix.IXON
		settings.Lflag &^= unix.ECHOCTL
		settings.Cc[unix.VEOL] = detachKeys[len(detachKeys)-1]
	})
}

// input returns what the service is to read, if anything, and leaves at the detach keys. Data from a pipe is searched for
// those only if the service has a terminal, as the engine would.
func (t *serviceAttachment) input(ctx context.Context, keys []byte, leave context.CancelCauseFunc) io.Reader {
	switch {
	case !t.keyboard && (t.noStdin || !t.stdio.OpenStdin || isTerminal(os.Stdin)):
		return nil
	case !t.keyboard && !t.stdio.TTY:
		return os.Stdin
	}
	typed := &typeAhead{ctx: ctx, leave: leave, chunks: make(chan []byte, 4096)}
	go typed.fill(mobyterm.NewEscapeProxy(os.Stdin, keys), t.keyboard && !t.stdio.TTY)
	if !t.stdio.OpenStdin {
		go func() { _, _ = io.Copy(io.Discard, typed) }() // it ends with the attachment
		return nil
	}
	return typed
}

// typeAhead holds keys for a service that is not reading, so that the detach keys are seen even then.
type typeAhead struct {
	ctx    context.Context
	leave  context.CancelCauseFunc
	chunks chan []byte
	unread []byte
}

// fill closes the chunks at the detach keys. With editsLines the end of the input is only a Ctrl-D, after which more can come.
func (a *typeAhead) fill(keys io.Reader, editsLines bool) {
	for buffer := make([]byte, 4<<10); a.ctx.Err() == nil; {
		n, err := keys.Read(buffer)
		if n > 0 {
			a.chunks <- append([]byte(nil), buffer[:n]...)
		}
		if _, detached := errors.AsType[mobyterm.EscapeError](err); detached {
			close(a.chunks)
			time.AfterFunc(stallTime, func() { a.leave(errDetached) })
			return
		}
		if err != nil && !(editsLines && errors.Is(err, io.EOF) && isTerminal(os.Stdin)) { //nolint:staticcheck // it reads better this way
			return
		}
	}
}

// Read detaches only when it is asked for more, by which time what was typed before the detach keys has been passed on.
func (a *typeAhead) Read(data []byte) (int, error) {
	if len(a.unread) == 0 {
		select {
		case a.unread = <-a.chunks:
		case <-a.ctx.Done():
			return 0, io.EOF
		}
		if a.unread == nil {
			a.leave(errDetached)
			return 0, io.EOF
		}
	}
	n := copy(data, a.unread)
	a.unread = a.unread[n:]
	return n, nil
}
