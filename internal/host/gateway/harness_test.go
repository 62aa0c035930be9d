package gateway

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"tutti/internal/host/home"
	"tutti/internal/stack"
)

// TestMain lets a client start this binary as its gateway.
func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "gateway" {
		if Serve(context.Background(), os.Args[2], nil) != nil {
			os.Exit(1)
		}
		return
	}
	m.Run()
}

// timeout turns a hang into a failure. No test depends on its length.
const timeout = time.Minute

// fixture is a gateway in this process, with one route.
type fixture struct {
	Client
	t       testing.TB
	gateway *gateway
	route   Route
	stop    context.CancelFunc
	ended   chan struct{}
}

func start(t testing.TB, protocol stack.Protocol, backends ...string) *fixture {
	t.Helper()
	ctx, stop := context.WithCancel(context.Background())
	f := &fixture{Client: newTestClient(t), t: t, stop: stop, ended: make(chan struct{})}
	f.gateway = newGateway(f.Dir)
	check(t, os.MkdirAll(f.Dir, 0o700))
	go func() {
		defer close(f.ended)
		if err := f.gateway.serve(ctx); err != nil {
			t.Error(err)
		}
	}()
	t.Cleanup(func() {
		f.Close()
		stop()
		<-f.ended
	})
	// A request would not do as the question, since a gateway with no route leaves soon after its first.
	eventually(t, "the gateway listens", func() bool {
		_, err := os.Stat(filepath.Join(f.Dir, f.Name+".sock"))
		return err == nil
	})
	f.route = putOnFreePort(t, f.Client, Route{Name: "api/main", Protocol: protocol, Backends: backends})
	return f
}

func newTestClient(t testing.TB) Client { return NewClient(home.Dir(t.TempDir()), "shop") }

// forStack is a client of the same gateway.
func (c Client) forStack(id string) Client { return Client{c.Client, c.home, id} }

func putOnFreePort(t testing.TB, c Client, route Route) Route {
	t.Helper()
	for {
		probe := listen(t)
		route.Port = probe.Addr().(*net.TCPAddr).Port
		check(t, probe.Close())
		if err := c.Put(t.Context(), route); !IsPortTaken(err) {
			check(t, err)
			return route
		}
	}
}

func addressOf(route Route) string { return net.JoinHostPort(loopback, strconv.Itoa(route.Port)) }

func (f *fixture) url() string { return "http://" + addressOf(f.route) }

func (f *fixture) setBackends(backends ...string) {
	f.t.Helper()
	f.route.Backends = backends
	check(f.t, f.Put(f.t.Context(), f.route))
}

func (f *fixture) awaitHeld(n int64) {
	f.t.Helper()
	f.gateway.mu.Lock()
	r := f.gateway.stacks[f.stack].routes[f.route.Name]
	f.gateway.mu.Unlock()
	eventually(f.t, fmt.Sprintf("%d callers are held", n), func() bool { return r.balancer.held.Load() == n })
}

// wire is a connection on which a test writes the bytes itself.
type wire struct {
	callerConn
	t      testing.TB
	reader *bufio.Reader
}

func (f *fixture) dial() wire { return dial(f.t, "tcp", addressOf(f.route)) }

func dial(t testing.TB, network, address string) wire {
	t.Helper()
	conn, err := net.Dial(network, address)
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(timeout)))
	return wire{conn.(callerConn), t, bufio.NewReader(conn)}
}

func (w wire) send(text string) wire {
	w.t.Helper()
	_, err := io.WriteString(w, text)
	check(w.t, err)
	return w
}

func (w wire) expect(text string) wire {
	w.t.Helper()
	expectNext(w.t, w.reader, text)
	return w
}

func (w wire) rest() string { return readAll(w.t, w.reader) }

func (w wire) response() *http.Response {
	w.t.Helper()
	response, err := http.ReadResponse(w.reader, nil)
	check(w.t, err)
	return response
}

func listen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", loopback+":0")
	check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// refusingPort holds a port that refuses connections until open is called.
func refusingPort(t testing.TB) (address string, open func() net.Listener) {
	t.Helper()
	syscall.ForkLock.RLock()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	syscall.CloseOnExec(fd)
	syscall.ForkLock.RUnlock()
	check(t, err)
	file := os.NewFile(uintptr(fd), "port")
	t.Cleanup(func() { _ = file.Close() })
	check(t, syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, err := syscall.Getsockname(fd)
	check(t, err)
	return addressOf(Route{Port: bound.(*syscall.SockaddrInet4).Port}), func() net.Listener {
		check(t, syscall.Listen(fd, syscall.SOMAXCONN))
		listener, err := net.FileListener(file)
		check(t, err)
		t.Cleanup(func() { _ = listener.Close() })
		return listener
	}
}

func tcpBackend(t testing.TB, handle func(*net.TCPConn)) string { return serveTCP(listen(t), handle) }

func serveTCP(listener net.Listener, handle func(*net.TCPConn)) string {
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer func() { _ = conn.Close() }()
				handle(conn.(*net.TCPConn))
			}()
		}
	}()
	return listener.Addr().String()
}

// greetAndEcho says name, and then whatever it is told.
func greetAndEcho(name string) func(*net.TCPConn) {
	return func(conn *net.TCPConn) {
		say(conn, name)
		_, _ = io.Copy(conn, conn)
	}
}

func httpBackend(t testing.TB, handler http.HandlerFunc) string {
	return serveHTTP(t, listen(t), handler).Addr
}

func serveHTTP(t testing.TB, listener net.Listener, handler http.HandlerFunc) *http.Server {
	server := &http.Server{Addr: listener.Addr().String(), Handler: handler, Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return server
}

// answerAs answers with name and the request's body.
func answerAs(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		say(w, name+string(body))
	}
}

// say writes at once. A failure shows at the reading end.
func say(w io.Writer, text string) {
	_, _ = io.WriteString(w, text)
	if flusher, ok := w.(http.Flusher); ok {
		flusher.Flush()
	}
}

type version string

const (
	http1        version = "HTTP1"
	http1Closing version = "HTTP1 without keep-alive"
	http2        version = "HTTP2"
)

func newHTTPClient(t testing.TB, v version) *http.Client {
	transport := &http.Transport{Protocols: new(http.Protocols), DisableKeepAlives: v == http1Closing, MaxIdleConnsPerHost: 64}
	transport.Protocols.SetHTTP1(v != http2)
	transport.Protocols.SetUnencryptedHTTP2(v == http2)
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: timeout}
}

func inBothVersions(t *testing.T, test func(*testing.T, *http.Client)) {
	t.Parallel()
	for _, v := range []version{http1, http2} {
		t.Run(string(v), func(t *testing.T) { test(t, newHTTPClient(t, v)) })
	}
}

// post returns the answer's status and body, or the error.
func post(client *http.Client, url string, body io.Reader) string {
	response, err := client.Post(url, "", body)
	if err != nil {
		return err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("%d %s", response.StatusCode, answer)
}

// meanwhile starts work, and returns the function that waits for its result.
func meanwhile[T any](work func() T) func() T {
	result := make(chan T, 1)
	go func() { result <- work() }()
	return sync.OnceValue(func() T { return <-result })
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(timeout); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func expectNext(t testing.TB, r io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(r, got)
	check(t, err)
	equal(t, string(got), want)
}

func readAll(t testing.TB, r io.Reader) string {
	t.Helper()
	all, err := io.ReadAll(r)
	check(t, err)
	return string(all)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %.400q, want %.400q", fmt.Sprint(got), fmt.Sprint(want))
	}
}
