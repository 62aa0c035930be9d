package local

import "tutti/internal/stack"

// DirectHost implements target.Neighbour.
func (t *Target) DirectHost(instance stack.Instance) string { return instance.DirectHost }
