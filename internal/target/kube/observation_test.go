package kube

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/kube/cluster"
	"tutti/internal/target/kube/manifest"
)

// observationOf takes the objects for the stack's own, and wants no service.
func observationOf(objects map[string]cluster.Object) *observation {
	t := newTarget(target.Options{Stack: "shop"}, cluster.New(target.Cluster{}, nil))
	for name, o := range objects {
		o.SetName(name)
		o.SetResourceVersion("1")
		annotate(o, annotationObject, refOf(o).String())
		t.mirror.Put(o)
	}
	return &observation{Target: t, wanted: &stack.Stack{}, found: &plan.ClusterObservation{}}
}

func TestWhatAnOldPodNeedsHasAUser(t *testing.T) {
	pod, source := cluster.Pods.New().(*corev1.Pod), new(corev1.ConfigMapVolumeSource)
	source.Name, pod.Labels = "old", manifest.Selector("shop", "api")
	pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{ConfigMap: source}}}
	s := observationOf(map[string]cluster.Object{"api-1": pod, "old": cluster.ConfigMaps.New()})
	if s.findLoose(); len(s.found.Loose) != 1 || !slices.Equal(s.found.Loose[0].Users, []string{"api"}) {
		t.Fatalf("loose: %+v", s.found.Loose)
	}
}

func TestADeletedClaimDrawsAWarning(t *testing.T) {
	claim := cluster.Claims.New()
	claim.SetDeletionTimestamp(new(metav1.Now()))
	_, warnings := observationOf(map[string]cluster.Object{"data": claim}).fateOfClaims("db", corev1.PodSpec{}, []cluster.Object{claim})
	if len(warnings) != 1 || !strings.Contains(warnings[0], "someone has deleted the claim data") {
		t.Fatalf("warnings: %q", warnings)
	}
}
