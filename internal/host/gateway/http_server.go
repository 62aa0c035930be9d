package gateway

import (
	"context"
	"net"
	"net/http"
)

const (
	maxHeaderBytes = 1 << 20
	// mostStreams bounds the requests on one HTTP/2 connection. gRPC puts all of a client's calls on one.
	mostStreams = 1000
)

// httpServer speaks HTTP on the connections that it is handed.
type httpServer struct {
	server  *http.Server
	handoff handoff
}

func startHTTPServer(ctx context.Context, handler http.Handler, callers *callerFinder) *httpServer {
	// It sets no timeouts: how long a caller may take is for the backend to say.
	s := &httpServer{server: &http.Server{
		Handler: handler,
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(callers.attach(ctx, conn), httpConnKey{}, conn)
		},
		Protocols:                    new(http.Protocols),
		HTTP2:                        &http.HTTP2Config{MaxConcurrentStreams: mostStreams},
		MaxHeaderBytes:               maxHeaderBytes,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     errorLog,
	}}
	s.server.Protocols.SetHTTP1(true)
	s.server.Protocols.SetUnencryptedHTTP2(true)
	s.handoff.conns = make(chan net.Conn)
	s.handoff.open, s.handoff.shut = context.WithCancel(ctx)
	go func() { _ = s.server.Serve(s.handoff) }() // it returns when it is closed
	return s
}

func (s *httpServer) serve(conn net.Conn) {
	select {
	case s.handoff.conns <- &httpConn{duplex: conn.(duplex)}:
	case <-s.handoff.open.Done():
		_ = conn.Close()
	}
}

func (s *httpServer) close() { _ = s.server.Close() }

// handoff is a listener for connections that were accepted elsewhere.
type handoff struct {
	conns chan net.Conn
	open  context.Context
	shut  context.CancelFunc
}

func (h handoff) Accept() (net.Conn, error) {
	select {
	case conn := <-h.conns:
		return conn, nil
	case <-h.open.Done():
		return nil, net.ErrClosed
	}
}

func (h handoff) Close() error {
	h.shut()
	return nil
}

func (h handoff) Addr() net.Addr { return &net.TCPAddr{} }
