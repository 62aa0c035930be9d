package gateway

import (
	"crypto/tls"
	"net"
	"net/http"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"tutti/internal/host/gateway/certs"
	"tutti/internal/host/gateway/guard"
)

// sharedPort is a port on which sites are told apart by name.
type sharedPort struct {
	number int
	scheme Scheme
	public bool
}

// front serves the sites of one shared port, or the local ones on a route's socket.
type front struct {
	sharedPort
	gateway *gateway
	// stack is the id of the stack whose socket it is, or empty.
	stack string
	// hosts are the only ones that such a socket serves. The others are on loopback to keep containers from them.
	hosts     atomic.Pointer[[]string]
	guard     *guard.Guard
	tls       *tls.Config
	http      *httpServer
	listeners []net.Listener
}

func (g *gateway) newFront(port sharedPort, stackID string) *front {
	f := &front{sharedPort: port, gateway: g, stack: stackID, guard: g.localGuard}
	identify := g.callers.attach
	if port.public {
		f.guard, identify = g.publicGuard, attachAddress
	}
	f.http = newHTTPServer(g.life, f, &g.load)
	server := f.http.server
	// net/http would write a line for each bad handshake or frame.
	server.ConnContext, server.ErrorLog = identify, unlogged
	if port.scheme == HTTPS {
		f.tls = &tls.Config{
			GetCertificate: f.certificate, NextProtos: []string{"h2", "http/1.1", certs.ChallengeProtocol}, MinVersion: tls.VersionTLS12,
			CipherSuites: []uint16{ // for TLS 1.2, whose defaults include CBC
				tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384, tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
				tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256, tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384, tls.TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
			},
		}
		server.Protocols.SetHTTP2(true)
		server.Protocols.SetUnencryptedHTTP2(false)
	}
	f.guard.Protect(server)
	f.http.start()
	return f
}

func (f *front) listen(listeners []net.Listener) {
	f.listeners = listeners
	for _, listener := range listeners {
		f.gateway.accept(listener, f.serve)
	}
}

func (f *front) serve(accepted net.Conn) {
	conn, admitted := f.guard.Admit(accepted.(duplex))
	if !admitted {
		return
	}
	if f.tls != nil {
		conn = tls.Server(conn, f.tls)
	}
	f.http.serve(conn)
}

// retire closes the port at once. The requests in flight belong to their routes, and go on.
func (f *front) retire() {
	closeAll(f.listeners)
	go f.http.shutDown(f.gateway.life)
}

// serves reports whether a site is on this port.
func (f *front) serves(site routedSite) bool {
	switch p, hosts := site.Public, f.hosts.Load(); {
	case f.stack != "" && (hosts == nil || !slices.Contains(*hosts, site.Host)):
		return false
	case p == nil || !f.public:
		return p == nil && !f.public
	case f.scheme == HTTP:
		return p.Ports.HTTP == f.number
	default:
		return p.Ports.HTTPS == f.number && p.TLS.Mode != certs.Off
	}
}

// certificate returns nil for an unknown name, which ends the handshake with the alert for that.
func (f *front) certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	table, name := f.gateway.sites.Load(), hostName(hello.ServerName)
	switch host := table.hosts[name]; {
	case host == nil || !slices.ContainsFunc(host.sites, f.serves):
		return nil, nil
	case !f.public:
		return table.authority.For(name)
	case slices.Equal(hello.SupportedProtos, []string{certs.ChallengeProtocol}):
		return host.certificate.ChallengeCertificate()
	default:
		return host.certificate.Certificate(), nil
	}
}

func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	defer logPanic()
	table := f.gateway.sites.Load()
	v := &visit{scheme: f.scheme, port: f.number, public: f.public, caller: callerOf(r.Context()), probe: f.gateway.probes.of(r)}
	v.probe.answer(w.Header(), ByGateway)
	host := table.hosts[hostName(r.Host)]
	if host == nil || !slices.ContainsFunc(host.sites, f.serves) {
		f.refuse(w, http.StatusNotFound, "no service has this name")
		return
	}
	if host.certificate != nil && host.certificate.AnswerChallenge(w, r) {
		return
	}
	site, ambiguous := host.match(r.URL)
	switch {
	case r.Method == http.MethodConnect || r.URL.Opaque != "":
		f.refuse(w, http.StatusBadRequest, "the request has no path")
		return
	case ambiguous:
		f.refuse(w, http.StatusBadRequest, "the path could be read as another service's")
		return
	case site == nil || !f.serves(*site):
		f.refuse(w, http.StatusNotFound, "no service has this path")
		return
	}
	v.probe = v.probe.reaching(site.route.owner)
	if p := site.Public; p != nil && f.scheme == HTTP && p.TLS.Mode != certs.Off {
		v.probe.answer(w.Header(), ByRoute)
		w.Header().Set("Location", secureURL(site.Site, r))
		w.WriteHeader(http.StatusPermanentRedirect)
		return
	}
	if f.stack != "" {
		if v.port = table.localPorts.of(f.scheme); f.stack != site.route.owner.Stack {
			v.caller = callerOfStack(f.stack)
		}
	}
	v.withoutBodies = site.Public != nil && !site.Public.RecordBodies
	site.route.proxy.serve(w, r, v)
}

// refuse tells a stranger nothing but the status.
func (f *front) refuse(w http.ResponseWriter, status int, reason string) {
	if f.public {
		w.WriteHeader(status)
	} else {
		http.Error(w, "tutti: "+reason, status)
	}
}

func secureURL(site Site, r *http.Request) string {
	authority, target := site.Host, r.URL.RequestURI()
	if port := site.Public.Ports.HTTPS; port != 443 {
		authority += ":" + strconv.Itoa(port)
	}
	if !strings.HasPrefix(target, "/") {
		target = "/"
	}
	return "https://" + authority + target
}

// logPanic stands in for net/http's log.
func logPanic() {
	if cause := recover(); cause != nil {
		if cause != http.ErrAbortHandler { //nolint:errorlint // net/http compares it so
			errorLog.Printf("panic: %v\n%s", cause, debug.Stack())
		}
		panic(http.ErrAbortHandler)
	}
}
