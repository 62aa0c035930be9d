package manifest

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	corev1 "k8s.io/api/core/v1"

	"tutti/internal/imageconfig"
)

// Image is what has been learnt of a service's.
type Image struct {
	imageconfig.Config
	// Unclaimed is set where the pods cannot have claims of their own, as several replicas cannot.
	Unclaimed bool
}

// nobody is the group that gets the volumes of a user who is known only by name. Any will do, since the kubelet adds
// it to the groups of the pod's processes.
const nobody = 65534

// group returns that of an image's user, or 0 for root.
func (i Image) group() int64 {
	if i.User == "" {
		return 0
	}
	user, group, _ := strings.Cut(i.User, ":")
	groupID, _ := strconv.ParseUint(group, 10, 31)
	userID, _ := strconv.ParseUint(user, 10, 31)
	return int64(cmp.Or(groupID, userID, nobody))
}

func (s *service) isSettled() bool { return slices.Contains(s.Settled, s.spec.Name) }

func (s *service) knownImage() Image {
	if s.isSettled() {
		return Image{}
	}
	return s.Images[s.spec.Name]
}

// Unmounted lists those of an image's volumes at which a container has no mount. A runtime keeps each in a folder
// that goes with the container, even where that hides a part of a claim.
func Unmounted(volumes []string, mounts []corev1.VolumeMount) []string {
	return slices.DeleteFunc(slices.Clone(volumes), func(volume string) bool {
		return slices.ContainsFunc(mounts, func(m corev1.VolumeMount) bool { return path.Clean(m.MountPath) == volume })
	})
}

// mountImageVolumes puts each VOLUME on the writable claim that it lies in, or else on a claim of its own.
func (m *mounter) mountImageVolumes() {
	image := m.knownImage()
	for _, target := range Unmounted(image.Volumes, m.list) {
		outer := enclosing(m.list, target)
		isClaim := slices.ContainsFunc(m.pod.Volumes, func(v corev1.Volume) bool { return v.Name == outer.Name && v.PersistentVolumeClaim != nil })
		switch {
		case isClaim && !outer.ReadOnly:
			m.list = append(m.list, corev1.VolumeMount{Name: outer.Name, MountPath: target, SubPath: path.Join(outer.SubPath, target[len(outer.MountPath)+1:])})
		case !image.Unclaimed:
			m.mountClaim("image", types.ServiceVolumeConfig{Type: types.VolumeTypeVolume, Target: target})
		}
	}
}
