package gateway

import (
	"context"
	"net"
	"strings"
	"sync/atomic"

	"tutti/internal/stack"
)

// route joins an endpoint's listeners to its backends. Its connections outlive every update.
type route struct {
	owner Owner
	// life ends with the route, and takes its connections along.
	life     context.Context
	end      context.CancelFunc
	balancer balancer
	http     *httpServer
	// speaksHTTP is asked for each new connection, so that a change of protocol needs no new listener.
	speaksHTTP atomic.Bool

	// The gateway's lock guards these.
	spec   Route
	port   net.Listener
	socket *socketListener
}

func newRoute(owner Owner, journal *journal, callers *callerFinder) *route {
	r := &route{owner: owner}
	r.life, r.end = context.WithCancel(context.Background())
	service, endpoint, _ := strings.Cut(owner.Route, "/")
	proxy := &httpProxy{name: owner.Route, endpoint: endpoint, book: journal.book(service), life: r.life, balancer: &r.balancer}
	r.http = startHTTPServer(r.life, proxy, callers)
	return r
}

// update applies all of spec or nothing, and returns the backends that it dropped.
func (r *route) update(spec Route) (dropped []*backend, err error) {
	newPort := spec.Port != r.spec.Port
	newSocket := spec.Socket != r.spec.Socket || r.socket != nil && !r.socket.inPlace()
	var (
		port   net.Listener
		socket *socketListener
	)
	if newPort && spec.Port != 0 {
		if port, err = listenOnPort(spec.Port); err != nil {
			return nil, err
		}
	}
	if newSocket && spec.Socket != "" {
		if socket, err = listenOnSocket(spec.Socket); err != nil {
			if port != nil {
				_ = port.Close()
			}
			return nil, err
		}
	}

	r.spec = spec
	r.speaksHTTP.Store(spec.Protocol == stack.HTTP)
	dropped = r.balancer.replace(spec.Backends)
	if newPort {
		r.usePort(port)
	}
	if newSocket {
		r.useSocket(socket)
	}
	return dropped, nil
}

func (r *route) usePort(port net.Listener) {
	if r.port != nil {
		_ = r.port.Close()
	}
	if r.port = port; port != nil {
		go r.accept(port)
	}
}

func (r *route) useSocket(socket *socketListener) {
	if r.socket != nil {
		_ = r.socket.Close()
	}
	if r.socket = socket; socket != nil {
		go r.accept(socket)
	}
}

// close ends the listeners and the connections, and returns the backends that it dropped.
func (r *route) close() []*backend {
	r.usePort(nil)
	r.useSocket(nil)
	r.end()
	r.http.close()
	return r.balancer.replace(nil)
}

func (r *route) accept(listener net.Listener) {
	acceptEach(r.life, listener, func(conn net.Conn) {
		if r.speaksHTTP.Load() {
			r.http.serve(conn)
		} else {
			go proxyTCP(r.life, conn.(callerConn), &r.balancer, r.owner)
		}
	})
}
