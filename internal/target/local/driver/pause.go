package driver

import "context"

// Pauser is a Driver that can freeze all of an instance's processes.
type Pauser interface {
	// SetPaused succeeds for an instance that is so already, or that has ended.
	SetPaused(ctx context.Context, id string, paused bool) error
}
