package target

import (
	"context"

	"tutti/internal/host/proc"
)

// Inheritor is a Target with instances that inherit a command's environment, which outlasts the daemon there alone.
type Inheritor interface {
	// Inherited returns all the variables of a host process.
	Inherited(ctx context.Context, id string) (proc.Env, error)
}
