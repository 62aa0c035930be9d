package docker

import (
	"os"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/moby/moby/api/types/mount"

	"tutti/internal/stack"
	"tutti/internal/target/local/driver"
)

// What `use_api_socket` puts into a container.
const (
	engineSocket    = "/var/run/docker.sock"
	credentialsDir  = "/run/secrets/docker"
	credentialsFile = credentialsDir + "/config.json"
)

func (r *request) addMounts(c driver.Creation) {
	host, service := r.HostConfig, c.Service
	host.Tmpfs = map[string]string{}
	for _, entry := range service.Compose.Tmpfs {
		path, options, _ := strings.Cut(entry, ":")
		host.Tmpfs[path] = options
	}

	taken := map[string]bool{}
	for _, m := range c.Volumes {
		if service.Inherits(m) {
			taken[m.Target] = true
			readOnly := slices.ContainsFunc(service.Compose.Volumes, func(v types.ServiceVolumeConfig) bool { return v.Target == m.Target && v.ReadOnly })
			host.Mounts = append(host.Mounts, mount.Mount{Type: mount.TypeVolume, Source: m.Source, Target: m.Target, ReadOnly: readOnly})
		}
	}
	volumes := service.Compose.Volumes
	if service.Compose.UseAPISocket {
		volumes = append(slices.Clip(volumes), types.ServiceVolumeConfig{Type: types.VolumeTypeBind, Source: engineSocket, Target: engineSocket})
	}
	for _, volume := range volumes {
		if taken[volume.Target] {
			continue
		}
		taken[volume.Target] = true
		if defined, ok := service.Volumes[volume.Source]; ok && volume.Type == types.VolumeTypeVolume {
			if volume.Source = defined.Name; generatedID.MatchString(defined.Name) {
				r.meta.Named = append(r.meta.Named, defined.Name)
			}
		}
		if fitsBind(volume) {
			host.Binds = append(host.Binds, volume.String())
		} else {
			host.Mounts = append(host.Mounts, mountOf(volume))
		}
	}
	for _, file := range service.Files {
		if file.Path == "" || taken[file.Target] || needsCopy(service, file) {
			continue
		}
		taken[file.Target] = true
		m := mount.Mount{Type: mount.TypeBind, Source: file.Path, Target: file.Target, ReadOnly: true}
		if file.Secret {
			m.BindOptions = &mount.BindOptions{}
		}
		host.Mounts = append(host.Mounts, m)
	}
}

// fitsBind reports whether the engine's older string form can say it all. Compose prefers that form, since it
// creates a missing host path on every engine.
func fitsBind(v types.ServiceVolumeConfig) bool {
	switch v.Type {
	case types.VolumeTypeBind:
		return v.Bind == nil || bool(v.Bind.CreateHostPath) && v.Bind.Propagation == "" && v.Bind.Recursive == ""
	case types.VolumeTypeVolume:
		options := stack.Value(v.Volume)
		return v.Source != "" && len(options.Labels) == 0 && options.Subpath == "" && !options.NoCopy
	}
	return false
}

func mountOf(v types.ServiceVolumeConfig) mount.Mount {
	m := mount.Mount{Type: mount.Type(v.Type), Source: v.Source, Target: v.Target, ReadOnly: v.ReadOnly, Consistency: mount.Consistency(v.Consistency)}
	switch {
	case v.Type == types.VolumeTypeBind && v.Bind != nil:
		m.BindOptions = &mount.BindOptions{
			Propagation: mount.Propagation(v.Bind.Propagation), CreateMountpoint: bool(v.Bind.CreateHostPath),
			NonRecursive:           v.Bind.Recursive == "disabled",
			ReadOnlyNonRecursive:   v.Bind.Recursive == "writable",
			ReadOnlyForceRecursive: v.Bind.Recursive == "readonly",
		}
	case v.Type == types.VolumeTypeVolume && v.Volume != nil:
		m.VolumeOptions = &mount.VolumeOptions{NoCopy: v.Volume.NoCopy, Subpath: v.Volume.Subpath, Labels: v.Volume.Labels}
	case v.Type == types.VolumeTypeTmpfs && v.Tmpfs != nil:
		m.TmpfsOptions = &mount.TmpfsOptions{SizeBytes: int64(v.Tmpfs.Size), Mode: os.FileMode(v.Tmpfs.Mode)}
	case v.Type == types.VolumeTypeImage && v.Image != nil:
		m.ImageOptions = &mount.ImageOptions{Subpath: v.Image.SubPath}
	}
	return m
}
