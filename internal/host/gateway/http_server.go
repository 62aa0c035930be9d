package gateway

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"
)

const (
	maxHeaderBytes = 1 << 20
	// mostStreams bounds the requests on one HTTP/2 connection. gRPC puts all of a client's calls on one.
	mostStreams = 1000
	// handoffQueue lets a burst of connections be accepted in one go. Handed over one by one, each would wait for its
	// turn behind all the requests that are ready to run.
	handoffQueue = 128
)

// workload is what a gateway has to do, which after its retirement is what it has left.
type workload struct {
	// open counts listeners, connections and requests. An upgraded connection counts as its request.
	open atomic.Int64
	// leaving has each answer close its connection, so that the caller's next goes to the successor.
	leaving atomic.Bool
	heap    heapTuner
}

// httpServer speaks HTTP on the connections that it is handed.
type httpServer struct {
	server  *http.Server
	handoff handoff
	load    *workload
}

// newHTTPServer sets no timeouts: on an endpoint's own port, how long a caller may take is for the backend to say.
func newHTTPServer(ctx context.Context, handler http.Handler, load *workload) *httpServer {
	s := &httpServer{load: load, server: &http.Server{
		Handler: handler,
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateHijacked || state == http.StateClosed {
				load.open.Add(-1)
			}
		},
		Protocols:                    new(http.Protocols),
		HTTP2:                        &http.HTTP2Config{MaxConcurrentStreams: mostStreams},
		MaxHeaderBytes:               maxHeaderBytes,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     errorLog,
	}}
	s.server.Protocols.SetHTTP1(true)
	s.server.Protocols.SetUnencryptedHTTP2(true)
	s.handoff.conns = make(chan net.Conn, handoffQueue)
	s.handoff.open, s.handoff.shut = context.WithCancel(ctx)
	return s
}

func (s *httpServer) start() {
	go func() {
		_ = s.server.Serve(s.handoff) // it returns when it is closed
		s.dropQueued()
	}()
}

func (s *httpServer) serve(conn net.Conn) {
	s.load.open.Add(1)
	select {
	case s.handoff.conns <- conn:
		if s.handoff.open.Err() != nil {
			s.dropQueued()
		}
	case <-s.handoff.open.Done():
		s.drop(conn)
	}
}

func (s *httpServer) dropQueued() {
	for {
		select {
		case conn := <-s.handoff.conns:
			s.drop(conn)
		default:
			return
		}
	}
}

func (s *httpServer) drop(conn net.Conn) {
	_ = conn.Close()
	s.load.open.Add(-1)
}

// shutDown closes each connection when it has no request, or when ctx ends.
func (s *httpServer) shutDown(ctx context.Context) {
	if s.server.Shutdown(ctx) != nil {
		s.close()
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
