package local

import "tutti/internal/stack"

// DirectHost implements target.Neighbour.
func (t *Target) DirectHost(instance stack.Instance) string {
	if instance.Kind == stack.Process {
		return ""
	}
	return t.docker().DirectHost(instance.ID)
}
