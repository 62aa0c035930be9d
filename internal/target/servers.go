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

// Copier is a Target whose stopped instances still have their files.
type Copier interface {
	Copy(ctx context.Context, instance stack.Instance, transfer Transfer) error
}

// VolumeKeeper is a Target that hands anonymous volumes on from one instance to the next.
type VolumeKeeper interface {
	// HasAnonymousVolume reports whether a new instance of a service would find one at a path.
	HasAnonymousVolume(service, path string) bool
}
