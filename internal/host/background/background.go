// Package background runs tutti's own long-lived processes: the daemon, the gateway, and each stack's supervisor.
// Each is this binary in another mode, starts on demand, exists once, and speaks JSON over HTTP on a unix
// socket that only its user can reach.
package background

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Process names one background process by the folder that holds its socket, lock and log.
type Process struct {
	Dir  string
	Name string
	// File names its socket, lock and log, if Name does not.
	File string
	// Args start it.
	Args []string
	// Version is what it answers to the handshake.
	Version string
	// Check, if set, can refuse a start before anything is written to the folder.
	Check func() error
}

func (p Process) file(extension string) string {
	return filepath.Join(p.Dir, cmp.Or(p.File, p.Name)+extension)
}

// ErrNotRunning means that nothing listens on the socket.
var ErrNotRunning = errors.New("not running")

// Dial connects to the process's socket.
func (p Process) Dial(ctx context.Context) (conn net.Conn, err error) {
	for {
		err = Sparingly(ctx, func() error {
			conn, err = DialSocket(ctx, p.file(".sock"))
			return err
		})
		switch {
		case errors.Is(err, syscall.ENOENT), errors.Is(err, syscall.ECONNREFUSED):
			return nil, fmt.Errorf("the %s is %w", p.Name, ErrNotRunning)
		case !errors.Is(err, syscall.EAGAIN): // a full backlog empties by itself
			return conn, err
		}
		if err := Sleep(ctx, time.Millisecond); err != nil {
			return nil, err
		}
	}
}

// StartTimeout is how long a start may take on a machine under load.
const StartTimeout = 20 * time.Second

// Start returns once the process listens, starting it if it does not.
func (p Process) Start(ctx context.Context) error {
	for began, pause := time.Now(), time.Duration(0); ; pause = min(2*pause+5*time.Millisecond, 200*time.Millisecond) {
		conn, err := p.Dial(ctx)
		if err == nil {
			return conn.Close()
		}
		if !errors.Is(err, ErrNotRunning) {
			return err
		}
		if time.Since(began) > StartTimeout {
			return fmt.Errorf("the %s did not start in %s; see %s", p.Name, StartTimeout, p.file(".log"))
		}
		if err = Sleep(ctx, pause); err == nil {
			err = RetryCrowded(p.spawnIfMissing)
		}
		if err != nil {
			return err
		}
	}
}

// spawnIfMissing does nothing while another one is on its way in or out, or while StartAsChild has the folder.
func (p Process) spawnIfMissing() error {
	if p.Locked() { // Check must not meet one that is still setting up
		return nil
	}
	dir, err := p.openDir()
	if err != nil {
		return err
	}
	defer dir.Close()
	if syscall.Flock(int(dir.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) != nil || p.Locked() {
		return nil
	}
	return p.spawn()
}

// openDir makes the folder if need be. Whoever spawns a process holds a lock on it until that listens.
func (p Process) openDir() (*os.File, error) {
	if p.Check != nil {
		if err := p.Check(); err != nil {
			return nil, err
		}
	}
	if err := os.MkdirAll(p.Dir, 0o700); err != nil {
		return nil, err
	}
	return os.Open(p.Dir)
}

// Locked reports whether a process holds the lock, which it does from before it listens until it has ended.
func (p Process) Locked() bool {
	lock, err := os.Open(p.file(".lock"))
	if err != nil {
		return false
	}
	defer lock.Close()
	return isHeld(lock)
}

// isHeld shares a file's lock for a moment, to see whether someone has it alone.
func isHeld(file *os.File) bool {
	return cmp.Or(syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB), syscall.Flock(int(file.Fd()), syscall.LOCK_UN)) != nil
}

// lockAlone takes a file's lock, and waits while it is taken unless giveUp says otherwise.
func lockAlone(file *os.File, giveUp func() error) error {
	for {
		if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); !errors.Is(err, syscall.EWOULDBLOCK) {
			return err
		}
		if err := giveUp(); err != nil {
			return err
		}
		time.Sleep(200 * time.Microsecond)
	}
}

// reportVariable tells a spawned process that descriptor 3 takes the outcome of its start.
const reportVariable = "TUTTI_REPORT_START"

func (p Process) spawn() error {
	log, err := p.openLog()
	if err != nil {
		return err
	}
	defer log.Close()
	outcome, report, err := os.Pipe()
	if err != nil {
		return err
	}
	defer outcome.Close()

	withholdDescriptors()
	command := exec.Command(Executable(), p.Args...)
	command.Args[0], command.Dir, command.Env = "tutti", "/", append(ownEnvironment(), reportVariable+"=1")
	command.Stdout, command.Stderr, command.ExtraFiles = log, log, []*os.File{report}
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	err = command.Start()
	report.Close()
	if err != nil {
		return fmt.Errorf("cannot start the %s: %w", p.Name, err)
	}
	go func() { _ = command.Wait() }() // only to reap it; its socket tells whether it lives
	if message, _ := io.ReadAll(outcome); len(message) > 0 {
		return errors.New(string(message))
	}
	return nil
}

func (p Process) openLog() (*os.File, error) {
	const limit = 1 << 20
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND
	if info, err := os.Stat(p.file(".log")); err == nil && info.Size() > limit {
		flags |= os.O_TRUNC
	}
	return os.OpenFile(p.file(".log"), flags, 0o600)
}

// Executable is a path to the running binary, which an upgrade or `go run` may have removed from its place.
func Executable() string {
	path, _ := os.Executable()
	running, err := os.Stat("/proc/self/exe")
	if err != nil {
		return path
	}
	if placed, err := os.Stat(path); err == nil && os.SameFile(running, placed) {
		return path
	}
	return "/proc/self/exe"
}

// withholdDescriptors keeps a pipe inherited from a shell or CI runner out of a process that outlives them,
// where it would make them wait for ever.
func withholdDescriptors() {
	entries, _ := os.ReadDir("/dev/fd")
	for _, entry := range entries {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && fd > 2 {
			syscall.CloseOnExec(fd)
		}
	}
}

// ownEnvironment is what a background process needs for itself. It serves many commands, so it keeps
// nothing else of the one that happened to start it.
func ownEnvironment() []string {
	var kept []string
	for _, entry := range os.Environ() {
		switch key, _, _ := strings.Cut(entry, "="); strings.ToUpper(key) {
		case "PATH", "HOME", "USER", "TMPDIR", "TZ", "SSH_AUTH_SOCK", "SSL_CERT_FILE", "SSL_CERT_DIR",
			"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "GORACE", "GOCOVERDIR":
			kept = append(kept, entry)
		}
	}
	return kept
}

// Sleep waits for d, or returns the cause of ctx's end.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-timer.C:
		return nil
	}
}

// Outlasting returns a context that ends a while after another.
func Outlasting(parent context.Context, by time.Duration) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(parent))
	stop := context.AfterFunc(parent, func() { time.AfterFunc(by, func() { cancel(context.Cause(parent)) }) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}
