package server

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/yamux"

	"tutti/internal/host/background"
	"tutti/internal/host/home"
	"tutti/internal/stack"
	"tutti/internal/target/local/driver"
)

// lid passes nothing on once it is shut.
type lid struct {
	io.WriteCloser
	shut atomic.Bool
}

func (l *lid) Write(data []byte) (int, error) {
	if l.shut.Load() {
		return len(data), nil
	}
	return l.WriteCloser.Write(data)
}

// intercepting links to an agent in this process that holds a lease. woken is closed when that calls for the daemon.
func intercepting(t *testing.T) (_ *Link, _ *lid, _ home.Lease, woken chan struct{}) {
	t.Helper()
	near, far := net.Pipe()
	woken = make(chan struct{})
	agent := &Agent{Hello: Hello{Home: t.TempDir()}, Transfers: http.NotFoundHandler(), Wake: func(context.Context) { close(woken) }}
	go func() { _ = agent.Serve(t.Context(), far, far) }()
	lines, out := bufio.NewReader(near), &lid{WriteCloser: near}
	for range 2 { // the greeting
		_, _ = lines.ReadString('\n')
	}
	link := &Link{lost: func() error { return &LostError{} }}
	link.session, _ = newSession(yamux.Client, lines, out, laptopsPatience, nil)
	link.agent = background.NewRemoteClient("the agent", link.dialer(toAgent), func(context.Context) error { return link.Err() })
	t.Cleanup(link.Close)
	if err := link.TakeLease(t.Context(), "shop", "token"); err != nil {
		t.Fatal(err)
	}
	return link, out, agent.home().Lease("shop", "token"), woken
}

func TestCallersOfADetourReachTheProgram(t *testing.T) {
	link, _, lease, woken := intercepting(t)
	free := func() int {
		port, err := driver.FreePort(func(int) bool { return false })
		if err != nil {
			t.Fatal(err)
		}
		return port
	}
	detours, own := []stack.Detour{{Endpoint: "http", Port: free()}, {Endpoint: "other", Port: free()}}, free()
	if err := link.Receive(t.Context(), detours, map[string]int{"http": own}); err != nil {
		t.Fatal(err)
	}
	call := func(detour stack.Detour) *net.TCPConn {
		caller, err := net.Dial("tcp", stack.Loopback(detour.Port))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { caller.Close() })
		return caller.(*net.TCPConn)
	}
	if got, err := io.ReadAll(call(detours[1])); len(got) > 0 || err != nil {
		t.Fatalf("an endpoint with no port here answers %q, %v", got, err)
	}

	// The caller comes before the program, and leaves in the middle of an endless answer.
	caller := call(detours[0])
	_, err := caller.Write([]byte("asked"))
	listener, listenErr := net.Listen("tcp", stack.Loopback(own))
	if err := errors.Join(err, caller.CloseWrite(), listenErr); err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	program, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer program.Close()
	asked, err := io.ReadAll(program)
	_, writeErr := program.Write(asked)
	answer := make([]byte, len(asked))
	if _, readErr := io.ReadFull(caller, answer); errors.Join(err, writeErr, readErr) != nil || string(answer) != "asked" {
		t.Fatalf("got %q, %v, %v, %v", answer, err, writeErr, readErr)
	}
	for err = caller.Close(); err == nil; {
		_, err = program.Write(make([]byte, 64<<10))
	}

	link.Close()
	if <-woken; lease.Held() {
		t.Fatal("the lease has outlasted its link")
	}
}
