package docker

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/containerd/errdefs/pkg/errhttp"
	"github.com/distribution/reference"
	"github.com/docker/go-units"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"tutti/internal/stack"
	"tutti/internal/target"
)

// Podman serves Docker's API over a runtime of its own. These are the calls that make up for what it does otherwise.

// onPodman is known once the engine has answered a call.
func (d *Driver) onPodman() bool { return d.link.podman.Load() }

// spellOutForPodman fills in what Docker takes as given.
func (d *Driver) spellOutForPodman(ctx context.Context, r *request) error {
	for _, m := range r.HostConfig.Mounts {
		if m.TmpfsOptions != nil { // a mode of 0 would let no one in
			m.TmpfsOptions.Mode = cmp.Or(m.TmpfsOptions.Mode, 0o1777)
		}
	}
	if r.Config.Healthcheck == nil {
		return nil
	}
	// Podman takes nothing of the image's check once the file has one, and refuses one without a command.
	image, err := d.imageDefaults(ctx, r.Config.Image)
	if r.Config.Healthcheck = withImageCheck(r.Config.Healthcheck, image.Healthcheck); len(r.Config.Healthcheck.Test) == 0 {
		r.Config.Healthcheck = nil
	}
	return err
}

// imageName returns what a container's image is called. Podman writes the name in full, and may record the image's
// newest name in place of what it was given. A pin of any stack is passed over, since it goes with its revision.
func (d *Driver) imageName(ctx context.Context, c *container.InspectResponse) (string, error) {
	name := c.Config.Image
	if !d.onPodman() {
		return name, nil
	}
	if isAnyPin(name) {
		image, err := d.inspectImage(ctx, c.Image)
		names := slices.DeleteFunc(image.RepoTags, isAnyPin)
		if len(names) == 0 {
			return c.Image, err
		}
		name = names[len(names)-1] // the oldest
	}
	if parsed, err := reference.ParseNormalizedNamed(name); err == nil {
		return reference.FamiliarString(parsed), nil
	}
	return name, nil
}

// MaySkipChecks reports whether the engine may run no health check by itself. Podman leaves that to systemd's
// timers, and does not say whether it has them.
func (d *Driver) MaySkipChecks() bool { return d.onPodman() }

// askPodman calls Podman's own API about a container.
func (d *Driver) askPodman(ctx context.Context, id, what string, answer any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, d.link.base.JoinPath("/v4.0.0/libpod/containers", id, what).String(), nil)
	if err != nil {
		return err
	}
	reply, err := d.link.RoundTrip(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return errhttp.ToNative(reply.StatusCode)
	}
	return json.NewDecoder(reply.Body).Decode(answer)
}

// RunCheck has Podman run a container's health check and count the result, as its timer would.
func (d *Driver) RunCheck(ctx context.Context, id string) error {
	return d.acting(ctx, id, func() error {
		if err := d.askPodman(ctx, id, "healthcheck", new(any)); !cerrdefs.IsConflict(err) {
			return ignoreAbsent(err)
		}
		return nil // it is stopping
	})
}

// restartWindow is how long Podman may take to restart a container, which it does without a pause.
const restartWindow = 10 * time.Second

// explainExit makes up for two things that Podman does not tell of a container that has just exited. One that it is
// about to restart has no state of its own, so it gets Docker's. And a stop seldom has an event, so the result says
// whether someone stopped or killed it.
func (d *Driver) explainExit(ctx context.Context, c *container.InspectResponse) (byUser bool, err error) {
	left := restartWindow - time.Since(parseTime(c.State.FinishedAt))
	if !d.onPodman() || c.State.Status != container.StateExited || left <= 0 {
		return false, nil
	}
	var own struct{ State struct{ StoppedByUser bool } }
	if err := d.askPodman(ctx, c.ID, "json", &own); err != nil || own.State.StoppedByUser {
		return own.State.StoppedByUser, err
	}
	policy := c.HostConfig.RestartPolicy
	retries := policy.IsOnFailure() && c.State.ExitCode != 0 && (policy.MaximumRetryCount == 0 || c.RestartCount < policy.MaximumRetryCount)
	if retries || policy.IsAlways() || policy.IsUnlessStopped() {
		c.State.Status = container.StateRestarting
		time.AfterFunc(left, func() { _ = d.look(d.lifetime, c.ID) }) // a restart that fails has no event
	}
	return false, nil
}

// readUntold finds out whether a container has the sysctls and log options that are asked for, which Podman leaves
// out of Docker's API. What cannot be found out is a difference.
func (d *Driver) readUntold(ctx context.Context, instance stack.Instance, have, asked *container.HostConfig) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	have.Sysctls = map[string]string{}
	for key, wanted := range asked.Sysctls {
		var out strings.Builder
		command := target.Command{Args: []string{"cat", "/proc/sys/" + strings.ReplaceAll(key, ".", "/")}}
		if code, err := d.Exec(ctx, instance, command, target.Streams{Out: &out}); err == nil && code == 0 {
			if have.Sysctls[key] = strings.TrimSpace(out.String()); slices.Equal(strings.Fields(out.String()), strings.Fields(wanted)) {
				have.Sysctls[key] = wanted
			}
		}
	}
	var own struct {
		HostConfig struct {
			LogConfig struct{ Size, Tag, Path string }
		}
	}
	if len(asked.LogConfig.Config) == 0 || d.askPodman(ctx, instance.ID, "json", &own) != nil {
		return
	}
	// Podman passes any other option over.
	log := own.HostConfig.LogConfig
	have.LogConfig.Config = maps.Clone(asked.LogConfig.Config)
	size, err := units.FromHumanSize(asked.LogConfig.Config["max-size"])
	if err == nil && units.HumanSize(float64(size)) != log.Size {
		have.LogConfig.Config["max-size"] = log.Size
	}
	for option, value := range map[string]string{"tag": log.Tag, "path": log.Path} {
		if _, set := asked.LogConfig.Config[option]; set {
			have.LogConfig.Config[option] = value
		}
	}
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
