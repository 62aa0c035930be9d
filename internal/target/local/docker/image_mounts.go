package docker

import (
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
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
