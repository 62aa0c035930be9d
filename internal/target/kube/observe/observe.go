// Package observe judges what a cluster reports: objects go in, and instances, workloads and the causes of what is
// not ready come out. It has no I/O and no clock.
package observe

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tutti/internal/stack"
)

// Objects are copies from one namespace. Each kind has its own watch, so one may lag behind another.
type Objects struct {
	Deployments  []*appsv1.Deployment
	ReplicaSets  []*appsv1.ReplicaSet
	StatefulSets []*appsv1.StatefulSet
	DaemonSets   []*appsv1.DaemonSet
	Jobs         []*batchv1.Job
	Pods         []*corev1.Pod
	Claims       []*corev1.PersistentVolumeClaim
	Events       []*corev1.Event
}

// Observer remembers when it first saw each container run, which a cluster tells only to the second.
type Observer struct {
	// ServiceOf names the service that a Deployment, StatefulSet, DaemonSet or Job stands for, or returns "" to pass
	// it over. If it is nil, tutti's labels decide.
	ServiceOf func(kind string, workload metav1.Object) string
}

// Observation is a namespace at one moment.
type Observation struct {
	Instances []stack.Instance
	Workloads map[string]*stack.Workload
	// Again is when time alone may change it, or zero.
	Again time.Time
}

// Observe does not change the objects.
func (o *Observer) Observe(objects Objects, now time.Time) Observation {
	return Observation{}
}
