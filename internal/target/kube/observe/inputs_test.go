package observe

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"tutti/internal/target/kube/manifest"
)

func TestAPodThatStartedDuringALaterRolloutIsMisfed(t *testing.T) {
	for name, c := range map[string]struct {
		// The pod has run for a minute.
		otherAge                   time.Duration
		otherInputs, otherRevision string
		wantedInputs               string
		want                       bool
	}{
		"it restarted after the values changed": {2 * time.Minute, "b", "3", "a", true},
		"it has run since before":               {time.Second, "b", "3", "a", false},
		"only the image changed":                {2 * time.Minute, "a", "3", "a", false},
		"the other values came first":           {2 * time.Minute, "b", "1", "a", false},
		"it is replaced anyway":                 {2 * time.Minute, "b", "3", "c", false},
	} {
		d := newDeployment("other", 1)
		set, other, wanted := newSet(d, "own", 1), newSet(d, "other", 1), template("own")
		feed := func(template *corev1.PodTemplateSpec, inputs string) {
			template.Annotations = map[string]string{manifest.AnnotationInputs: inputs}
		}
		feed(&set.Spec.Template, "a")
		feed(&other.Spec.Template, c.otherInputs)
		feed(&wanted, c.wantedInputs)
		set.Annotations = map[string]string{"deployment.kubernetes.io/revision": "2"}
		other.Annotations, other.CreationTimestamp = map[string]string{"deployment.kubernetes.io/revision": c.otherRevision}, ago(c.otherAge)
		if got := Misfed(d, &wanted, []*appsv1.ReplicaSet{set, other}, []*corev1.Pod{newPod("pod", set, "own", true)}); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
