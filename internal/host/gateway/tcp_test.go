package gateway

import (
	"io"
	"math/rand/v2"
	"net"
	"testing"

	"tutti/internal/stack"
)

func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return string(data)
}

func TestTCPTakesTurnsByConnection(t *testing.T) {
	t.Parallel()
	refusing, _ := refusingPort(t)
	f := start(t, stack.TCP, tcpBackend(t, greetAndEcho("a")), refusing, tcpBackend(t, greetAndEcho("b")))
	served := map[string]int{}
	for range 12 {
		conn := f.dial()
		check(t, conn.CloseWrite())
		served[conn.rest()]++
	}
	equal(t, [2]int{served["a"], served["b"]}, [2]int{6, 6})
}

func TestTCPCarriesBulkAndTheCallersHalfClose(t *testing.T) {
	t.Parallel()
	conn, data := start(t, stack.TCP, tcpBackend(t, greetAndEcho(""))).dial(), noise(spliceRun+spliceRun/2)
	sent := meanwhile(func() error {
		say(conn, data)
		return conn.CloseWrite()
	})
	equal(t, conn.rest(), data)
	check(t, sent())
}

func TestTCPCarriesTheBackendsHalfClose(t *testing.T) {
	t.Parallel()
	heard := make(chan string)
	conn := start(t, stack.TCP, tcpBackend(t, func(conn *net.TCPConn) {
		say(conn, "bye")
		_ = conn.CloseWrite()
		all, _ := io.ReadAll(conn)
		heard <- string(all)
	})).dial()
	equal(t, conn.rest(), "bye")
	check(t, conn.send("last").CloseWrite())
	equal(t, <-heard, "last")
}

func TestTCPResetFreesASilentBackend(t *testing.T) {
	t.Parallel()
	backend := tcpBackend(t, func(conn *net.TCPConn) {
		say(conn, "a")
		<-t.Context().Done()
	})
	f := start(t, stack.TCP, backend)
	f.dial().expect("a").reset()
	f.setBackends()
	f.expectDrained(backend)
}

func (w wire) reset() {
	check(w.t, w.callerConn.(*net.TCPConn).SetLinger(0))
	check(w.t, w.Close())
}
