package gateway

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"tutti/internal/host/proc"
	"tutti/internal/host/supervisor"
	"tutti/internal/stack"
	"tutti/internal/text"
)

const (
	// The search for callers takes one part in searchShare of a core's time, and may save up searchBurst.
	searchShare = 20
	searchBurst = 250 * time.Millisecond
	// searchLimit ends one walk through the machine's processes. On a busy machine that may be too soon, so a
	// caller that is still connected gets further walks, each twice as long, up to mostWalks.
	searchLimit = 50 * time.Millisecond
	mostWalks   = 8
	// mostSought bounds the connections that wait for a search. Further ones stay unknown.
	mostSought = 256
	// mostRegulars is how many recent callers are asked before all other processes.
	mostRegulars = 8
	// callerTimeout is how long a reader waits for searches that are under way.
	callerTimeout = 100 * time.Millisecond
)

// caller is the far end of one connection. It is nil if nothing will be known of that.
type caller struct {
	connection proc.Connection
	walks      int
	// peer may be read once settled is closed.
	peer    stack.Peer
	settled chan struct{}
	// via is the name of the stack whose route has passed the connection on, or empty.
	via func() string
}

// passedOn has the Owner of each proc.Connection that a tcp route has open. Its other end may be this gateway too,
// as when a container calls an endpoint of another stack.
var passedOn sync.Map

func markPassedOn(upstream net.Conn, owner Owner) (unmark func()) {
	connection := proc.Connection{From: unmapped(upstream.LocalAddr().(*net.TCPAddr)), To: unmapped(upstream.RemoteAddr().(*net.TCPAddr))}
	passedOn.Store(connection, owner)
	return func() { passedOn.CompareAndDelete(connection, owner) }
}

type callerKey struct{}

func callerOf(ctx context.Context) *caller {
	c, _ := ctx.Value(callerKey{}).(*caller)
	if c != nil {
		c.via() // the mark is there once a request has come through, and goes with the connection
	}
	return c
}

// await returns what is known of the caller by the time that ctx ends.
func (c *caller) await(ctx context.Context) stack.Peer {
	if c == nil {
		return stack.Peer{}
	}
	if name := c.via(); name != "" {
		return stack.Peer{Stack: text.Printable(name)}
	}
	select {
	case <-c.settled:
	case <-ctx.Done():
	}
	select {
	case <-c.settled:
		return c.peer
	default:
		return stack.Peer{}
	}
}

// callerFinder names callers beside the traffic, which never waits for it. So a host process that hangs up at
// once may be gone before it is found. The zero value is ready to use.
type callerFinder struct {
	mu        sync.Mutex
	sought    []*caller
	searching bool

	// These belong to the search. regulars has the latest first, and paidUntil is when its time is earned back.
	regulars  []int
	paidUntil time.Time
}

// attach gives a new connection's context its caller.
func (f *callerFinder) attach(ctx context.Context, conn net.Conn) context.Context {
	c := &caller{settled: make(chan struct{})}
	c.via = sync.OnceValue(func() string {
		marked, _ := passedOn.Load(c.connection)
		owner, _ := marked.(Owner)
		return owner.StackName()
	})
	switch remote := conn.RemoteAddr().(type) {
	case *net.UnixAddr:
		if address, ok := relayedFrom(remote); ok {
			c.peer.Address = address.String()
		}
		close(c.settled)
	case *net.TCPAddr:
		c.connection = proc.Connection{From: unmapped(remote), To: unmapped(conn.LocalAddr().(*net.TCPAddr))}
		if !f.seek(c) {
			return ctx
		}
	default:
		return ctx
	}
	return context.WithValue(ctx, callerKey{}, c)
}

func unmapped(address *net.TCPAddr) netip.AddrPort {
	return netip.AddrPortFrom(address.AddrPort().Addr().Unmap(), uint16(address.Port))
}

func (f *callerFinder) seek(c *caller) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.sought) == mostSought {
		return false
	}
	if f.sought = append(f.sought, c); !f.searching {
		f.searching = true
		go f.search()
	}
	return true
}

func (f *callerFinder) take() (sought []*caller) {
	f.mu.Lock()
	defer f.mu.Unlock()
	sought, f.sought, f.searching = f.sought, nil, len(f.sought) > 0
	return sought
}

// search runs for as long as any caller is sought.
func (f *callerFinder) search() {
	for sought := f.take(); len(sought) > 0; sought = f.take() {
		began := time.Now()
		limit := searchLimit << slices.MaxFunc(sought, func(a, b *caller) int { return a.walks - b.walks }).walks
		f.identify(sought, began.Add(limit))
		if f.paidUntil.Before(began) {
			f.paidUntil = began
		}
		f.paidUntil = f.paidUntil.Add(searchShare * min(time.Since(began), 2*searchLimit))
		time.Sleep(time.Until(f.paidUntil) - searchShare*searchBurst)
	}
}

func (f *callerFinder) identify(sought []*caller, deadline time.Time) {
	connections := make([]proc.Connection, len(sought))
	for i, c := range sought {
		connections[i] = c.connection
	}
	peers := map[int]stack.Peer{}
	for i, pid := range proc.Dialers(connections, f.regulars, deadline) {
		if _, known := peers[pid]; !known {
			peers[pid] = describeProcess(pid)
		}
		sought[i].peer = peers[pid]
	}
	cutShort := !time.Now().Before(deadline)
	for _, c := range sought {
		if c.walks++; c.peer.PID != 0 || !cutShort || c.walks == mostWalks || !f.seek(c) {
			close(c.settled)
		}
	}
	for pid := range peers {
		others := slices.DeleteFunc(f.regulars, func(regular int) bool { return regular == pid })
		f.regulars = slices.Insert(others[:min(len(others), mostRegulars-1)], 0, pid)
	}
}

func describeProcess(pid int) stack.Peer {
	peer := stack.Peer{PID: pid, Instance: text.Printable(supervisor.InstanceOf(pid))}
	if p, err := proc.Find(pid); err == nil {
		peer.Program = text.Printable(p.Name)
	}
	return peer
}

// attachAddress knows a caller from outside by its address alone.
func attachAddress(ctx context.Context, conn net.Conn) context.Context {
	c := settledCaller()
	c.peer.Address = unmapped(conn.RemoteAddr().(*net.TCPAddr)).Addr().WithZone("").String()
	return context.WithValue(ctx, callerKey{}, c)
}

// callerOfStack stands for any container of a stack.
func callerOfStack(id string) *caller {
	c := settledCaller()
	c.peer.Stack = text.Printable(Owner{Stack: id}.StackName())
	return c
}

func settledCaller() *caller {
	c := &caller{settled: make(chan struct{}), via: func() string { return "" }}
	close(c.settled)
	return c
}
