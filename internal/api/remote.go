package api

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"tutti/internal/core"
	"tutti/internal/host/background"
	"tutti/internal/host/proc"
	"tutti/internal/stack"
)

// Remote is the way to the daemon of a server.
type Remote struct {
	// Name is the server as ssh knows it, and Engine stands for its engine in what a command shows.
	Name, Engine string
	Dial         func(context.Context) (net.Conn, error)
	Start        func(context.Context) error
	// Env and Stamp are those of a client on the server.
	Env   proc.Env
	Stamp int64
}

// Stamp is what a client says of its binary, so that a newer one replaces an older daemon.
func Stamp() int64 { return buildTime() }

// NewRemoteClient returns a client that uses nothing of this machine's state folder or environment.
func NewRemoteClient(remote Remote) *Client {
	c := &Client{daemon: background.NewRemoteClient("daemon on "+remote.Name, remote.Dial, remote.Start), remote: &remote}
	c.checkFormat = func() error { return nil } // its agent does
	c.daemon.Header.Set(headerEnv, encodeEnv(remote.Env))
	c.daemon.Header.Set(headerBuild, strconv.FormatInt(remote.Stamp, 10))
	return c
}

// locate says where a stack is from here. Its own daemon takes it for local.
func (r *Remote) locate(target, engine *string) {
	if r != nil && *target == string(stack.Local) {
		*target, *engine = string(stack.SSH), r.Engine
	}
}

// locateStatus also drops the links that only a browser on the server could open.
func (r *Remote) locateStatus(status *core.Status) {
	if r == nil {
		return
	}
	r.locate(&status.Target, &status.Engine)
	for i, service := range status.Services {
		status.Services[i].Links = slices.DeleteFunc(service.Links, func(link string) bool { return strings.Contains(link, ".localhost:") })
	}
}

// Dial connects to the daemon for a client elsewhere, and starts one if none runs.
func (c *Client) Dial(ctx context.Context) (conn net.Conn, err error) {
	err = c.retry(ctx, func() (err error) {
		conn, err = c.daemon.Dial(ctx)
		return err
	})
	return conn, err
}

// Operation returns one as it stands, or nil if there is none with that id.
func (c *Client) Operation(ctx context.Context, id string) (found *stack.Operation, err error) {
	err = c.daemon.Retry(ctx, func() error {
		return background.Stream(ctx, c.daemon, prefix+"/operations/"+id, func(report stack.Operation) error {
			found = &report
			return nil
		})
	})
	if problem, ok := errors.AsType[*background.Problem](err); ok && problem.Status == http.StatusNotFound {
		return nil, nil
	}
	return found, err
}

// PrivateDashboard is a dashboard on a socket of a server's, for one command to bring to its own machine.
type PrivateDashboard struct {
	Dashboard
	Socket string `json:"socket"`
}

type privateDashboardParams struct {
	// Address is the one that the browser calls.
	Address string `query:"address"`
	Token   string `query:"token"`
}

// OpenPrivateDashboard calls each once the dashboard is there, and again if the daemon is replaced. It lasts until ctx ends.
func (c *Client) OpenPrivateDashboard(ctx context.Context, ref core.Ref, address string, each func(PrivateDashboard) error) error {
	path := "/dashboard/private?" + encodeParams(privateDashboardParams{address, rand.Text()}, commandRef{Engine: ref.Connection})
	return receive(ctx, c, func() string { return path }, each)
}

func (c *call) servePrivateDashboard(p privateDashboardParams, send func(PrivateDashboard) error) error {
	bound, err := netip.ParseAddrPort(p.Address)
	if err != nil || p.Token == "" {
		return stack.Invalidf("a private dashboard needs an address and a token")
	}
	socket := filepath.Join(string(c.home), "ui-"+core.NewID()+".sock")
	listener, err := background.Listen(socket)
	if err != nil {
		return err
	}
	defer os.Remove(socket) //nolint:errcheck // one that stays only refuses connections
	if c.shell.CompareAndSwap(nil, &Shell{Env: os.Environ(), Connection: c.ref.Connection}) {
		c.watching.Restart()
	}
	port := c.serveOn(listener, bound, settings{Token: p.Token})
	defer port.close()
	if err := send(PrivateDashboard{Dashboard{p.Address, p.Token, port.gate.Ticket()}, socket}); err != nil {
		return err
	}
	<-c.ctx.Done()
	return context.Cause(c.ctx)
}
