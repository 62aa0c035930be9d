package gateway

import (
	"cmp"
	"context"
	"net"
	"strings"
	"sync/atomic"

	"tutti/internal/stack"
)

// route joins an endpoint's listeners to its backends. Its connections outlive every update.
type route struct {
	gateway *gateway
	owner   Owner
	// life ends with the route, and takes its connections along.
	life     context.Context
	end      context.CancelFunc
	balancer balancer
	proxy    *httpProxy
	http     *httpServer
	// names takes the connections of a route for LocalNames.
	names atomic.Pointer[front]
	// speaksHTTP is asked for each new connection, so that a change of protocol needs no new listener.
	speaksHTTP atomic.Bool

	// The gateway's lock guards these.
	spec   Route
	port   net.Listener
	socket *socketListener
	// claims tells when the route took each of its sites.
	claims map[string]uint64
}

func (g *gateway) newRoute(owner Owner, s *stackRoutes) *route {
	r := &route{gateway: g, owner: owner}
	r.balancer.supervision = &s.supervision
	r.life, r.end = context.WithCancel(g.life)
	service, endpoint, _ := strings.Cut(owner.Route, "/")
	r.proxy = &httpProxy{name: owner.Route, endpoint: endpoint, book: s.journal.book(service), life: r.life, balancer: &r.balancer, load: &g.load}
	r.http = newHTTPServer(r.life, r.proxy, &g.load)
	r.http.server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(g.callers.attach(ctx, conn), httpConnKey{}, conn)
	}
	r.http.start()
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
		if port, err = r.gateway.binder.listen(loopback, spec.Port, ForEndpoint); err != nil {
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

	if spec.LocalNames != r.spec.LocalNames {
		r.useNames(spec.LocalNames)
	}
	if names := r.names.Load(); names != nil {
		names.hosts.Store(&spec.Hosts)
	}
	r.claim(spec.Sites)
	r.spec = spec
	r.speaksHTTP.Store(spec.Protocol == stack.HTTP)
	dropped = r.balancer.replace(spec)
	if newPort {
		r.usePort(port)
	}
	if newSocket {
		r.useSocket(socket)
	}
	return dropped, nil
}

func (r *route) claim(sites []Site) {
	r.gateway.lastClaim++
	claims := map[string]uint64{}
	for _, site := range sites {
		claims[site.String()] = cmp.Or(r.claims[site.String()], r.gateway.lastClaim)
	}
	r.claims = claims
}

func (r *route) useNames(scheme Scheme) {
	var names *front
	if scheme != "" {
		names = r.gateway.newFront(sharedPort{scheme: scheme}, r.owner.Stack)
	}
	if former := r.names.Swap(names); former != nil {
		former.retire()
	}
}

func (r *route) usePort(port net.Listener) {
	if r.port != nil {
		_ = r.port.Close()
	}
	if r.port = port; port != nil {
		r.gateway.accept(port, r.serve)
	}
}

func (r *route) useSocket(socket *socketListener) {
	if r.socket != nil {
		_ = r.socket.Close()
	}
	if r.socket = socket; socket != nil {
		r.gateway.accept(socket, r.serve)
	}
}

// close ends the listeners and the connections, and returns the backends that it dropped.
func (r *route) close() []*backend {
	r.usePort(nil)
	r.useSocket(nil)
	r.useNames("")
	r.end()
	r.http.close()
	return r.balancer.replace(Route{})
}

func (r *route) serve(conn net.Conn) {
	switch names, load := r.names.Load(), &r.gateway.load; {
	case names != nil:
		names.serve(conn)
	case r.speaksHTTP.Load():
		r.http.serve(&httpConn{duplex: conn.(duplex)})
	default:
		load.open.Add(1)
		go func() {
			defer load.open.Add(-1)
			proxyTCP(r.life, conn.(callerConn), &r.balancer, r.owner)
		}()
	}
}
