package guard

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"sync/atomic"
	"time"
)

// Duplex is a connection whose directions end separately.
type Duplex interface {
	net.Conn
	CloseWrite() error
}

// conn is an admitted connection.
type conn struct {
	Duplex
	guard   *Guard
	address netip.Prefix
	share   *share
	// waitingSince orders the connections that have no request by the ticks of waits. It is 0 while one has.
	waitingSince atomic.Int64
	// hasDeadline is set while net/http or crypto/tls has a deadline of its own for writing.
	hasDeadline atomic.Bool
}

var waits atomic.Int64

func (c *conn) setWaiting(waiting bool) {
	var since int64
	if waiting {
		since = waits.Add(1)
	}
	c.waitingSince.Store(since)
}

// Admit counts a new connection until it is closed. At a limit it takes the place of one that has long had no
// request, so that silent callers cannot keep others out. If all are at work, Admit closes it and returns false.
func (g *Guard) Admit(accepted Duplex) (net.Conn, bool) {
	c := &conn{Duplex: accepted, guard: g, address: addressOf(accepted)}
	c.setWaiting(true)
	loser := g.place(c)
	if loser != nil {
		_ = loser.Duplex.Close()
	}
	return c, loser != c
}

// place returns the connection for which there is no room, if any.
func (g *Guard) place(c *conn) (loser *conn) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if c.share = g.byAddress[c.address]; c.share == nil {
		c.share = &share{conns: map[*conn]struct{}{}}
	}
	var full *share
	if len(c.share.conns) >= g.limits.PerAddress {
		full = c.share
	} else if len(g.everyone.conns) >= g.limits.Total {
		full = &g.everyone
	}
	if full != nil {
		if loser = full.longWaiting(); loser == nil {
			return c
		}
		g.forget(loser)
	}
	g.byAddress[c.address], g.everyone.conns[c], c.share.conns[c] = c.share, struct{}{}, struct{}{}
	return loser
}

// longWaiting picks from a sample, since a flood calls it for each of its connections.
func (s *share) longWaiting() (longest *conn) {
	sample, earliest := 32, int64(0)
	for c := range s.conns {
		since := c.waitingSince.Load()
		if since == 0 {
			continue
		}
		if longest == nil || since < earliest {
			longest, earliest = c, since
		}
		if sample--; sample == 0 {
			break
		}
	}
	return longest
}

// forget may be repeated. The caller holds the lock.
func (g *Guard) forget(c *conn) {
	delete(g.everyone.conns, c)
	if delete(c.share.conns, c); len(c.share.conns) == 0 && g.byAddress[c.address] == c.share {
		delete(g.byAddress, c.address)
	}
}

// addressOf counts an IPv6 network as one caller, since each customer of a provider has a whole one.
func addressOf(c net.Conn) (prefix netip.Prefix) {
	if remote, ok := c.RemoteAddr().(*net.TCPAddr); ok {
		address := remote.AddrPort().Addr().Unmap()
		prefix, _ = address.Prefix(min(address.BitLen(), 64)) // no address is shorter than itself
	}
	return prefix
}

func (c *conn) Close() error {
	c.guard.mu.Lock()
	c.guard.forget(c)
	c.guard.mu.Unlock()
	return c.Duplex.Close()
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	c.hasDeadline.Store(!t.IsZero())
	return c.Duplex.SetWriteDeadline(t)
}

func (c *conn) SetDeadline(t time.Time) error {
	c.hasDeadline.Store(!t.IsZero())
	return c.Duplex.SetDeadline(t)
}

// Write gives up on a caller that takes nothing. The kernel wakes a writer only when much of its buffer is free, so
// only a second try tells a slow caller from one that has stopped.
func (c *conn) Write(p []byte) (written int, err error) {
	for fruitless := 0; fruitless < 2; {
		if c.hasDeadline.Load() {
			n, err := c.Duplex.Write(p[written:])
			return written + n, err
		}
		_ = c.Duplex.SetWriteDeadline(time.Now().Add(c.guard.limits.Stall / 2)) // a closed connection fails the write too
		var n int
		n, err = c.Duplex.Write(p[written:])
		if written += n; !errors.Is(err, os.ErrDeadlineExceeded) {
			return written, err
		}
		if fruitless++; n > 0 {
			fruitless = 0
		}
	}
	_ = c.Close() // after an upgrade, nothing else would end the other direction
	return written, err
}
