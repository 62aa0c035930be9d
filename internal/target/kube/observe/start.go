package observe

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"tutti/internal/stack"
)

// Start is how a pod with no workload is getting on, before its own container has run.
type Start struct {
	// Cause is what holds it up. Its Reason is empty if nothing is known to.
	Cause stack.Failure
	// Awaited says what it is waiting for otherwise.
	Awaited           string
	Hopeless, Pulling bool
}

// StartOf reads only the claims and events among the objects.
func StartOf(pod *corev1.Pod, service string, objects Objects, now time.Time) Start {
	l := newLook(objects, nil, now)
	found, pulling := l.diagnose(pod, ownContainer(pod, service).Name, now), l.isPulling(pod)
	return Start{Cause: found.Failure, Awaited: l.awaited(pod, pulling), Hopeless: found.hopeless || hasEnded(pod), Pulling: pulling}
}
