package docker

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// The engine writes each line of a log to its socket by itself, and Go's poller wakes a thread for every write, whether
// or not anyone is reading. That costs a third as much again as the engine's own work. So a connection that turns out
// to carry a long log leaves the poller, and is emptied every few milliseconds.

type bulkKey struct{}

// inBulk marks a call whose answer may be long, and ends by itself.
func inBulk(ctx context.Context) context.Context { return context.WithValue(ctx, bulkKey{}, true) }

// bulkTransport returns the transport for such calls.
func bulkTransport(usual *http.Transport, host string) *http.Transport {
	if !strings.HasPrefix(host, "unix://") {
		return usual
	}
	bulk := usual.Clone()
	bulk.DisableKeepAlives = true
	bulk.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := usual.DialContext(ctx, network, address)
		if socket, ok := conn.(*net.UnixConn); ok {
			return &bulkConn{UnixConn: socket, fd: -1}, nil
		}
		return conn, err
	}
	return bulk
}

const (
	// bulkFrom is how much is read in the usual way.
	bulkFrom = 64 << 10
	// gulp is what a read should find. The socket holds a few hundred lines, and the engine waits while it is full.
	gulp = 12 << 10

	shortestPause, longestPause = 250 * time.Microsecond, 8 * time.Millisecond
)

// bulkConn is for one reader, and takes no more writes once it has read bulkFrom.
type bulkConn struct {
	*net.UnixConn
	total int
	pause time.Duration
	// drained is set if the last read took all that there was.
	drained bool

	mu sync.Mutex
	// fd is the socket once it has left the poller, and otherwise -1.
	fd int
}

func (c *bulkConn) Read(buffer []byte) (int, error) {
	if c.pause == 0 {
		n, err := c.UnixConn.Read(buffer)
		if c.total += n; c.total > bulkFrom && c.leavePoller() {
			c.pause = shortestPause
		}
		return n, err
	}
	for {
		if c.drained {
			time.Sleep(c.pause)
		}
		n, err := c.readNow(buffer)
		if c.drained = n < len(buffer); n < gulp/2 {
			c.pause = min(2*c.pause, longestPause)
		} else if n > gulp {
			c.pause = max(c.pause*3/4, shortestPause)
		}
		if !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR) {
			return n, err
		}
	}
}

// leavePoller reports whether it has swapped the socket for a copy that the runtime does not know.
func (c *bulkConn) leavePoller() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if raw, err := c.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { c.fd, _ = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) }) // fd stays -1 if it fails
	}
	if c.fd >= 0 {
		c.UnixConn.Close()
	}
	return c.fd >= 0
}

func (c *bulkConn) readNow(buffer []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.fd < 0 {
		return 0, net.ErrClosed
	}
	n, err := unix.Read(c.fd, buffer)
	if n == 0 && len(buffer) > 0 {
		err = io.EOF
	}
	return max(n, 0), err
}

func (c *bulkConn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if fd := c.fd; fd >= 0 {
		c.fd = -1
		return unix.Close(fd)
	}
	return c.UnixConn.Close()
}
