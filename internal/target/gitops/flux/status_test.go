package flux

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestOnlyThePresentGenerationCounts(t *testing.T) {
	condition := func(generation int64, kind string, status metav1.ConditionStatus) metav1.Condition {
		return metav1.Condition{Type: kind, Status: status, ObservedGeneration: generation, Reason: "Why", Message: kind + " says"}
	}
	for name, c := range map[string]struct {
		observed   int64
		conditions []metav1.Condition
		requested  string
		want       string
	}{
		"no status yet":                         {-1, nil, "", "waiting for helm-controller"},
		"ready":                                 {2, []metav1.Condition{condition(2, "Ready", "True")}, "", "ready"},
		"ready, by a status with no generation": {2, []metav1.Condition{condition(0, "Ready", "True")}, "", "ready"},
		"ready before":                          {1, []metav1.Condition{condition(1, "Ready", "True"), condition(2, "Reconciling", "True")}, "", "Reconciling says"},
		"ready before, and since looked at":     {2, []metav1.Condition{condition(1, "Ready", "True")}, "", "waiting for"},
		"stalled before":                        {1, []metav1.Condition{condition(1, "Stalled", "True"), condition(2, "Ready", "Unknown")}, "", "waiting for"},
		"not ready":                             {1, []metav1.Condition{condition(2, "Ready", "False")}, "", "Why: Ready says"},
		"stalled":                               {2, []metav1.Condition{condition(2, "Stalled", "True"), condition(2, "Ready", "False")}, "", "halt: the HelmRelease ns/db has stalled: Stalled says: Ready says"},
		"stalled, and asked to try again":       {2, []metav1.Condition{condition(2, "Stalled", "True"), condition(2, "Ready", "False")}, "now", "Why: Ready says"},
	} {
		release := HelmReleases.New().(*HelmRelease)
		release.ObjectMeta = metav1.ObjectMeta{Namespace: "ns", Name: "db", Generation: 2, Annotations: map[string]string{AnnotationRequested: c.requested}}
		release.Status = Status{ObservedGeneration: c.observed, Conditions: c.conditions}
		judgement := release.Judge()
		got := judgement.Detail
		if judgement.Ready {
			got = "ready"
		} else if judgement.Halt != nil {
			got = "halt: " + judgement.Halt.Reason
		}
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
