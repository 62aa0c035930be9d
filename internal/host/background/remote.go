package background

import (
	"context"
	"net"
	"net/http"
)

// NewRemoteClient returns a client for a process on another machine. start is called when that is gone, and says why if it
// cannot be had.
func NewRemoteClient(name string, dial func(context.Context) (net.Conn, error), start func(context.Context) error) *Client {
	c := NewClient(Process{Name: name})
	c.http.Transport.(*http.Transport).DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) }
	c.startRemote = start
	return c
}

// DialSocket connects to a unix socket, however long its path.
func DialSocket(ctx context.Context, path string) (conn net.Conn, err error) {
	err = atSocket(path, func(address string) error {
		conn, err = new(net.Dialer).DialContext(ctx, "unix", address)
		return err
	})
	return conn, err
}
