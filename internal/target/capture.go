package target

import (
	"context"
	"io"

	"tutti/internal/stack"
)

// Capturer is Sessions that can save an instance's file system, without its volumes.
type Capturer interface {
	// Commit makes an image of it, and returns the image's id.
	Commit(ctx context.Context, instance stack.Instance, commit CommitOptions) (string, error)
	// Export writes it as a tar archive, without its secrets.
	Export(ctx context.Context, instance stack.Instance, to io.Writer) error
}

// CommitOptions describe an image to be made of an instance.
type CommitOptions struct {
	// Reference may be empty, for an image with no name.
	Reference, Author, Message string
	// Changes are Dockerfile instructions.
	Changes []string
	// Pause keeps the instance still meanwhile.
	Pause bool
	// WithSecrets allows for secrets that were copied into it.
	WithSecrets bool
}
