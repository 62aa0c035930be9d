package gateway

import (
	"context"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"tutti/internal/stack"
)

func (f *fixture) expectDrained(backends ...string) {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.t.Context(), timeout)
	defer cancel()
	open, err := f.Drain(ctx, backends, 2*timeout)
	check(f.t, err)
	equal(f.t, open, 0)
}

// expectDraining shows that a drain does not end by itself, and that it ends well at its limit.
func (f *fixture) expectDraining(backend string) {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.t.Context(), 20*time.Millisecond)
	defer cancel()
	equal(f.t, errorOf(f.Drain(ctx, []string{backend}, timeout)), context.DeadlineExceeded)
	open, err := f.Drain(f.t.Context(), []string{backend}, time.Millisecond)
	check(f.t, err)
	equal(f.t, open, 1)
}

func errorOf[T any](_ T, err error) error { return err }

func TestDrainWaitsForARequest(t *testing.T) {
	inBothVersions(t, func(t *testing.T, client *http.Client) {
		old := httpBackend(t, echoStream)
		f := start(t, stack.HTTP, old)
		upload, response := openStream(t, client, f.url(), func(*http.Request) {})
		f.setBackends(httpBackend(t, answerAs("new")))
		equal(t, post(client, f.url(), nil), "200 new")
		f.expectDraining(old)
		say(upload, "ping")
		check(t, upload.Close())
		equal(t, readAll(t, response.Body), "ping")
		f.expectDrained(old)
	})
}

func TestDrainWaitsForConnections(t *testing.T) {
	t.Parallel()
	upgraded, plain := start(t, stack.HTTP, httpBackend(t, upgradeAndEcho)), start(t, stack.TCP, tcpBackend(t, greetAndEcho("a")))
	for f, conn := range map[*fixture]wire{upgraded: upgraded.upgrade(), plain: plain.dial().expect("a")} {
		old := f.route.Backends[0]
		f.setBackends()
		f.expectDrained(loopback + ":0")
		f.expectDraining(old)
		check(t, conn.send("ping").expect("ping").Close())
		f.expectDrained(old)
	}
}

func TestDrainClosesIdleConnections(t *testing.T) {
	inBothVersions(t, func(t *testing.T, client *http.Client) {
		var open atomic.Int64
		listener := listen(t)
		server := &http.Server{Handler: answerAs("a"), Protocols: client.Transport.(*http.Transport).Protocols, ConnState: func(_ net.Conn, state http.ConnState) {
			open.Add(map[http.ConnState]int64{http.StateNew: 1, http.StateClosed: -1}[state])
		}}
		go func() { _ = server.Serve(listener) }()
		f := start(t, stack.HTTP, listener.Addr().String())
		f.gateway.mu.Lock()
		b := (*f.gateway.stacks[f.stack].routes[f.route.Name].balancer.backends.Load())[0]
		f.gateway.mu.Unlock()
		b.http1.IdleConnTimeout, b.http2.IdleConnTimeout = 0, 0
		equal(t, post(client, f.url(), nil), "200 a")
		equal(t, open.Load(), 1)
		f.setBackends()
		f.expectDrained(b.address)
		eventually(t, "the connection is closed", func() bool { return open.Load() == 0 })
	})
}

func TestNoRequestFailsAcrossSwaps(t *testing.T) {
	const swaps, callers = 30, 6
	for name, c := range map[string]struct {
		protocol stack.Protocol
		version  version
		replicas int
		// stopFirst leaves the route without a backend during each swap.
		stopFirst bool
	}{
		"keep-alive, one replica":       {stack.HTTP, http1, 1, false},
		"keep-alive, three replicas":    {stack.HTTP, http1, 3, false},
		"keep-alive, stop first":        {stack.HTTP, http1, 1, true},
		"no keep-alive, one replica":    {stack.HTTP, http1Closing, 1, false},
		"no keep-alive, three replicas": {stack.HTTP, http1Closing, 3, false},
		"HTTP2, one replica":            {stack.HTTP, http2, 1, false},
		"HTTP2, three replicas":         {stack.HTTP, http2, 3, false},
		"tcp, three replicas":           {stack.TCP, http1Closing, 3, false},
		"tcp, stop first":               {stack.TCP, http1Closing, 1, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			servers, listed := map[string]*http.Server{}, []string{}
			addReplica := func() {
				server := serveHTTP(t, listen(t), answerAs("a"))
				servers[server.Addr], listed = server, append(listed, server.Addr)
			}
			for range c.replicas {
				addReplica()
			}
			f, client := start(t, c.protocol, listed...), newHTTPClient(t, c.version)

			var (
				load     sync.WaitGroup
				answered atomic.Int64
			)
			url := f.url()
			ctx, stop := context.WithCancel(t.Context())
			defer load.Wait()
			defer stop()
			for range callers {
				load.Go(func() {
					for ; ctx.Err() == nil; answered.Add(1) {
						// Nothing repeats a POST, so nothing hides its failure.
						if answer := post(client, url, strings.NewReader("body")); answer != "200 abody" {
							t.Error(answer)
						}
					}
				})
			}
			for range swaps {
				old := listed[0]
				if listed = listed[1:]; !c.stopFirst {
					addReplica()
				}
				f.setBackends(listed...)
				f.expectDrained(old)
				check(t, servers[old].Close())
				if c.stopFirst {
					addReplica()
					f.setBackends(listed...)
				}
				before := answered.Load()
				eventually(t, "more requests are answered", func() bool { return answered.Load() > before+callers })
			}
		})
	}
}

func TestDroppedBackendGetsNothingNew(t *testing.T) {
	t.Parallel()
	a, b := tcpBackend(t, greetAndEcho("a")), tcpBackend(t, greetAndEcho("b"))
	f := start(t, stack.TCP, a, b)
	for range 10 {
		f.setBackends(b)
		f.dial().expect("b")
		f.setBackends(a)
		f.dial().expect("a")
	}
}
