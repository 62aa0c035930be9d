package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"time"

	"tutti/internal/host/background"
	"tutti/internal/stack"
)

// To the server's daemon, the agent is both the `intercept` that holds the lease and the program that gets the traffic.

type lease struct {
	Stack string `json:"stack"`
	Token string `json:"token"`
}

// TakeLease has the agent hold the lease of an interception until the link ends. The agent then ends the link itself
// as soon as it doubts it.
func (l *Link) TakeLease(ctx context.Context, stackID, token string) error {
	return l.call(ctx, "/intercept/lease", lease{stackID, token}, nil)
}

// Receive brings the callers of a server's detours to this machine's loopback, until the link ends. ports says where,
// by endpoint. The server can reach no other.
func (l *Link) Receive(ctx context.Context, detours []stack.Detour, ports map[string]int) error {
	go func() {
		for {
			opened, err := l.session.AcceptStream()
			if err != nil {
				return
			}
			go l.route(stream{opened}, ports)
		}
	}()
	return l.call(ctx, "/intercept/listen", detours, nil)
}

func (l *Link) route(s stream, ports map[string]int) {
	defer s.Close()
	switch kind, address := s.destination(); {
	case kind == toAbort:
		l.session.abort(address)
	case kind == toProgram && ports[address] != 0:
		if program, err := dialProgram(ports[address]); err == nil {
			l.session.join(s, program)
		}
	}
}

// programsPatience is how long a caller waits for a program that is still starting. The gateway holds callers as long,
// but cannot do so here, since the agent takes every call.
const programsPatience = 10 * time.Second

func dialProgram(port int) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), programsPatience)
	defer cancel()
	for {
		program, err := new(net.Dialer).DialContext(ctx, "tcp", stack.Loopback(port))
		if err == nil || background.Sleep(ctx, 100*time.Millisecond) != nil {
			return program, err
		}
	}
}

// addInterceptRoutes takes the link's context, since what they begin outlasts the call.
func (a *Agent) addInterceptRoutes(ctx context.Context, mux *http.ServeMux) {
	type none = background.None
	mux.Handle("POST /intercept/lease", background.Handle(func(_ *http.Request, l lease) (none, error) {
		end, err := a.home().Lease(filepath.Base(l.Stack), filepath.Base(l.Token)).Take()
		if err == nil {
			a.endLease.Store(&end)
		}
		return none{}, a.home().Explain(err)
	}))
	mux.Handle("POST /intercept/listen", background.Handle(func(_ *http.Request, detours []stack.Detour) (none, error) {
		for _, detour := range detours {
			listener, err := net.Listen("tcp4", stack.Loopback(detour.Port))
			if err != nil {
				return none{}, fmt.Errorf("the server cannot take the calls to %s: %w", detour.Endpoint, err)
			}
			context.AfterFunc(ctx, func() { listener.Close() })
			go a.passOn(ctx, listener, detour.Endpoint)
		}
		return none{}, nil
	}))
}

func (a *Agent) passOn(ctx context.Context, listener net.Listener, endpoint string) {
	for {
		switch caller, err := listener.Accept(); {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // as when this process has no more files to open
			_ = background.Sleep(ctx, 100*time.Millisecond)
		default:
			go func() { _ = a.session.forward(caller, toProgram, endpoint) }() // a lost link ends the agent
		}
	}
}

// endInterception sees to it that there is a daemon to give the service back, since no command may come to start one.
func (a *Agent) endInterception(ctx context.Context) {
	if end := a.endLease.Load(); end != nil {
		(*end)()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), serversPatience)
		defer cancel()
		a.Wake(ctx)
	}
}
