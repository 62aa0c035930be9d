package proc

import (
	"encoding/hex"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// Listener is a listening TCP socket.
type Listener struct {
	Address netip.Addr
	Port    int
	inode   uint32
}

// ParseListeners reads the listening sockets out of Linux's /proc/net/tcp and tcp6 tables.
func ParseListeners(table string) []Listener {
	const listening = "0A"
	var listeners []Listener
	for line := range strings.Lines(table) {
		fields := strings.Fields(line)
		if len(fields) < 10 || fields[3] != listening {
			continue
		}
		hexAddress, hexPort, _ := strings.Cut(fields[1], ":")
		raw, _ := hex.DecodeString(hexAddress)
		for word := range slices.Chunk(raw, 4) { // each 32-bit word is little-endian
			slices.Reverse(word)
		}
		inode, _ := strconv.ParseUint(fields[9], 10, 32) // 0 is no socket's
		address, ok := netip.AddrFromSlice(raw)
		if port, err := strconv.ParseUint(hexPort, 16, 16); ok && err == nil {
			listeners = append(listeners, Listener{Address: address.Unmap(), Port: int(port), inode: uint32(inode)})
		}
	}
	return listeners
}
