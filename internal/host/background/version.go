package background

import (
	"context"
	"errors"
	"net/http"
	"syscall"
	"time"

	"tutti/internal/host/proc"
)

// versionPath is the handshake. No version of tutti may change it.
const versionPath = "/version"

// Outdated reports whether the process runs, and is of another version than the one that this binary would start.
func (c *Client) Outdated(ctx context.Context) (bool, error) {
	var version string
	err := c.Call(ctx, http.MethodGet, versionPath, nil, &version)
	if Gone(err) {
		return false, nil
	}
	if _, answered := errors.AsType[*Problem](err); err != nil && !answered {
		return false, err
	}
	return version != c.Version, nil
}

// Kill returns once the process has ended. It asks nothing of it, so it works whatever its version.
func (c *Client) Kill(ctx context.Context) error {
	running, _, err := c.relatives()
	if err != nil {
		return err
	}
	defer c.Close()
	for proc.SignalEach(running, syscall.SIGKILL); len(living(running)) > 0; {
		if err := Sleep(ctx, time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}
