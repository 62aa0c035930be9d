package observe

import (
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// scene is a Deployment with one pod that is not ready.
type scene struct {
	Objects
	set *appsv1.ReplicaSet
	pod *corev1.Pod
}

func newScene() *scene {
	deployment := newDeployment("web:1", 1)
	s := &scene{set: newSet(deployment, "web:1", 1)}
	s.pod = newPod("pod", s.set, "web:1", false)
	s.Deployments, s.ReplicaSets, s.Pods = []*appsv1.Deployment{deployment}, []*appsv1.ReplicaSet{s.set}, []*corev1.Pod{s.pod}
	return s
}

func waits(reason, message string, events ...string) func(*scene) {
	return func(s *scene) {
		s.pod.Status.Phase = corev1.PodPending
		s.pod.Status.ContainerStatuses[0].State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
		if len(events) > 0 {
			s.Events = append(s.Events, event(s.pod, events[0], events[1]))
		}
	}
}

func isRefused(message string) func(*scene) {
	return func(s *scene) {
		s.Pods, s.set.Status.Conditions = nil, []appsv1.ReplicaSetCondition{{Type: appsv1.ReplicaSetReplicaFailure, Status: corev1.ConditionTrue, Message: message}}
	}
}

// The end-to-end tests have the causes that a one-node cluster can show. These are the rest, and the near misses.
func TestCauses(t *testing.T) {
	for name, c := range map[string]struct {
		arrange  func(*scene)
		reason   string
		hopeless bool
	}{
		"a rate limit passes": {waits("ErrImagePull", "429 Too Many Requests"), "cannot be pulled: 429", false},
		"a back-off with its reason only in an event": {
			waits("ImagePullBackOff", `Back-off pulling image "web:1"`, "Failed", `Failed to pull image "web:1": manifest unknown`), "no such image web:1", true,
		},
		"a back-off whose event is late": {waits("ImagePullBackOff", `Back-off pulling image "web:1"`), "the cluster has not said why", false},
		"a missing pull secret may be made": {
			waits("ErrImagePull", "401 Unauthorized", "FailedToRetrieveImagePullSecret", "Unable to retrieve some image pull secrets (regcred)"), "a Secret for pulling", false,
		},
		"an image whose name sounds like a transient error": {func(s *scene) {
			s.pod.Spec.Containers[0].Image = "timeout:1"
			waits("ErrImagePull", "docker.io/library/timeout:1: not found")(s)
		}, "no such image", true},
		"a missing key": {waits("CreateContainerConfigError", "couldn't find key token in Secret shop/api"), "the key token is missing from the Secret api", false},
		"a mount error that the node has got past": {func(s *scene) {
			waits("ContainerCreating", "", "FailedMount", `secret "api" not found`)(s)
			s.Events[0].LastTimestamp = ago(time.Minute)
			s.Events = append(s.Events, event(s.pod, "Pulling", ""))
		}, "pulling its image", false},
		"the event of an earlier namesake": {func(s *scene) {
			waits("ContainerCreating", "", "FailedMount", `secret "api" not found`)(s)
			s.Events[0].InvolvedObject.Name, s.Events[0].InvolvedObject.UID = s.pod.Name, "another"
		}, "creating its container", false},
		"a probe's output cannot steer the terminal": {func(s *scene) {
			s.Events = append(s.Events, event(s.pod, "Unhealthy", "Readiness probe failed: \x1b[2Jno\ndatabase"))
		}, "its check fails: ", false},
		"a sidecar crashes": {func(s *scene) {
			s.pod.Status.ContainerStatuses[0].Ready = true
			s.pod.Status.ContainerStatuses = append(s.pod.Status.ContainerStatuses, corev1.ContainerStatus{
				Name: "proxy", RestartCount: 2, State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 9}},
			})
		}, "its container proxy: crash loop: exited with code 9, 3 times", false},
		"an eviction": {func(s *scene) {
			s.pod.Status = corev1.PodStatus{Phase: corev1.PodFailed, Reason: "Evicted", Message: "The node was low on resource: memory."}
		}, "its node ended it (Evicted)", false},
		"a webhook denies":        {isRefused(`admission webhook "policy" denied the request: no timeout is set`), "admission refuses its pod", true},
		"a webhook is restarting": {isRefused(`Internal error occurred: failed calling webhook "policy": connection refused`), "cannot be created yet", false},
		"a quota wants limits":    {isRefused(`pods "app-x" is forbidden: failed quota: small: must specify limits.cpu`), "a quota wants limits", false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene()
			c.arrange(s)
			w := judged(s.Objects)
			if !strings.Contains(w.Reason, c.reason) || w.Hopeless != c.hopeless || w.State.OK() || strings.ContainsAny(w.Reason, "\x1b\n") {
				t.Errorf("got %s, %q, hopeless %v; want %q, hopeless %v", w.State, w.Reason, w.Hopeless, c.reason, c.hopeless)
			}
		})
	}
}
