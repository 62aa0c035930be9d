package guard

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"
)

const (
	// brief is a limit that a test reaches, and timeout one that none does.
	brief   = 50 * time.Millisecond
	timeout = time.Minute
)

type listener struct {
	net.Listener
	guard *Guard
}

func (l listener) Accept() (net.Conn, error) {
	for {
		accepted, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if conn, admitted := l.guard.Admit(accepted.(Duplex)); admitted {
			return conn, nil
		}
	}
}

// serve starts a server with one limit or more tightened, and returns its address.
func serve(t *testing.T, tighten func(*Limits), handler http.HandlerFunc) string {
	t.Parallel()
	limits := DefaultLimits()
	limits.Header, limits.Idle, limits.Body, limits.Stall = 2*timeout, 2*timeout, 2*timeout, 2*timeout
	tighten(&limits)
	plain, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	guard, server := New(limits), &http.Server{Handler: handler, Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	guard.Protect(server)
	go func() { _ = server.Serve(listener{plain, guard}) }()
	t.Cleanup(func() { _ = server.Close() })
	return plain.Addr().String()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func send(t *testing.T, address, text string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(timeout)))
	_, _ = io.WriteString(conn, text) // it may have been turned away already
	return conn
}

// expectClosed returns what came before the end.
func expectClosed(t *testing.T, conn net.Conn) string {
	t.Helper()
	said, err := io.ReadAll(conn)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("the connection stays open")
	}
	return string(said)
}

func expectStatus(t *testing.T, conn net.Conn, want int) {
	t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if check(t, err); response.StatusCode != want {
		t.Fatalf("got %s, want %d", response.Status, want)
	}
}

func client(t *testing.T, major int) *http.Client {
	transport := &http.Transport{Protocols: new(http.Protocols), HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10}}
	transport.Protocols.SetHTTP1(major == 1)
	transport.Protocols.SetUnencryptedHTTP2(major == 2)
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: timeout}
}

const get = "GET / HTTP/1.1\r\nHost: a\r\n\r\n"

func nothing(http.ResponseWriter, *http.Request) {}

func TestHeadersAreBounded(t *testing.T) {
	address := serve(t, func(*Limits) {}, nothing)
	expectStatus(t, send(t, address, "GET / HTTP/1.1\r\nHost: a\r\nX: "+strings.Repeat("x", 70<<10)+"\r\n\r\n"), http.StatusRequestHeaderFieldsTooLarge)
}

func TestSilentCallersAreClosed(t *testing.T) {
	address := serve(t, func(l *Limits) { l.Header, l.Idle, l.Body = brief, brief, brief }, nothing)
	const http2Preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00"
	for _, text := range []string{"", "GET / HTTP/1.1\r\nHost: a\r\n", get, get + "GET /", http2Preface, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\nunread"} {
		expectClosed(t, send(t, address, text))
	}
}

func TestATricklingBodyIsCut(t *testing.T) {
	ends := make(chan error)
	address := serve(t, func(l *Limits) { l.Body = brief }, func(_ http.ResponseWriter, r *http.Request) {
		_, err := io.Copy(io.Discard, r.Body)
		ends <- err
	})
	for major := 1; major <= 2; major++ {
		body, sending := io.Pipe()
		go func() { _, _ = client(t, major).Post("http://"+address, "", body) }() // the handler tells how it went
		go func() {
			for _, err := sending.Write([]byte("x")); err == nil; _, err = sending.Write([]byte("x")) {
				time.Sleep(brief / 4)
			}
		}()
		if err := <-ends; !errors.Is(err, ErrSlowBody) {
			t.Fatalf("HTTP/%d: %v", major, err)
		}
		check(t, body.Close())
	}
}

func TestACallerThatReadsNothingIsCut(t *testing.T) {
	ended := make(chan struct{})
	address := serve(t, func(l *Limits) { l.Stall = brief }, func(w http.ResponseWriter, _ *http.Request) {
		piece := make([]byte, 32<<10)
		for _, err := w.Write(piece); err == nil; {
			_, err = w.Write(piece)
		}
		ended <- struct{}{}
	})
	send(t, address, get)
	<-ended
	go func() {
		if response, err := client(t, 2).Get("http://" + address); err == nil {
			context.AfterFunc(t.Context(), func() { _ = response.Body.Close() })
		}
	}()
	select {
	case <-ended:
	case <-time.After(timeout / 2):
		t.Fatal("the stream stays open")
	}
}

func TestSilentStreamsOutlastEveryLimit(t *testing.T) {
	// This is long enough for a loaded machine to send a request in.
	const limit = 2 * time.Second
	address := serve(t, func(l *Limits) { l.Header, l.Idle, l.Body, l.Stall = limit, limit, limit, limit }, func(w http.ResponseWriter, r *http.Request) {
		controller := http.NewResponseController(w)
		_ = controller.EnableFullDuplex()
		if !IsGRPC(r) {
			_ = controller.Flush()
		}
		_, _ = io.Copy(w, r.Body)
	})
	kinds := []struct {
		major int
		media string
	}{{1, ""}, {2, ""}, {2, "application/grpc"}}
	answers := make(chan string)
	for _, kind := range kinds {
		body, sending := io.Pipe()
		time.AfterFunc(limit*3/2, func() {
			_, _ = io.WriteString(sending, "late")
			_ = sending.Close()
		})
		go func() {
			var answer []byte
			if response, err := client(t, kind.major).Post("http://"+address, kind.media, body); err == nil {
				answer, _ = io.ReadAll(response.Body)
			}
			answers <- string(answer)
		}()
	}
	for range kinds {
		if answer := <-answers; answer != "late" {
			t.Errorf("got %q", answer)
		}
	}
}

func TestAtTheLimitSilentConnectionsGiveWayAndBusyOnesDoNot(t *testing.T) {
	for name, tighten := range map[string]func(*Limits){"in all": func(l *Limits) { l.Total = 2 }, "for an address": func(l *Limits) { l.PerAddress = 2 }} {
		t.Run(name, func(t *testing.T) {
			address := serve(t, tighten, func(w http.ResponseWriter, r *http.Request) {
				_ = http.NewResponseController(w).Flush()
				<-r.Context().Done()
			})
			silent := send(t, address, "GET")
			for range 2 {
				expectStatus(t, send(t, address, get), http.StatusOK)
			}
			expectClosed(t, silent)
			if said := expectClosed(t, send(t, address, get)); said != "" {
				t.Fatalf("a third is told %q", said)
			}
		})
	}
}

func TestRequestsAreBoundedAcrossStreams(t *testing.T) {
	address := serve(t, func(l *Limits) { l.PerAddress = 2 }, func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	one := client(t, 2)
	for _, want := range []int{http.StatusOK, http.StatusOK, http.StatusServiceUnavailable} {
		response, err := one.Get("http://" + address)
		if check(t, err); response.StatusCode != want {
			t.Fatalf("got %s, want %d", response.Status, want)
		}
	}
}
