package gateway

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"

	"tutti/internal/host/gateway/certs"
	"tutti/internal/host/gateway/certs/certstest"
	"tutti/internal/host/home"
	"tutti/internal/stack"
)

var tlsOff = certs.Source{Mode: certs.Off}

var lastPort = func() (last *atomic.Int32) {
	last = new(atomic.Int32)
	last.Store(2000 + rand.Int32N(7000))
	return last
}()

// freePorts lie below all that the system or tutti hands out, so that they stay free until they are used.
func freePorts() Ports {
	next := func() int {
		for {
			port := int(lastPort.Add(1))
			if listener, err := net.Listen("tcp", addressOf(Route{Port: port})); err == nil && listener.Close() == nil {
				return port
			}
		}
	}
	return Ports{next(), next()}
}

// sitesFixture is a gateway in this process, whose public ports are on loopback too.
type sitesFixture struct {
	*fixture
	local, public Ports
	// roots has the local authority, and the certificate of files for "shop.test".
	roots *x509.CertPool
	files certs.Source
}

func startSites(t *testing.T) *sitesFixture {
	t.Helper()
	f := &sitesFixture{fixture: start(t, stack.TCP), local: freePorts(), public: freePorts(), roots: x509.NewCertPool()}
	f.gateway.mu.Lock()
	f.gateway.binder.publicHost = loopback
	f.gateway.mu.Unlock()
	useLocalPorts(t, f.Client, f.local)
	authority, err := LocalAuthority(f.home)
	check(t, err)
	pair := certstest.ValidPair(t, "shop.test")
	f.roots.AddCert(authority.Certificate())
	f.roots.AddCert(pair.Leaf)
	f.files = pair.Write(t, t.TempDir())
	return f
}

func useLocalPorts(t *testing.T, c Client, ports Ports) {
	check(t, home.ReplaceFile(localPortsFile(c.Dir), fmt.Appendf(nil, `{"http": %d, "https": %d}`, ports.HTTP, ports.HTTPS)))
}

func (f *sitesFixture) exposed(host, path string, source certs.Source) Site {
	return Site{Host: host, Path: path, Public: &Public{Ports: f.public, TLS: source}}
}

func siteRoute(name, backend string, sites ...Site) Route {
	return Route{Name: name, Protocol: stack.HTTP, Backends: []string{backend}, Sites: sites}
}

// serve puts the route "api/http" before a new backend.
func (f *sitesFixture) serve(handler http.HandlerFunc, sites ...Site) Route {
	f.t.Helper()
	route := siteRoute("api/http", httpBackend(f.t, handler), sites...)
	check(f.t, f.Put(f.t.Context(), route))
	return route
}

// browser takes every name for 127.0.0.1, and follows no redirect.
func browser(t testing.TB, v version, roots *x509.CertPool) *http.Client {
	client := newHTTPClient(t, v)
	transport := client.Transport.(*http.Transport)
	transport.Protocols.SetHTTP2(v == http2)
	transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		_, port, _ := net.SplitHostPort(address)
		return new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(loopback, port))
	}
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return client
}

func urlOf(scheme Scheme, host string, ports Ports) string {
	return string(scheme) + "://" + host + ":" + strconv.Itoa(ports.of(scheme))
}

func dialPort(t testing.TB, port int) wire { return dial(t, "tcp", addressOf(Route{Port: port})) }

// ask sends a request's target as it is written, and returns the status and the body.
func ask(t testing.TB, port int, host, target string) string {
	t.Helper()
	w := dialPort(t, port)
	defer w.Close()
	response := w.send("GET " + target + " HTTP/1.1\r\nHost: " + host + "\r\n\r\n").response()
	return fmt.Sprintf("%d %s", response.StatusCode, readAll(t, response.Body))
}

// handshake returns the certificate that a port shows for a name.
func handshake(port int, name string, roots *x509.CertPool) (*x509.Certificate, error) {
	conn, err := tls.Dial("tcp", addressOf(Route{Port: port}), &tls.Config{ServerName: name, RootCAs: roots, InsecureSkipVerify: roots == nil})
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.ConnectionState().PeerCertificates[0], nil
}

func isOpen(port int) bool {
	conn, err := net.Dial("tcp", addressOf(Route{Port: port}))
	return err == nil && conn.Close() == nil
}

func errorOfType[E error](t testing.TB, err error) E {
	t.Helper()
	typed, ok := errors.AsType[E](err)
	if !ok {
		t.Fatalf("got %v, want a %T", err, typed)
	}
	return typed
}
