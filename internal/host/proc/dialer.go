package proc

import "net/netip"

// Connection is a TCP connection over IPv4 between two sockets of this machine.
type Connection struct{ From, To netip.AddrPort }
