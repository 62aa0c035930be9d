package kube

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"tutti/internal/stack"
	"tutti/internal/target/kube/cluster"
	"tutti/internal/target/kube/manifest"
)

func describeClaim(claim *corev1.PersistentVolumeClaim) string {
	words := []string{claim.Spec.Resources.Requests.Storage().String()}
	if class := stack.Value(claim.Spec.StorageClassName); class != "" {
		words = append(words, "class "+class)
	}
	for _, mode := range claim.Spec.AccessModes {
		words = append(words, string(mode))
	}
	return strings.Join(words, ", ")
}

// fitClaim gives a wanted claim what a live one cannot change, and reports whether the file asked for something else.
func fitClaim(wanted, live *corev1.PersistentVolumeClaim) (differs bool) {
	w, l := &wanted.Spec, live.Spec
	differs = w.StorageClassName != nil && *w.StorageClassName != stack.Value(l.StorageClassName) || !slices.Equal(w.AccessModes, l.AccessModes)
	w.StorageClassName, w.AccessModes = l.StorageClassName, l.AccessModes
	if growth := w.Resources.Requests.Storage().Cmp(*l.Resources.Requests.Storage()); growth < 0 || live.Status.Phase != corev1.ClaimBound {
		w.Resources, differs = l.Resources, differs || growth != 0
	}
	return differs
}

// holdsNothing is true of a claim that has never had a volume, which can so be made anew.
func holdsNothing(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Status.Phase == corev1.ClaimPending && claim.Spec.VolumeName == ""
}

// mountsOf lists where a pod's containers mount a claim.
func mountsOf(pod corev1.PodSpec, claim string) (mounts []corev1.VolumeMount) {
	for _, volume := range pod.Volumes {
		for _, container := range pod.Containers {
			for _, mount := range container.VolumeMounts {
				if mount.Name == volume.Name && stack.Value(volume.PersistentVolumeClaim).ClaimName == claim {
					mounts = append(mounts, mount)
				}
			}
		}
	}
	return mounts
}

func (s *observation) fateOfClaims(service string, pod corev1.PodSpec, objects []cluster.Object) (data, warnings []string) {
	mounted := map[string]bool{}
	for _, o := range objects {
		claim, ok := o.(*corev1.PersistentVolumeClaim)
		if !ok {
			continue
		}
		mounted[claim.Name] = true
		first := append(mountsOf(pod, claim.Name), corev1.VolumeMount{})[0].MountPath // a patch may have taken the mount away
		switch live, exists := s.live(refOf(o)).(*corev1.PersistentVolumeClaim); {
		case !exists && isAnonymous(claim):
			data = append(data, fmt.Sprintf("the claim %s (%s) is new, and keeps %s", claim.Name, describeClaim(claim), first))
		case !exists && len(s.fillingOf(s.wanted.Services[service], &corev1.PodTemplateSpec{Spec: pod}, []cluster.Object{claim}).claims) > 0:
			data = append(data, fmt.Sprintf("the claim %s (%s) is new, and starts with what the image has at %s", claim.Name, describeClaim(claim), first))
		case !exists:
			data = append(data, fmt.Sprintf("the claim %s (%s) is new, and starts empty", claim.Name, describeClaim(claim)))
		case live.DeletionTimestamp != nil:
			warnings = append(warnings, fmt.Sprintf("someone has deleted the claim %s, which goes with its data when its last pod ends; save that with `tutti cp`, then run `tutti down` and `tutti up`", claim.Name))
		case !fitClaim(claim.DeepCopy(), live):
		case holdsNothing(live):
			data = append(data, fmt.Sprintf("the claim %s has never had a volume, and is made anew (%s)", claim.Name, describeClaim(claim)))
		default:
			warnings = append(warnings, fmt.Sprintf("the claim %s holds data, and stays as it is (%s); `tutti down -v` drops it", claim.Name, describeClaim(live)))
		}
	}
	for _, name := range claimsOf(pod) {
		whole := slices.ContainsFunc(mountsOf(pod, name), func(m corev1.VolumeMount) bool { return m.SubPath == "" })
		if live := s.live(manifest.Ref{Kind: manifest.KindClaim, Name: name}); live != nil && !mounted[name] && whole {
			warnings = append(warnings, fmt.Sprintf("the claim %s is external and so mounted whole, but what the stack wrote to it is in its folder %s; give the mount `volume: {subpath: %[2]s}`", name, manifest.ClaimFolder))
		}
		mounted[name] = true
	}
	for _, workload := range s.workloadsOf(service) {
		for _, name := range claimsOf(manifest.TemplateOf(workload).Spec) {
			if !mounted[name] && s.live(manifest.Ref{Kind: manifest.KindClaim, Name: name}) != nil {
				data = append(data, "the claim "+name+" is no longer mounted; its data is kept")
			}
		}
	}
	return data, warnings
}
