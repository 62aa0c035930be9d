package docker

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"

	"tutti/internal/stack"
)

// asRequested undoes what an engine has added to a container or rewritten in it, as far as that can be told from
// what is asked for now. An import asks for no more than the image's settings. It returns copies.
func (d *Driver) asRequested(instance stack.Instance, inspected *container.InspectResponse, config container.Config, r *request) (stack.Instance, *container.InspectResponse, error) {
	actual := new(container.InspectResponse)
	if err := json.Unmarshal(encode(inspected), actual); err != nil {
		return instance, nil, err
	}
	instance.Mounts = slices.Clone(instance.Mounts)
	if !d.onPodman() {
		for i, m := range instance.Mounts {
			if !m.Volume && m.Source != "" {
				instance.Mounts[i].Source = hostPath(m.Source, bindSource(actual.HostConfig, m.Target), bindSource(r.HostConfig, m.Target))
			}
		}
		return instance, actual, nil
	}
	var borrowed []stack.Mount
	for _, id := range sharedWith(&container.HostConfig{VolumesFrom: actual.HostConfig.VolumesFrom}) {
		lender, _ := d.known(id)
		borrowed = append(borrowed, lender.Mounts...)
	}
	reading := podmanReading{actual, config, *r.HostConfig, r.attachments}
	reading.readConfig()
	reading.readHost()
	reading.readNetworks()
	instance.Mounts = append(instance.Mounts, reading.readMounts(borrowed)...)
	return instance, actual, nil
}

// hostPath gives a bind's source as this machine knows it. Docker Desktop mounts a path of its virtual machine, such
// as /host_mnt/private/tmp/site for /tmp/site, and some of its releases also record that as the request.
func hostPath(mounted, recorded, asked string) string {
	if !strings.HasPrefix(mounted, "/host_mnt/") && !strings.HasPrefix(mounted, "/run/desktop/") && !strings.HasPrefix(mounted, "/run/host-services/") {
		return mounted
	}
	if recorded != "" && recorded != mounted {
		return recorded
	}
	if _, err := os.Stat(mounted); err == nil || mounted == asked {
		return mounted
	}
	path := strings.TrimPrefix(mounted, "/host_mnt")
	if resolved, err := filepath.EvalSymlinks(asked); err == nil && resolved == path {
		return asked
	}
	return path
}

func bindTarget(bind string) string {
	_, rest, _ := strings.Cut(bind, ":")
	target, _, _ := strings.Cut(rest, ":")
	return target
}

// bindSource returns what a request mounts at a path, or "".
func bindSource(host *container.HostConfig, target string) string {
	for _, bind := range host.Binds {
		if source, _, _ := strings.Cut(bind, ":"); bindTarget(bind) == target {
			return source
		}
	}
	for _, m := range host.Mounts {
		if m.Type == mount.TypeBind && m.Target == target {
			return m.Source
		}
	}
	return ""
}

// mayBeDefault reports whether a limit can be one of the engine's default ones, which it reports as if they had been
// asked for, and gives to every container; Podman does so at the first start.
func (d *Driver) mayBeDefault(limit *container.Ulimit) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, e := range d.entries {
		if c := e.inspected; c != nil && phaseOf(c.State) != stack.PhaseCreated &&
			!slices.ContainsFunc(c.HostConfig.Ulimits, func(other *container.Ulimit) bool { return ulimitName(other) == limit.Name }) {
			return false
		}
	}
	return true
}

// ulimitName is the file's name for a limit, which Podman calls RLIMIT_NOFILE.
func ulimitName(limit *container.Ulimit) string {
	return strings.ToLower(strings.TrimPrefix(limit.Name, "RLIMIT_"))
}
