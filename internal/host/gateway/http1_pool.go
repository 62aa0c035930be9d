package gateway

import (
	"bufio"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"
)

// poolSize bounds the idle connections to one backend.
const poolSize = 256

// http1Conn is a connection to a backend that carries one request at a time.
type http1Conn struct {
	*net.TCPConn
	// budget bounds what reader takes from the connection.
	budget    io.LimitedReader
	reader    *bufio.Reader
	writer    *bufio.Writer
	idleSince time.Time
}

func newHTTP1Conn(conn *net.TCPConn) *http1Conn {
	c := &http1Conn{TCPConn: conn, budget: io.LimitedReader{R: conn}, writer: bufio.NewWriter(conn)}
	c.reader = bufio.NewReader(&c.budget)
	return c
}

// isQuiet reports whether the backend has neither closed the connection nor said anything unasked.
func (c *http1Conn) isQuiet() (quiet bool) {
	if raw, err := c.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // it fails on a closed connection
			_, err := peek(fd)
			quiet = errors.Is(err, syscall.EAGAIN)
		})
	}
	return quiet && c.reader.Buffered() == 0
}

// http1Pool holds the idle connections to one backend. The zero value is ready to use.
type http1Pool struct {
	mu sync.Mutex
	// idle has the oldest first.
	idle     []*http1Conn
	sweepDue bool
	closed   bool
}

// take returns a connection that looks alive, or nil.
func (p *http1Pool) take() *http1Conn {
	for {
		conn := p.pop()
		if conn == nil || conn.isQuiet() {
			return conn
		}
		_ = conn.Close()
	}
}

func (p *http1Pool) pop() (conn *http1Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if n := len(p.idle); n > 0 {
		conn = p.idle[n-1]
		p.idle = slices.Delete(p.idle, n-1, n)
	}
	return conn
}

func (p *http1Pool) put(conn *http1Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || len(p.idle) == poolSize {
		_ = conn.Close()
		return
	}
	conn.idleSince = time.Now()
	p.idle = append(p.idle, conn)
	if !p.sweepDue {
		p.sweepDue = true
		time.AfterFunc(poolTime, p.sweep)
	}
}

// sweep closes what has been idle for poolTime. It comes back only while something is left.
func (p *http1Pool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = slices.DeleteFunc(p.idle, func(conn *http1Conn) bool {
		expired := time.Since(conn.idleSince) >= poolTime
		if expired {
			_ = conn.Close()
		}
		return expired
	})
	if p.sweepDue = len(p.idle) > 0; p.sweepDue {
		time.AfterFunc(poolTime-time.Since(p.idle[0].idleSince), p.sweep)
	}
}

func (p *http1Pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.idle {
		_ = conn.Close()
	}
	p.idle, p.closed = nil, true
}
