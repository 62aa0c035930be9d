package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/yamux"

	"tutti/internal/dockerauth"
	"tutti/internal/host/background"
	"tutti/internal/host/proc"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// Options say which server a command goes to, and who is asking.
type Options struct {
	stack.Target
	Own Build
	Env proc.Env
	// ReadOnly is set for a command that changes nothing.
	ReadOnly bool
	// Note is told what is put on the server, and Remark what ssh has to say.
	Note, Remark func(string)
}

// Link is a command's connection to a server.
type Link struct {
	Hello
	Target  stack.Target
	env     proc.Env
	ssh     *ssh
	session *session
	agent   *background.Client
	// lost words the link's end, once.
	lost func() error
}

// laptopsPatience is how long a server may be silent, although it is pinged, before the link counts as lost.
const laptopsPatience = 20 * time.Second

// Connect logs in to a server, and puts tutti there if need be.
func Connect(ctx context.Context, o Options) (*Link, error) {
	s, hello, err := connect(ctx, o)
	if err != nil {
		return nil, err
	}
	l := &Link{Hello: hello, Target: o.Target, env: o.Env, ssh: s}
	l.lost = sync.OnceValue(func() error { return &LostError{Destination: o.Destination, said: s.kill()} })
	if l.session, err = newSession(yamux.Client, s.lines, s, laptopsPatience, nil); err != nil {
		s.kill()
		return nil, err
	}
	l.agent = background.NewRemoteClient("tutti on "+o.Destination, l.dialer(toAgent), func(context.Context) error { return l.Err() })
	return l, nil
}

// LostError says that a link has ended before its command.
type LostError struct {
	Destination string
	said        string
}

func (e *LostError) Error() string {
	return "the connection to " + e.Destination + " was lost" + e.said
}

// Err is nil for as long as the link lasts.
func (l *Link) Err() error {
	if !l.session.IsClosed() {
		return nil
	}
	return l.lost()
}

// Lost is closed at the link's end.
func (l *Link) Lost() <-chan struct{} { return l.session.CloseChan() }

// Close does not wait for ssh, which delivers what it has been given and ends by itself.
func (l *Link) Close() { l.session.Close() }

func (l *Link) dialer(destination ...string) func(context.Context) (net.Conn, error) {
	return func(context.Context) (net.Conn, error) {
		opened, err := l.session.open(destination...)
		if err != nil {
			return nil, l.Err()
		}
		return opened, nil
	}
}

// DialDaemon reaches the server's daemon, which the agent starts if need be.
func (l *Link) DialDaemon(ctx context.Context) (net.Conn, error) { return l.dialer(toDaemon)(ctx) }

// StartDaemon says why the daemon cannot be reached, if it cannot.
func (l *Link) StartDaemon(ctx context.Context) error {
	return l.call(ctx, "/daemon/start", nil, nil)
}

func (l *Link) call(ctx context.Context, path string, in, out any) error {
	return l.Explain(l.agent.Call(ctx, http.MethodPost, path, in, out))
}

// Explain prefers the link's loss to whatever error that has caused.
func (l *Link) Explain(err error) error {
	if _, told := errors.AsType[*LostError](err); err != nil && !told && l.Err() != nil {
		return l.Err()
	}
	return err
}

// Transfers returns a client for the agent's Transfers.
func (l *Link) Transfers() *http.Client {
	dial := l.dialer(toAgent)
	return &http.Client{Transport: &http.Transport{
		DialContext:         func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
		MaxIdleConnsPerHost: 8, DisableCompression: true, WriteBufferSize: 64 << 10,
	}}
}

// URL names the server.
func (l *Link) URL() string { return "ssh://" + strings.TrimPrefix(l.Target.Destination, "ssh://") }

// Connection returns the server's engine as its daemon knows it, with this process's way there.
func (l *Link) Connection() (*target.Connection, error) {
	if l.Engine == nil {
		return nil, stack.Invalidf("on %s, %s", l.Target.Destination, l.EngineError)
	}
	connection := *l.Engine
	connection.Tunnel = &target.Tunnel{
		Host: l.URL(), ConfigDir: dockerauth.ConfigDir(l.env),
		Dial: l.dialer(toUnix, strings.TrimPrefix(connection.Host, "unix://")),
	}
	return &connection, nil
}

// Forward joins a caller to a unix socket or a TCP address of the server's, until either has left.
func (l *Link) Forward(caller net.Conn, network, address string) error {
	return l.Explain(l.session.forward(caller, network, address))
}

// Output is how a command of the server's tutti has ended.
type Output struct {
	Stdout string `json:"stdout"`
	Stderr string `json:"stderr"`
	Code   int    `json:"code"`
}

// Run runs a short command of the server's own tutti.
func (l *Link) Run(ctx context.Context, args ...string) (out Output, err error) {
	if err := l.call(ctx, "/run", args, &out); err != nil {
		return out, fmt.Errorf("tutti %s: %w", args[0], err)
	}
	return out, nil
}
