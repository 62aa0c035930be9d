package driver

import (
	"errors"
	"net/netip"
	"syscall"
)

// Ports that tutti picks lie below the range that Linux and macOS give to outgoing connections, so that none
// of those takes a remembered port while it is not in use.
const (
	firstPort = 20000
	portCount = 12000
)

// FreePort picks a TCP port that nothing listens on and that is not reserved. All of a user's processes walk the
// range together, so a port that one has handed out is not handed out again soon, even while nothing is bound to it.
func FreePort(reserved func(port int) bool) (int, error) {
	walk := joinWalk()
	defer walk.leave()
	for range portCount {
		if port := firstPort + walk.step(); !reserved(port) && !PortTaken("", port, "tcp") {
			return port, nil
		}
	}
	return 0, errors.New("no port between 20000 and 31999 is free")
}

// PortTaken reports whether a server could not bind an address on this machine. An empty host means all.
// It never listens, so it is in no one's way.
func PortTaken(host string, port int, protocol string) bool {
	family, kind := syscall.AF_INET, syscall.SOCK_STREAM
	if protocol == "udp" {
		kind = syscall.SOCK_DGRAM
	}
	var address syscall.Sockaddr = &syscall.SockaddrInet4{Port: port}
	if ip, err := netip.ParseAddr(host); err == nil && ip.Is4() {
		address = &syscall.SockaddrInet4{Port: port, Addr: ip.As4()}
	} else if err == nil {
		family, address = syscall.AF_INET6, &syscall.SockaddrInet6{Port: port, Addr: ip.As16()}
	}
	// The lock keeps the socket out of a child that is forked meanwhile.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	socket, err := syscall.Socket(family, kind, 0)
	if err != nil {
		return false
	}
	defer syscall.Close(socket)
	if kind == syscall.SOCK_STREAM && syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1) != nil {
		return false
	}
	return errors.Is(syscall.Bind(socket, address), syscall.EADDRINUSE)
}
