package server

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"

	"tutti/internal/host/background"
	"tutti/internal/host/home"
	"tutti/internal/stack"
)

// Daemon is the server's own.
type Daemon interface {
	// Dial starts it if need be.
	Dial(context.Context) (net.Conn, error)
	// Operation returns one as it stands, or nil if the daemon knows of none with that id.
	Operation(ctx context.Context, id string) (*stack.Operation, error)
}

// Agent is the server's end of one link.
type Agent struct {
	Hello
	Daemon Daemon
	// Transfers answers the calls that are not the agent's own.
	Transfers http.Handler
	// HasImage asks the server's engine. KeepImage also keeps the image for as long as the agent lives.
	HasImage, KeepImage imageQuestion
	// Wake starts the daemon if need be, and has it look at its stacks.
	Wake func(context.Context)
	// OwnerOf asks the daemon whose a stack is. It returns nil for no one's.
	OwnerOf func(ctx context.Context, stack string) *stack.Checkout

	session *session
	// endLease is set once it holds an interception's lease.
	endLease atomic.Pointer[func()]
	// turns holds how to end each turn, by its operation.
	turns sync.Map
}

type imageQuestion func(ctx context.Context, name string) (there bool, _ error)

// ErrUpgrade says that the laptop has a later tutti. The agent's process has to exit with ExitToUpgrade.
var ErrUpgrade = errors.New("a later tutti is on its way")

// serversPatience is longer than the laptop's, whose command may have been suspended.
const serversPatience = 2 * time.Minute

// Serve greets the laptop, and returns when that has gone.
func (a *Agent) Serve(ctx context.Context, in io.Reader, out io.WriteCloser) error {
	a.Unseen = a.unseen(ctx)
	greeting, _ := json.Marshal(a.Hello) // plain data always marshals
	if _, err := fmt.Fprintf(out, "\n%s%s\n", helloMark, greeting); err != nil {
		return err
	}
	// No frame of a session starts as that line does.
	lines := bufio.NewReaderSize(in, 64<<10)
	if first, err := lines.Peek(1); err != nil {
		return nil // the command needed no more than the greeting
	} else if first[0] == upgradeLine[0] {
		_, _ = lines.ReadString('\n') // the script notices a laptop that has gone
		return ErrUpgrade
	}
	a.forgetShown()
	defer a.endInterception(ctx)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var err error
	// A laptop whose lid has closed must not keep the next deploy waiting, nor keep a service's traffic.
	a.session, err = newSession(yamux.Server, lines, out, serversPatience, func() {
		if a.abandonTurns(); a.endLease.Load() != nil {
			out.Close() // one that comes back must find the link lost, and not the service taken from it
			cancel()
		}
	})
	if err != nil {
		return err
	}
	calls := &handOver{conns: make(chan net.Conn), done: ctx.Done()}
	own := &http.Server{Handler: a.routes(ctx), BaseContext: func(net.Listener) context.Context { return ctx }, ReadHeaderTimeout: serversPatience}
	go func() { _ = own.Serve(calls) }() // it returns with ctx
	for {
		opened, err := a.session.AcceptStreamWithContext(ctx)
		if err != nil {
			return nil // however the link has ended, no one is there to tell
		}
		go a.route(ctx, stream{opened}, calls)
	}
}

// forgetShown drops the warnings that the greeting has carried.
func (a *Agent) forgetShown() {
	if len(a.Warnings) > 0 {
		a.home().TakePendingWarnings()
	}
	for _, shown := range a.Unseen {
		if shown.Over() {
			a.dropMark(shown.ID)
		}
	}
}

func (a *Agent) home() home.Dir { return home.Dir(a.Home) }

func (a *Agent) route(ctx context.Context, s stream, calls *handOver) {
	var far net.Conn
	err := errors.ErrUnsupported
	switch kind, address := s.destination(); kind {
	case toAgent:
		calls.give(s)
		return
	case toDaemon:
		far, err = a.Daemon.Dial(ctx)
	case toUnix:
		far, err = background.DialSocket(ctx, address)
	case toTCP:
		far, err = new(net.Dialer).DialContext(ctx, kind, address)
	case toAbort:
		a.session.abort(address)
	}
	if err != nil {
		s.Close()
		return
	}
	a.session.join(s, far)
}

func (a *Agent) routes(ctx context.Context) http.Handler {
	type none = background.None
	mux := http.NewServeMux()
	mux.Handle("/", a.Transfers)
	mux.Handle("POST /daemon/start", background.Handle(func(r *http.Request, _ none) (none, error) {
		conn, err := a.Daemon.Dial(r.Context())
		if err != nil {
			return none{}, err
		}
		return none{}, conn.Close()
	}))
	mux.Handle("POST /run", background.Handle(a.run))
	a.addProjectRoutes(mux)
	a.addInterceptRoutes(ctx, mux)
	return mux
}

func (a *Agent) run(r *http.Request, args []string) (Output, error) {
	var stdout, stderr strings.Builder
	command := exec.CommandContext(r.Context(), background.Executable(), args...)
	command.Env, command.Stdout, command.Stderr = a.Env, &stdout, &stderr
	if err := command.Run(); command.ProcessState == nil {
		return Output{}, err
	}
	return Output{stdout.String(), stderr.String(), command.ProcessState.ExitCode()}, nil
}

// handOver is a listener for streams that were accepted elsewhere.
type handOver struct {
	conns chan net.Conn
	done  <-chan struct{}
}

func (h *handOver) give(conn net.Conn) {
	select {
	case h.conns <- conn:
	case <-h.done:
	}
}

func (h *handOver) Accept() (net.Conn, error) {
	select {
	case conn := <-h.conns:
		return conn, nil
	case <-h.done:
		return nil, net.ErrClosed
	}
}

func (h *handOver) Close() error   { return nil }
func (h *handOver) Addr() net.Addr { return &net.UnixAddr{} }
