package gateway

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"tutti/internal/host/background"
)

// Relay is the main function of a relay container, which carries a service's name on its networks. Each of
// forwards is PORT=SOCKET: what arrives on the port goes to that socket of the gateway.
func Relay(ctx context.Context, forwards []string) error {
	for _, forward := range forwards {
		port, socket, _ := strings.Cut(forward, "=")
		number, err := strconv.Atoi(port)
		if err != nil {
			return fmt.Errorf("%q is not PORT=SOCKET", forward)
		}
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{Port: number})
		if err != nil {
			return err
		}
		defer listener.Close()
		go acceptEach(ctx, listener, func(caller net.Conn) { go relay(ctx, caller.(*net.TCPConn), socket) })
	}
	<-ctx.Done()
	return nil
}

// relay holds the caller while the gateway is being replaced.
func relay(ctx context.Context, caller *net.TCPConn, socket string) {
	defer caller.Close()
	const timeout = 10 * time.Second
	for began := time.Now(); time.Since(began) < timeout; {
		if gateway, err := dialFor(caller, socket); err == nil {
			defer gateway.Close()
			tunnel(ctx, caller, gatewayEnd{gateway, func() { awaitHangUp(ctx, caller) }})
			return
		}
		if background.Sleep(ctx, 20*time.Millisecond) != nil {
			return
		}
	}
}

// gatewayEnd follows a half-close with a whole one if the caller turns out to have left, so that the gateway can tell.
type gatewayEnd struct {
	*net.UnixConn
	awaitHangUp func()
}

func (e gatewayEnd) CloseWrite() error {
	err := e.UnixConn.CloseWrite()
	go func() {
		e.awaitHangUp()
		_ = e.Close()
	}()
	return err
}

// relayedPrefix begins the abstract name that a relay gives its end of a connection to the gateway. The caller's
// address and a serial number follow.
const relayedPrefix = "@tutti-caller/"

var relayed atomic.Uint64

func dialFor(caller *net.TCPConn, socket string) (*net.UnixConn, error) {
	gateway := &net.UnixAddr{Name: socket}
	if from, ok := caller.RemoteAddr().(*net.TCPAddr); ok {
		name := fmt.Sprintf("%s%s/%d", relayedPrefix, from.IP, relayed.Add(1))
		if conn, err := net.DialUnix("unix", &net.UnixAddr{Name: name}, gateway); err == nil {
			return conn, nil
		}
	}
	return net.DialUnix("unix", nil, gateway) // a name that is refused must not cost the call
}

// relayedFrom reads the caller's address out of the name of a relay's end.
func relayedFrom(end *net.UnixAddr) (netip.Addr, bool) {
	rest, named := strings.CutPrefix(end.String(), relayedPrefix)
	ip, _, _ := strings.Cut(rest, "/")
	address, err := netip.ParseAddr(ip)
	return address.WithZone(""), named && err == nil
}
