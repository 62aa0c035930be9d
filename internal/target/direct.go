package target

import "tutti/internal/stack"

// Neighbour is a Target whose containers may be on a network that this machine is on too.
type Neighbour interface {
	// DirectHost returns a running container's own address if this machine reaches that, or "".
	DirectHost(instance stack.Instance) string
}
