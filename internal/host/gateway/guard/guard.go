// Package guard bounds what the callers of an HTTP server can take: its memory, its connections and its time.
// No limit applies to how long an exchange lasts, so streams go on for as long as both ends keep up.
package guard

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"tutti/internal/host/background"
)

// Limits are stated in docs/reference/gateway.md.
type Limits struct {
	HeaderBytes int
	// Header is the time for a TLS handshake, and again for a request's headers.
	Header time.Duration
	// Idle is how long a connection is kept with no request.
	Idle time.Duration
	// Body is how far a request's body may fall behind BodyRate, in bytes a second.
	Body     time.Duration
	BodyRate int
	// Stall is how long a caller may take nothing of a response.
	Stall time.Duration
	// Total bounds the connections, and apart from those the requests. PerAddress is one caller's share of each.
	Total, PerAddress int
	// Streams bounds the requests on one HTTP/2 connection.
	Streams int
}

// DefaultLimits leave descriptors for the connections to backends, and for the stacks' own traffic.
func DefaultLimits() Limits {
	total := min(8192, background.MostDescriptors()/4)
	return Limits{
		HeaderBytes: 64 << 10, Header: 10 * time.Second, Idle: time.Minute, Body: 30 * time.Second, BodyRate: 256, Stall: time.Minute,
		Total: total, PerAddress: total / 4, Streams: 250,
	}
}

// Guard holds the servers that it protects to one set of limits.
type Guard struct {
	limits Limits

	mu        sync.Mutex
	everyone  share
	byAddress map[netip.Prefix]*share
}

// share is what some callers hold. The guard's lock is for conns.
type share struct {
	conns    map[*conn]struct{}
	requests atomic.Int64
}

// New returns a guard.
func New(limits Limits) *Guard {
	return &Guard{limits: limits, everyone: share{conns: map[*conn]struct{}{}}, byAddress: map[netip.Prefix]*share{}}
}

type connKey struct{}

// Protect sets a server's limits, and wraps its handler and hooks. Each of its connections must come from Admit,
// with or without TLS on top.
func (g *Guard) Protect(server *http.Server) {
	server.MaxHeaderBytes, server.ReadHeaderTimeout, server.IdleTimeout = g.limits.HeaderBytes, g.limits.Header, g.limits.Idle
	server.HTTP2 = &http.HTTP2Config{
		MaxConcurrentStreams: g.limits.Streams, MaxReadFrameSize: 16 << 10,
		MaxReceiveBufferPerConnection: 1 << 20, MaxReceiveBufferPerStream: 512 << 10,
	}
	handler, connContext, connState := server.Handler, server.ConnContext, server.ConnState
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { g.serve(handler, w, r) })
	server.ConnContext = func(ctx context.Context, c net.Conn) context.Context {
		if connContext != nil {
			ctx = connContext(ctx, c)
		}
		return context.WithValue(ctx, connKey{}, admitted(c))
	}
	server.ConnState = func(c net.Conn, state http.ConnState) {
		admitted(c).setWaiting(state == http.StateNew || state == http.StateIdle)
		if connState != nil {
			connState(c, state)
		}
	}
}

func admitted(c net.Conn) *conn {
	if secure, ok := c.(*tls.Conn); ok {
		c = secure.NetConn()
	}
	return c.(*conn)
}

func (g *Guard) serve(handler http.Handler, w http.ResponseWriter, r *http.Request) {
	c := r.Context().Value(connKey{}).(*conn)
	x := &exchange{ResponseWriter: w, request: r, conn: c, limits: &g.limits}
	x.unread.Store(r.ContentLength != 0)
	defer x.finish()
	all, own := g.everyone.requests.Add(1), c.share.requests.Add(1)
	defer g.everyone.requests.Add(-1)
	defer c.share.requests.Add(-1)
	if all > int64(g.limits.Total) || own > int64(g.limits.PerAddress) {
		w.Header().Set("Retry-After", "1")
		x.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	handler.ServeHTTP(x, x.pacedRequest())
}
