package docker

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/moby/moby/client"

	"tutti/internal/stack"
)

// Podman serves Docker's API over a runtime of its own. These are the calls that make up for what it does otherwise.

// onPodman is known once the engine has answered a call.
func (d *Driver) onPodman() bool { return d.link.podman.Load() }

// MaySkipChecks reports whether the engine may run no health check by itself. Podman leaves that to systemd's
// timers, and does not say whether it has them.
func (d *Driver) MaySkipChecks() bool { return d.onPodman() }

// RunCheck has Podman run a container's health check and count the result, as its timer would.
func (d *Driver) RunCheck(ctx context.Context, id string) error {
	return d.acting(ctx, id, func() error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, d.link.base.JoinPath("v4.0.0/libpod/containers", id, "healthcheck").String(), nil)
		if err != nil {
			return err
		}
		reply, err := d.link.transport.RoundTrip(request)
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		body, err := io.ReadAll(reply.Body)
		if reply.StatusCode >= http.StatusInternalServerError {
			return fmt.Errorf("%s: %s", reply.Status, body)
		}
		return err
	})
}

// Dependents lists the project's containers that must go before one can be removed. Podman keeps a container for as
// long as another refers to its namespaces; Docker does not.
func (d *Driver) Dependents(id string) (dependents []stack.Instance) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, e := range d.entries {
		if d.onPodman() && e.inspected != nil && slices.Contains(namespacesOf(e.inspected.HostConfig), "container:"+id) {
			dependents = append(dependents, e.instance)
		}
	}
	return dependents
}

// DetachStopped takes the project's stopped containers off a network, which Podman otherwise keeps for them.
func (d *Driver) DetachStopped(ctx context.Context, network string, instances []stack.Instance) error {
	for _, instance := range instances {
		if _, attached := instance.Networks[network]; !d.onPodman() || !attached || instance.Live() {
			continue
		}
		err := d.acting(ctx, instance.ID, func() error {
			_, err := d.api().NetworkDisconnect(ctx, network, client.NetworkDisconnectOptions{Container: instance.ID})
			return ignoreAbsent(err)
		})
		if err != nil {
			return plain(err)
		}
	}
	return nil
}
