package target

import "tutti/internal/stack"

// PortWatcher is a Target that can see which ports an instance listens on.
type PortWatcher interface {
	// Uncalled reports whether an instance is up and is known to have no port, so that no other can be calling it.
	Uncalled(stack.Instance) bool
}
