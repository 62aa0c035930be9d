package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"strings"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"tutti/internal/stack"
)

// engineError is an error of the engine without the client library's preamble.
type engineError struct{ error }

func (e engineError) Error() string {
	if errors.Is(e.error, context.DeadlineExceeded) {
		return "the Docker engine did not answer in time"
	}
	return strings.TrimPrefix(e.error.Error(), "Error response from daemon: ")
}
func (e engineError) Unwrap() error { return e.error }

func plain(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, errHung) {
		return &stack.UnreachableError{Message: "the Docker engine has stopped answering; it may need a restart"}
	}
	if client.IsErrConnectionFailed(err) {
		return &stack.UnreachableError{Message: "the connection to the Docker engine was lost, or it has stopped answering"}
	}
	return engineError{err}
}

// ignoreAbsent treats a thing that is already gone as a job done.
func ignoreAbsent(err error) error {
	if cerrdefs.IsNotFound(err) {
		return nil
	}
	return err
}

// StartPodman names the commands that open Podman's socket.
const StartPodman = "`systemctl --user start podman.socket` or `podman machine start`"

// unreachable explains why a call that asks the engine for its state failed.
func (d *Driver) unreachable(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	host := d.connection.Host
	message := fmt.Sprintf("cannot reach the Docker engine at %s: %v", host, err)
	timedOut := errors.Is(err, context.DeadlineExceeded) || errors.Is(err, errHung)
	if timedOut {
		message = fmt.Sprintf("the Docker engine at %s did not answer in time; it may need a restart", host)
	} else if d.onTriton() && (cerrdefs.IsUnauthorized(err) || strings.Contains(message, "tls: ")) {
		message += "; `triton profile docker-setup` makes new certificates for it, which count after `tutti daemon stop`"
	} else if path, ok := strings.CutPrefix(host, "unix://"); ok {
		switch conn, err := net.DialTimeout("unix", path, time.Second); {
		case err == nil:
			conn.Close()
		case isPodmanSocket(path) && errors.Is(err, fs.ErrPermission):
			message = fmt.Sprintf("permission denied on Podman's socket %s; start your own with `systemctl --user start podman.socket`", path)
		case isPodmanSocket(path):
			message = fmt.Sprintf("Podman is not running: nothing listens on %s; run %s, or name another engine with DOCKER_HOST", path, StartPodman)
		case errors.Is(err, fs.ErrPermission):
			message = fmt.Sprintf("permission denied on the Docker socket %s; join the group that owns it (usually `sudo usermod -aG docker $USER`), log in again, and run `tutti daemon stop`", path)
		case errors.Is(err, fs.ErrNotExist):
			message = fmt.Sprintf("Docker is not running or not installed: there is no socket at %s; start Docker, or Podman with %s, or name another engine with DOCKER_HOST or a Docker context", path, StartPodman)
		default:
			message = fmt.Sprintf("Docker is not running: nothing listens on %s; start Docker", path)
		}
	}
	return &stack.UnreachableError{Message: message, TimedOut: timedOut}
}
