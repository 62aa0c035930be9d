package target

import (
	"context"

	"tutti/internal/stack"
)

// HomeTeller is a Target that several state folders can reach, and that can tell which of them runs a stack.
type HomeTeller interface {
	// OtherHome returns the state folder through which containers reach a name, if that is not this one, or "".
	OtherHome(ctx context.Context, name string) (string, error)
}

// VolumeKeeper is a Target that hands anonymous volumes on from one instance to the next.
type VolumeKeeper interface {
	// AnonymousVolumes returns those that a new instance of a service's first replica could take over.
	AnonymousVolumes(service string) []stack.Mount
}
