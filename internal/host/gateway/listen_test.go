package gateway

import (
	"net"
	"syscall"
	"testing"
)

// starvedListener has no descriptor for its first few connections.
type starvedListener struct {
	net.Listener
	failures int
}

func (l *starvedListener) Accept() (net.Conn, error) {
	if l.failures--; l.failures >= 0 {
		return nil, syscall.EMFILE
	}
	return l.Listener.Accept()
}

func TestAcceptingOutlastsALackOfDescriptors(t *testing.T) {
	t.Parallel()
	listener := listen(t)
	ended := meanwhile(func() bool {
		acceptEach(t.Context(), &starvedListener{listener, 3}, func(conn net.Conn) {
			say(conn, "hello")
			_ = conn.Close()
		})
		return true
	})
	equal(t, dial(t, "tcp", listener.Addr().String()).rest(), "hello")
	check(t, listener.Close())
	ended()
}
