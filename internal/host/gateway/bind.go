package gateway

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"net/netip"
	"strconv"
	"syscall"
)

const loopback = "127.0.0.1"

// binder opens the gateway's ports. The zero value is ready to use.
type binder struct {
	// publicHost is empty for every address of the machine.
	publicHost string
	// inherited holds a predecessor's listeners that no route has taken yet.
	inherited map[string]net.Listener
}

// listenerKey is the same for all spellings of "every address".
func listenerKey(host string, port int) string {
	if address, err := netip.ParseAddr(host); err != nil || address.IsUnspecified() {
		host = ""
	}
	return net.JoinHostPort(host, strconv.Itoa(port))
}

func (b *binder) listen(host string, port int, use PortUse) (net.Listener, error) {
	address := listenerKey(host, port)
	if listener := b.inherited[address]; listener != nil {
		delete(b.inherited, address)
		return listener, nil
	}
	var config net.ListenConfig
	if use != ForPublicSites {
		config.KeepAlive = -1 // a caller on this machine cannot vanish unnoticed
	}
	config.SetMultipathTCP(false)
	listener, err := config.Listen(context.Background(), "tcp", address)
	if denied := errors.Is(err, fs.ErrPermission); denied || errors.Is(err, syscall.EADDRINUSE) {
		return nil, &PortError{Port: port, Use: use, Denied: denied}
	}
	return listener, err
}

func (b *binder) listenShared(port sharedPort) ([]net.Listener, error) {
	host, use := loopback, ForLocalNames
	if port.public {
		host, use = b.publicHost, ForPublicSites
	}
	first, err := b.listen(host, port.number, use)
	if err != nil {
		return nil, err
	}
	if port.public {
		return []net.Listener{first}, nil
	}
	// Browsers try ::1 first, so another program must not have that. A machine without IPv6 is no error.
	second, err := b.listen("::1", port.number, use)
	if _, taken := errors.AsType[*PortError](err); taken {
		return nil, errors.Join(err, first.Close())
	} else if err != nil {
		return []net.Listener{first}, nil
	}
	return []net.Listener{first, second}, nil
}

func closeAll(listeners []net.Listener) {
	for _, listener := range listeners {
		_ = listener.Close()
	}
}
