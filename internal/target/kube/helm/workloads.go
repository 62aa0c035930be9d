package helm

import (
	"fmt"
	"regexp"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"tutti/internal/target/kube/cluster"
)

// noNode is a node selector that none fits. A DaemonSet has no replicas to set to 0.
const noNode = "tutti.stopped"

func refOf(o cluster.Object) Ref { return Ref{cluster.KindOf(o).Name, o.GetName()} }

// Halted reports whether a workload has no pods although the chart gives it some.
func (c Content) Halted(workload cluster.Object) bool {
	var replicas *int32
	switch w := workload.(type) {
	case *appsv1.DaemonSet:
		return w.Spec.Template.Spec.NodeSelector[noNode] != ""
	case *appsv1.Deployment:
		replicas = w.Spec.Replicas
	case *appsv1.StatefulSet:
		replicas = w.Spec.Replicas
	}
	return replicas != nil && *replicas == 0 && c.Replicas[refOf(workload)] > 0
}

// Selects reports whether a pod with some labels is of a Deployment, a StatefulSet or a DaemonSet.
func Selects(workload cluster.Object, pod map[string]string) bool {
	var written *metav1.LabelSelector
	switch w := workload.(type) {
	case *appsv1.DaemonSet:
		written = w.Spec.Selector
	case *appsv1.Deployment:
		written = w.Spec.Selector
	case *appsv1.StatefulSet:
		written = w.Spec.Selector
	}
	selector, err := metav1.LabelSelectorAsSelector(written)
	return err == nil && selector.Matches(labels.Set(pod))
}

// HaltPatch returns the merge patch for a workload's spec that takes its pods away.
func HaltPatch(workload cluster.Object) string {
	if cluster.KindOf(workload) == cluster.DaemonSets {
		return fmt.Sprintf(`{"template":{"spec":{"nodeSelector":{%q:"true"}}}}`, noNode)
	}
	return `{"replicas":0}`
}

// WakePatch undoes HaltPatch. It is empty for a workload that is not halted.
func (c Content) WakePatch(workload cluster.Object) string {
	switch {
	case !c.Halted(workload):
		return ""
	case cluster.KindOf(workload) == cluster.DaemonSets:
		return fmt.Sprintf(`{"template":{"spec":{"nodeSelector":{%q:null}}}}`, noNode)
	}
	return fmt.Sprintf(`{"replicas":%d}`, c.Replicas[refOf(workload)])
}

// isObserved is false of a DaemonSet whose status does not yet say how many pods it needs.
func isObserved(workload cluster.Object) bool {
	set, ok := workload.(*appsv1.DaemonSet)
	return !ok || set.Status.ObservedGeneration >= set.Generation
}

// IsClaimOf reports whether a StatefulSet has made a claim. helm knows nothing of such a one, and so leaves it.
func IsClaimOf(set *appsv1.StatefulSet, claim *corev1.PersistentVolumeClaim) bool {
	for _, template := range set.Spec.VolumeClaimTemplates {
		if regexp.MustCompile(`^` + regexp.QuoteMeta(template.Name+"-"+set.Name) + `-\d+$`).MatchString(claim.Name) {
			return labels.SelectorFromSet(set.Spec.Selector.MatchLabels).Matches(labels.Set(claim.Labels))
		}
	}
	return false
}

// HoldsUp reports whether a pod keeps its StatefulSet from rolling. That waits for ever for an outdated pod to become
// ready before it replaces it.
func HoldsUp(set *appsv1.StatefulSet, pod *corev1.Pod) bool {
	rolling := set.Spec.UpdateStrategy.RollingUpdate
	if !metav1.IsControlledBy(pod, set) || pod.Labels[appsv1.StatefulSetRevisionLabel] == set.Status.UpdateRevision ||
		set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType || rolling != nil && rolling.Partition != nil && *rolling.Partition > 0 {
		return false
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			return condition.Status != corev1.ConditionTrue
		}
	}
	return true
}
