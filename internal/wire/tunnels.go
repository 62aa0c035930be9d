package wire

import (
	"cmp"
	"net"
	"strconv"

	"tutti/internal/stack"
)

// Tunnel leads from a loopback port of another machine to an address that only this one reaches.
type Tunnel struct {
	// Service is the name that is called, and Port the one that a container would call.
	Service string `json:"service"`
	Port    int    `json:"port"`
	// Address is where that is now. A container's own changes when the container is replaced.
	Address string `json:"address"`
	// Implied is set where a variable names only the host, so that the program may take Port for granted.
	Implied bool `json:"implied,omitempty"`
}

// Tunnels gathers what some variables need, for a program on another machine.
type Tunnels struct {
	// Ports holds the ports that tunnels have there, and Needed gets each one that is used. Both are keyed by its name.
	Ports  map[string]int
	Needed map[string]Tunnel
}

// use returns the port by which the program reaches a tunnel. Until it has one, Port stands in.
func (t *Tunnels) use(tunnel Tunnel) int {
	name := net.JoinHostPort(tunnel.Service, strconv.Itoa(tunnel.Port))
	tunnel.Implied = tunnel.Implied || t.Needed[name].Implied
	t.Needed[name] = tunnel
	return cmp.Or(t.Ports[name], tunnel.Port)
}

// behind returns a peer as the program reaches it. The program has no use for the container's own address.
func (t *Tunnels) behind(peer Peer) Peer {
	direct := peer.Direct
	peer.Direct, peer.tunnel = "", func(port int, implied bool) string {
		address := peer.Ports[port]
		if address == "" && direct == "" {
			return ""
		}
		address = cmp.Or(address, net.JoinHostPort(direct, strconv.Itoa(port)))
		return stack.Loopback(t.use(Tunnel{Service: peer.Service, Port: port, Address: address, Implied: implied}))
	}
	return peer
}

// behindAll also makes a peer of this machine itself, since 127.0.0.1 is another one to the program.
func (t *Tunnels) behindAll(peers map[string]Peer) {
	peers[dockerHost] = Peer{Service: dockerHost, Direct: "127.0.0.1"}
	for name, peer := range peers {
		peers[name] = t.behind(peer)
	}
}
