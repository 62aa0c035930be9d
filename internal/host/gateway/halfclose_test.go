package gateway

import (
	"context"
	"net"
	"net/http"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"tutti/internal/stack"
)

func directAndRelayed(t *testing.T, test func(*testing.T, *fixture, func() wire)) {
	t.Parallel()
	t.Run("direct", func(t *testing.T) {
		f := start(t, stack.HTTP)
		test(t, f, f.dial)
	})
	t.Run("relayed", func(t *testing.T) {
		f, socket := start(t, stack.HTTP), filepath.Join(t.TempDir(), "s")
		f.route.Socket = socket
		f.setBackends()
		address := tcpBackend(t, func(conn *net.TCPConn) { relay(t.Context(), conn, socket) })
		test(t, f, func() wire { return dial(t, "tcp", address) })
	})
}

func TestCallerThatHalfClosesIsAnswered(t *testing.T) {
	directAndRelayed(t, func(t *testing.T, f *fixture, dial func() wire) {
		body := noise(1 << 20)
		conn := dial().send("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\nhi")
		check(t, conn.CloseWrite())
		_, err := conn.reader.Peek(1) // the gateway has seen the end
		check(t, err)
		f.setBackends(httpBackend(t, answerAs(body)))
		equal(t, readAll(t, conn.response().Body), body+"hi")
		equal(t, conn.rest(), "")

		for range 20 {
			conn := dial().send("GET / HTTP/1.1\r\nHost: a\r\n\r\nGET / HTTP/1.0\r\n\r\n")
			check(t, conn.CloseWrite())
			equal(t, readAll(t, conn.response().Body), body)
			equal(t, readAll(t, conn.response().Body), body)
		}
	})
}

func TestBackendLearnsThatItsCallerLeft(t *testing.T) {
	directAndRelayed(t, func(t *testing.T, f *fixture, dial func() wire) {
		arrived := make(chan struct{})
		f.setBackends(httpBackend(t, func(_ http.ResponseWriter, r *http.Request) {
			close(arrived)
			<-r.Context().Done()
		}))
		conn := dial().send("GET / HTTP/1.1\r\nHost: a\r\n\r\n")
		<-arrived
		check(t, conn.Close())
		equal(t, outline(f.awaitEnd(1)), "GET / 0 open=false the caller left")
	})
}

// slowCaller takes a while to read each write. Once it has left, it resets the connection at the next.
type slowCaller struct {
	duplex
	reading time.Duration
	left    time.Time
	reset   atomic.Bool
}

func (c *slowCaller) Write(p []byte) (int, error) {
	if c.reset.Load() {
		return 0, syscall.EPIPE
	} else if len(p) > 0 {
		c.reset.Store(time.Now().After(c.left))
		time.Sleep(c.reading)
	}
	return len(p), nil
}

func TestAnswerOutlastsALateHalfCloseWhileItFlows(t *testing.T) {
	const ends = 10 * time.Millisecond
	for name, test := range map[string]struct {
		reading, pause, leaves time.Duration
		whole                  bool
	}{
		"a long answer":        {pause: 300 * time.Millisecond, leaves: time.Hour, whole: true},
		"a slow reader":        {reading: 1200 * time.Millisecond, leaves: time.Hour, whole: true},
		"a silent answer":      {pause: time.Second, leaves: ends},
		"a caller that's gone": {pause: 300 * time.Millisecond, leaves: ends},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				conn := &httpConn{duplex: &slowCaller{reading: test.reading, left: time.Now().Add(test.leaves)}}
				open, cancel := context.WithTimeout(context.WithValue(t.Context(), httpConnKey{}, conn), ends)
				defer cancel()
				ctx, done := whileListening((&http.Request{ProtoMajor: 1}).WithContext(open))
				defer done()
				for range 10 {
					say(conn, "more")
					if time.Sleep(test.pause); ctx.Err() != nil {
						break
					}
				}
				equal(t, ctx.Err() == nil, test.whole)
			})
		})
	}
}
