package driver

import (
	"errors"
	"net"
	"net/netip"
	"runtime"
	"slices"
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
	address, err := netip.ParseAddr(host)
	if err != nil {
		address = netip.IPv4Unspecified()
	}
	candidates := []netip.Addr{address}
	if runtime.GOOS == "darwin" && protocol != "udp" {
		candidates = overlapping(address, ownAddresses)
	}
	return slices.ContainsFunc(candidates, func(candidate netip.Addr) bool { return bindFails(candidate, port, protocol) })
}

// overlapping lists the addresses whose listeners would take connections from one on address, or lose them to it. With
// SO_REUSEADDR, macOS refuses only the very same address; without, it also refuses a port whose connections have just closed.
func overlapping(address netip.Addr, own func() []netip.Addr) []netip.Addr {
	all := []netip.Addr{netip.IPv6Unspecified()} // which takes IPv4 too, as Go and Node listen
	if address.Is4() {
		all = append(all, netip.IPv4Unspecified())
	}
	if !address.IsUnspecified() {
		return append(all, address)
	}
	return append(all, slices.DeleteFunc(own(), func(one netip.Addr) bool { return one.Is4() != address.Is4() })...)
}

func ownAddresses() (addresses []netip.Addr) {
	found, _ := net.InterfaceAddrs() // the wildcards are still tried
	for _, one := range found {
		if prefix, err := netip.ParsePrefix(one.String()); err == nil {
			addresses = append(addresses, prefix.Addr())
		}
	}
	return addresses
}

func bindFails(ip netip.Addr, port int, protocol string) bool {
	family, kind := syscall.AF_INET6, syscall.SOCK_STREAM
	if protocol == "udp" {
		kind = syscall.SOCK_DGRAM
	}
	var address syscall.Sockaddr = &syscall.SockaddrInet6{Port: port, Addr: ip.As16()}
	if ip.Is4() {
		family, address = syscall.AF_INET, &syscall.SockaddrInet4{Port: port, Addr: ip.As4()}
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
