package manifest

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// joinNestedFiles makes a file that is mounted inside a copied folder a part of that folder's volume. The kubelet
// cannot mount one there. The mounts must be sorted by path.
func (m *mounter) joinNestedFiles() {
	volumeOf := func(mount corev1.VolumeMount) *corev1.Volume {
		return &m.pod.Volumes[slices.IndexFunc(m.pod.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]
	}
	var kept []corev1.VolumeMount
	for _, mount := range m.list {
		outer := enclosing(kept, mount.MountPath)
		if outer.Name == "" || outer.SubPath != "" || mount.SubPath == "" || !hasFiles(volumeOf(outer)) || !hasFiles(volumeOf(mount)) {
			kept = append(kept, mount)
			continue
		}
		folder, file, at := volumeOf(outer), projectionOf(volumeOf(mount)), strings.TrimPrefix(mount.MountPath, outer.MountPath+"/")
		if folder.Projected == nil {
			folder.VolumeSource = corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{projectionOf(folder)}}}
		}
		// A source with no items would bring all its keys.
		folder.Projected.Sources = slices.DeleteFunc(folder.Projected.Sources, func(source corev1.VolumeProjection) bool {
			items := itemsOf(source)
			*items = slices.DeleteFunc(*items, func(item corev1.KeyToPath) bool { return item.Path == at })
			return len(*items) == 0
		})
		(*itemsOf(file))[0].Path = at
		folder.Projected.Sources = append(folder.Projected.Sources, file)
		m.pod.Volumes = slices.DeleteFunc(m.pod.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
	}
	m.list = kept
}

// enclosing returns the innermost mount that a path lies beneath, or an empty one.
func enclosing(mounts []corev1.VolumeMount, path string) (outer corev1.VolumeMount) {
	for _, mount := range mounts {
		if strings.HasPrefix(path, mount.MountPath+"/") && len(mount.MountPath) > len(outer.MountPath) {
			outer = mount
		}
	}
	return outer
}

func hasFiles(v *corev1.Volume) bool {
	return v.ConfigMap != nil || v.Secret != nil || v.Projected != nil
}

// projectionOf takes the volume of a ConfigMap or a Secret. Each file keeps its mode.
func projectionOf(v *corev1.Volume) corev1.VolumeProjection {
	withMode := func(items []corev1.KeyToPath, mode *int32) []corev1.KeyToPath {
		items = slices.Clone(items)
		for i := range items {
			items[i].Mode = cmp.Or(items[i].Mode, mode)
		}
		return items
	}
	if v.Secret != nil {
		name := corev1.LocalObjectReference{Name: v.Secret.SecretName}
		return corev1.VolumeProjection{Secret: &corev1.SecretProjection{LocalObjectReference: name, Items: withMode(v.Secret.Items, v.Secret.DefaultMode)}}
	}
	return corev1.VolumeProjection{ConfigMap: &corev1.ConfigMapProjection{
		LocalObjectReference: v.ConfigMap.LocalObjectReference, Items: withMode(v.ConfigMap.Items, v.ConfigMap.DefaultMode),
	}}
}

func itemsOf(source corev1.VolumeProjection) *[]corev1.KeyToPath {
	if source.Secret != nil {
		return &source.Secret.Items
	}
	return &source.ConfigMap.Items
}
