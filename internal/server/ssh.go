package server

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"tutti/internal/stack"
	"tutti/internal/text"
)

// connectTimeout has a host that does not answer named within 5 s. It does not bound a question that ssh asks.
const connectTimeout = 4 * time.Second

// ssh is the user's own program, running the script on a server.
type ssh struct {
	command *exec.Cmd
	in, out *os.File
	lines   *bufio.Reader
	// ended is closed once it has ended, and all that it has said is in remarks.
	ended chan struct{}
	// timedOut is set once it has said so. It has one exit code for all its failures, and translates no message.
	timedOut atomic.Bool

	mu      sync.Mutex
	remarks []string
	// say, while it is set, takes the remarks as they come.
	say func(string)
}

// startSSH passes options that take the place of the user's only where theirs would keep a command from running.
func startSSH(o Options, options ...string) (*ssh, error) {
	program, err := o.Env.LookPath("ssh", ".")
	if err != nil {
		return nil, fmt.Errorf("the target %s needs the program ssh: %w", o.Name, err)
	}
	// Ctrl-C reaches the whole foreground group, and the command needs its connection to cancel what it has begun.
	// ssh stays in that group, where it can ask for a passphrase.
	args := slices.Concat(
		[]string{"-c", `trap "" INT; exec "$0" "$@"`, program, "-T", "-x", "-o", "RemoteCommand=none", "-o", "ClearAllForwardings=yes", "-o", "ServerAliveInterval=30"},
		options, []string{"--", o.Destination, remoteCommand(o.Home)})
	s := &ssh{command: exec.Command("/bin/sh", args...), ended: make(chan struct{})}
	stdin, in, inErr := os.Pipe()
	out, stdout, outErr := os.Pipe()
	defer stdin.Close()
	defer stdout.Close()
	s.in, s.out, s.lines = in, out, bufio.NewReaderSize(out, 64<<10)
	// A master connection that ssh leaves behind can keep its standard error open.
	s.command.Env, s.command.Stdin, s.command.Stdout, s.command.WaitDelay = o.Env, stdin, stdout, 200*time.Millisecond
	remarks := text.NewTranscript(s.note)
	s.command.Stderr = remarks
	if err := cmp.Or(inErr, outErr); err != nil {
		return nil, err
	} else if err := s.command.Start(); err != nil {
		return nil, errors.Join(err, in.Close(), out.Close())
	}
	go func() {
		defer close(s.ended)
		_ = s.command.Wait() // its remarks say more than its code
		remarks.Lines()
	}()
	return s, nil
}

func (s *ssh) note(line string) {
	if strings.Contains(strings.ToLower(line), "timed out") {
		s.timedOut.Store(true)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.say != nil {
		s.say(line)
	} else {
		const most = 24 // the warning about a changed host key has about 15
		s.remarks = append(s.remarks[max(0, len(s.remarks)-most):], line)
	}
}

// passOn gives say the remarks so far, and those to come. nil keeps those for an error again.
func (s *ssh) passOn(say func(string)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.say = say; say != nil {
		for _, line := range s.remarks {
			say(line)
		}
		s.remarks = nil
	}
}

// Write and Close make it a session's way out. Closing the way in too ends a read that nothing else would.
func (s *ssh) Write(data []byte) (int, error) { return s.in.Write(data) }
func (s *ssh) Close() error                   { return errors.Join(s.in.Close(), s.out.Close()) }

// kill returns ssh's last words.
func (s *ssh) kill() string {
	s.Close()
	select {
	case <-s.ended:
	case <-time.After(500 * time.Millisecond):
		_ = s.command.Process.Kill() // it may have just ended
		<-s.ended
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var said strings.Builder
	for _, line := range s.remarks {
		said.WriteString("\n  " + text.Escape(line))
	}
	return said.String()
}

// exitOwnError is the code with which ssh tells its own failure from a remote command's.
const exitOwnError = 255

// failure explains an end that came before the agent's greeting.
func (s *ssh) failure(o Options) error {
	said := s.kill()
	if s.command.ProcessState.ExitCode() == exitOwnError {
		return &stack.UnreachableError{Message: fmt.Sprintf("ssh cannot reach or log in to %s:%s\nCheck the `host` of the target %s; `ssh %[1]s` has to work first.", o.Destination, cmp.Or(said, " see its message above."), o.Name)}
	}
	return &stack.UnreachableError{Message: fmt.Sprintf("tutti cannot run on %s:%s", o.Destination, cmp.Or(said, " its account has to be able to run `sh`"))}
}

// usersTimeout returns the ConnectTimeout of the user's configuration, or 0.
func usersTimeout(ctx context.Context, o Options) time.Duration {
	program, _ := o.Env.LookPath("ssh", ".") // it has just run
	command := exec.CommandContext(ctx, program, "-G", "--", o.Destination)
	command.Env = o.Env
	settings, _ := command.Output() // without them there is none
	_, rest, _ := strings.Cut(string(settings), "\nconnecttimeout ")
	value, _, _ := strings.Cut(rest, "\n")
	seconds, _ := strconv.Atoi(value) // or "none"
	return time.Duration(seconds) * time.Second
}
