package api

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"time"

	"golang.org/x/net/netutil"

	"tutti/internal/web"
)

// port is the daemon's listener for browsers and scripts.
type port struct {
	settings
	gate   *web.Gate
	server *http.Server
	// listener is closed by name, since the server may not have taken it up yet.
	listener net.Listener
}

func (p *port) close() {
	if p != nil {
		p.server.Close()
		p.listener.Close()
	}
}

// maxConnections leaves room for requests beside the streams.
const maxConnections = 4 * maxStreams

func (s *server) servePort(listener net.Listener, at settings) *port {
	bound, _ := netip.ParseAddrPort(listener.Addr().String())
	return s.serveOn(listener, bound, at)
}

// serveOn is for a listener that callers know by another address.
func (s *server) serveOn(listener net.Listener, bound netip.AddrPort, at settings) *port {
	p := &port{settings: at, listener: listener, gate: web.NewGate(at.Token, bound, at.Hosts)}
	p.server = &http.Server{
		Handler: p.gate.Guard(s.router(true)), BaseContext: func(net.Listener) context.Context { return s.lifetime },
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 256 << 10, // all of localhost's cookies come along
	}
	go func() { _ = p.server.Serve(netutil.LimitListener(listener, maxConnections)) }() // it returns when the port is closed
	return p
}
