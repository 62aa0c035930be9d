package observe

import (
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"tutti/internal/stack"
	"tutti/internal/target/kube/manifest"
)

// Misfed reports whether a pod that is meant to have a template's variables and files may have others. They change in
// place, so a container that starts during a later rollout gets that one's, and the cluster keeps it on the way back.
func Misfed(d *appsv1.Deployment, wanted *corev1.PodTemplateSpec, sets []*appsv1.ReplicaSet, pods []*corev1.Pod) bool {
	sets, podsOf := byController(sets)[d.UID], byController(pods)
	for _, set := range sets {
		for _, later := range sets {
			if inputsOf(&set.Spec.Template) == inputsOf(wanted) && inputsOf(&later.Spec.Template) != inputsOf(wanted) && revisionOf(later) > revisionOf(set) &&
				slices.ContainsFunc(podsOf[set.UID], func(pod *corev1.Pod) bool { return hasStartedSince(pod, later) }) {
				return true
			}
		}
	}
	return false
}

func inputsOf(template *corev1.PodTemplateSpec) [2]string {
	return [2]string{template.Annotations[manifest.AnnotationInputs], template.Annotations[manifest.AnnotationOutputs]}
}

// revisionOf is the controller's count, which rises when a set is taken up again.
func revisionOf(set *appsv1.ReplicaSet) int {
	number, _ := strconv.Atoi(set.Annotations["deployment.kubernetes.io/revision"]) // 0 until the controller has written it
	return number
}

func hasStartedSince(pod *corev1.Pod, set *appsv1.ReplicaSet) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
		return !stack.Value(status.State.Running).StartedAt.Time.Before(set.CreationTimestamp.Time)
	})
}
