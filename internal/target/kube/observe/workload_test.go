package observe

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"tutti/internal/stack"
)

// Whatever the watches have shown so far, and in whatever order, a Deployment is ready exactly when its own
// generation is up in full and no other takes requests.
func TestOnlyThisGenerationCounts(t *testing.T) {
	readyCases := 0
	rapid.Check(t, func(t *rapid.T) {
		mostly := rapid.SampledFrom([]bool{true, true, true, true, false})
		replicas := rapid.IntRange(1, 2).Draw(t, "replicas")
		deployment := newDeployment("new", replicas)
		if !mostly.Draw(t, "the controller has seen it") {
			deployment.Generation++
		}
		// The status may be of any earlier moment.
		deployment.Status.ReadyReplicas, deployment.Status.UpdatedReplicas = int32(replicas), int32(replicas)
		old, current := newSet(deployment, "old", 0), newSet(deployment, "new", replicas)
		objects := Objects{Deployments: []*appsv1.Deployment{deployment}, ReplicaSets: []*appsv1.ReplicaSet{old}}
		seen := mostly.Draw(t, "the new set has been seen")
		if seen {
			objects.ReplicaSets = append(objects.ReplicaSets, current)
		}
		staying, ready, outdated := 0, 0, 0
		for i := range rapid.IntRange(0, 4).Draw(t, "pods") {
			isNew, isReady, stays := rapid.Bool().Draw(t, "new"), mostly.Draw(t, "ready"), rapid.Bool().Draw(t, "stays")
			pod := newPod(fmt.Sprint("pod-", i), map[bool]*appsv1.ReplicaSet{true: current, false: old}[isNew], "any", isReady)
			switch objects.Pods = append(objects.Pods, pod); {
			case !stays:
				pod.DeletionTimestamp = new(ago(time.Second))
			case !isNew:
				outdated++
			case isReady:
				staying, ready = staying+1, ready+1
			default:
				staying++
			}
		}
		observation := new(Observer).Observe(objects, now)
		want := seen && deployment.Generation == 0 && ready == replicas && staying == replicas && outdated == 0
		if w := observation.Workloads["app"]; w.State.OK() != want || !want && w.Reason == "" {
			t.Fatalf("got %+v, want ready: %v", w, want)
		}
		if want {
			readyCases++
		}
		objects.Pods, objects.ReplicaSets = rapid.Permutation(objects.Pods).Draw(t, "order"), rapid.Permutation(objects.ReplicaSets).Draw(t, "order")
		if again := new(Observer).Observe(objects, now); !reflect.DeepEqual(again, observation) {
			t.Fatalf("the order of the objects changed %+v into %+v", observation, again)
		}
	})
	if readyCases == 0 {
		t.Error("no case was ready")
	}
}

func TestAPodWithNoCheckMustStayUp(t *testing.T) {
	s, observer := newScene(), new(Observer)
	waits("ContainerCreating", "")(s)
	observer.Observe(s.Objects, now)
	// Its node's clock is a minute behind.
	s.Pods[0] = newPod("pod", s.set, "web:1", true)
	s.Pods[0].Spec.Containers[0].ReadinessProbe = nil
	first := observer.Observe(s.Objects, now)
	if w := first.Workloads["app"]; w.State != stack.Starting || first.Again.Sub(now) != reportLag+stack.SettleTime {
		t.Fatalf("at first sight: %+v, again at %s", w, first.Again)
	}
	if w := observer.Observe(s.Objects, first.Again).Workloads["app"]; w.State != stack.Running {
		t.Fatalf("after its settling time: %+v", w)
	}
}

func TestAJobIsDoneOnlyWhenItHasSucceeded(t *testing.T) {
	for phase, want := range map[corev1.PodPhase]stack.State{corev1.PodRunning: stack.Starting, corev1.PodSucceeded: stack.Completed, corev1.PodFailed: stack.Restarting} {
		job := &batchv1.Job{ObjectMeta: meta("app-1", nil)}
		pod := newPod("pod", job, "task", phase == corev1.PodRunning)
		pod.Spec.RestartPolicy, pod.Status.Phase = corev1.RestartPolicyNever, phase
		if w := judged(Objects{Jobs: []*batchv1.Job{job}, Pods: []*corev1.Pod{pod}}); w.State != want {
			t.Errorf("with a pod that is %s: got %s, want %s", phase, w.State, want)
		}
	}
}
