package gateway

import (
	"net"
	"sync"
	"time"
)

// lastWordsLimit is how long a failed write waits for what the backend said before it closed.
const lastWordsLimit = 500 * time.Millisecond

// pooledConn is a transport's connection to a backend.
type pooledConn struct {
	net.Conn
	backend *backend
	closing sync.Once
	closed  chan struct{}
}

// Write is slow to fail. A backend may refuse an upload and close without reading it, and a transport that
// learns of the failed write first throws that answer away.
func (c *pooledConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if err != nil {
		select {
		case <-c.closed:
		case <-time.After(lastWordsLimit):
		}
	}
	return n, err
}

func (c *pooledConn) CloseWrite() error { return c.Conn.(*net.TCPConn).CloseWrite() }

func (c *pooledConn) Close() error {
	c.backend.forget(c)
	return c.shut()
}

func (c *pooledConn) shut() error {
	c.closing.Do(func() { close(c.closed) })
	return c.Conn.Close()
}
