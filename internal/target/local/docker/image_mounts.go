package docker

import (
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"

	"tutti/internal/stack"
)

const labelMountedImages = "com.docker.compose.image-volume-digest"

// mountedByCompose maps the names of a container's mounted images to what Compose noted of each: the digest of its
// manifest on the containerd store, and elsewhere its id. The engine keeps neither.
func mountedByCompose(mounts []container.MountPoint, labels map[string]string) map[string]string {
	mounted := map[string]string{}
	for entry := range strings.SplitSeq(labels[labelMountedImages], ",") {
		path, digest, _ := strings.Cut(entry, "=")
		for _, m := range mounts {
			if m.Type == mount.TypeImage && m.Destination == path {
				mounted[m.Name] = digest
			}
		}
	}
	return mounted
}

// recoverImageMounts corrects the mounts of a described service that are of images.
func recoverImageMounts(service *stack.Service, actual *container.InspectResponse) {
	for i, volume := range service.Compose.Volumes {
		for _, m := range actual.HostConfig.Mounts {
			if m.Type == mount.TypeImage && m.Target == volume.Target {
				service.Compose.Volumes[i] = types.ServiceVolumeConfig{Type: types.VolumeTypeImage, Source: m.Source, Target: m.Target, ReadOnly: m.ReadOnly}
				if m.ImageOptions != nil {
					service.Compose.Volumes[i].Image = &types.ServiceVolumeImage{SubPath: m.ImageOptions.Subpath}
				}
			}
		}
	}
	if mounted := mountedByCompose(actual.Mounts, actual.Config.Labels); len(mounted) > 0 {
		service.MountedImages = mounted
	}
}
