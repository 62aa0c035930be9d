package gateway

import (
	"net"
	"net/http"
	"path/filepath"
	"testing"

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
