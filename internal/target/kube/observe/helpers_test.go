package observe

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"tutti/internal/stack"
	"tutti/internal/target/kube/manifest"
)

var now = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)

func ago(d time.Duration) metav1.Time { return metav1.NewTime(now.Add(-d)) }

func meta(name string, owner metav1.Object) metav1.ObjectMeta {
	m := metav1.ObjectMeta{Name: name, UID: types.UID(name), CreationTimestamp: ago(time.Hour), Labels: map[string]string{manifest.LabelService: "app"}}
	if owner != nil {
		m.OwnerReferences = []metav1.OwnerReference{{UID: owner.GetUID(), Controller: new(true)}}
	}
	return m
}

func template(image string) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		RestartPolicy: corev1.RestartPolicyAlways, Containers: []corev1.Container{{Name: "app", Image: image, ReadinessProbe: &corev1.Probe{}}},
	}}
}

func newDeployment(image string, replicas int) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: meta("app", nil), Spec: appsv1.DeploymentSpec{Replicas: new(int32(replicas)), Template: template(image)}}
}

func newSet(owner *appsv1.Deployment, image string, replicas int) *appsv1.ReplicaSet {
	return &appsv1.ReplicaSet{ObjectMeta: meta("app-"+image, owner), Spec: appsv1.ReplicaSetSpec{Replicas: new(int32(replicas)), Template: template(image)}}
}

// newPod returns one that has run for a minute.
func newPod(name string, owner metav1.Object, image string, ready bool) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: meta(name, owner), Spec: template(image).Spec, Status: corev1.PodStatus{
		Phase:             corev1.PodRunning,
		Conditions:        []corev1.PodCondition{{Type: corev1.PodReady, Status: map[bool]corev1.ConditionStatus{true: "True", false: "False"}[ready]}},
		ContainerStatuses: []corev1.ContainerStatus{{Name: "app", Ready: ready, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: ago(time.Minute)}}}},
	}}
	pod.Spec.NodeName = "node"
	return pod
}

func event(of metav1.Object, reason, message string) *corev1.Event {
	return &corev1.Event{InvolvedObject: corev1.ObjectReference{UID: of.GetUID()}, Reason: reason, Message: message, LastTimestamp: ago(time.Second)}
}

func judged(objects Objects) *stack.Workload {
	return new(Observer).Observe(objects, now).Workloads["app"]
}
