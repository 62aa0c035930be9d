package observe

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tutti/internal/stack"
)

// rollout is what all kinds of workload have in common.
type rollout struct {
	metav1.Object
	replicas int
	// current are the pods of the present generation.
	current, earlier []*corev1.Pod
	// settled is set once the controller has seen this generation, and has nothing more to change.
	settled bool
	// refusal is why the controller's last try to create a pod failed, and stalled why it is not going on.
	refusal string
	stalled trouble
	// job is nil for a server.
	job *batchv1.Job
}

func replicasOf(count *int32) int { return int(*cmp.Or(count, new(int32(1)))) }

func (l *look) deployment(d *appsv1.Deployment) rollout {
	r := rollout{Object: d, replicas: replicasOf(d.Spec.Replicas)}
	observed, found, others := d.Status.ObservedGeneration >= d.Generation, false, 0
	// As for the controller, the present set is the oldest with this template. The Deployment's status and revision lag.
	for _, set := range slices.SortedFunc(slices.Values(l.sets[d.UID]), byAge) {
		if found || !sameTemplate(set.Spec.Template, d.Spec.Template) {
			r.earlier, others = append(r.earlier, l.pods[set.UID]...), others+replicasOf(set.Spec.Replicas)
			continue
		}
		found, r.current = true, l.pods[set.UID]
		monitored := d.Spec.MinReadySeconds > 0 && len(l.sets[d.UID]) > 1 // as elsewhere, only an update is
		r.settled = replicasOf(set.Spec.Replicas) == r.replicas && (!monitored || int(set.Status.AvailableReplicas) >= r.replicas)
		for _, condition := range set.Status.Conditions {
			if condition.Type == appsv1.ReplicaSetReplicaFailure && condition.Status == corev1.ConditionTrue {
				r.refusal = condition.Message
			}
		}
	}
	r.settled = r.settled && observed && others == 0
	for _, condition := range d.Status.Conditions {
		switch {
		case condition.Type != appsv1.DeploymentProgressing:
		case condition.Reason == "ReplicaSetCreateError" && !found:
			r.stalled = refused(condition.Message)
		case condition.Reason == "ProgressDeadlineExceeded" && observed:
			r.stalled = because("", "the cluster has seen no progress within its deadline")
		}
	}
	if d.Spec.Paused && !r.settled {
		r.stalled = because("kubectl rollout resume deployment/"+d.Name+" --namespace "+d.Namespace, "its Deployment is paused")
	}
	return r
}

func sameTemplate(ofSet, ofDeployment corev1.PodTemplateSpec) bool {
	ofSet.Labels, ofDeployment.Labels = maps.Clone(ofSet.Labels), maps.Clone(ofDeployment.Labels)
	delete(ofSet.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	delete(ofDeployment.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	return equality.Semantic.DeepEqual(ofSet.ObjectMeta, ofDeployment.ObjectMeta) && equality.Semantic.DeepEqual(ofSet.Spec, ofDeployment.Spec)
}

func (l *look) statefulSet(s *appsv1.StatefulSet) rollout {
	observed := s.Status.ObservedGeneration >= s.Generation
	r := rollout{Object: s, replicas: replicasOf(s.Spec.Replicas), refusal: l.refusalOf(s)}
	r.settled = observed && (s.Spec.MinReadySeconds == 0 || int(s.Status.AvailableReplicas) >= r.replicas)
	partition := int(stack.Value(stack.Value(s.Spec.UpdateStrategy.RollingUpdate).Partition))
	r.sort(l.pods[s.UID], func(pod *corev1.Pod) bool {
		ordinal, _ := strconv.Atoi(pod.Labels[appsv1.PodIndexLabel])
		staysAsItIs := s.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType || ordinal < partition
		return staysAsItIs || observed && pod.Labels[appsv1.StatefulSetRevisionLabel] == s.Status.UpdateRevision
	})
	return r
}

func (l *look) daemonSet(d *appsv1.DaemonSet) rollout {
	r := rollout{Object: d, replicas: int(d.Status.DesiredNumberScheduled), refusal: l.refusalOf(d)}
	r.settled = d.Status.ObservedGeneration >= d.Generation && (d.Spec.MinReadySeconds == 0 || d.Status.NumberAvailable >= d.Status.DesiredNumberScheduled)
	r.sort(l.pods[d.UID], func(pod *corev1.Pod) bool {
		return d.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType || pod.Labels["pod-template-generation"] == d.Annotations[appsv1.DeprecatedTemplateGeneration]
	})
	// A pod that is of an older generation by its label may have this template again, which the status knows.
	if r.settled && d.Status.UpdatedNumberScheduled == d.Status.DesiredNumberScheduled && len(r.current)+len(r.earlier) == r.replicas {
		r.current, r.earlier = l.pods[d.UID], nil
	}
	return r
}

func (l *look) job(j *batchv1.Job) rollout {
	r := rollout{Object: j, job: j, replicas: replicasOf(j.Spec.Completions), current: l.pods[j.UID], refusal: l.refusalOf(j)}
	if stack.Value(j.Spec.Suspend) {
		r.stalled = because("", "its Job is suspended")
	}
	return r
}

// refusalOf is for the controllers that tell of a refusal only in an event.
func (l *look) refusalOf(controller metav1.Object) string {
	if reason, message := l.events.last(controller.GetUID(), withReason("FailedCreate", "SuccessfulCreate")); reason == "FailedCreate" {
		return message
	}
	return ""
}

func (r *rollout) sort(pods []*corev1.Pod, isCurrent func(*corev1.Pod) bool) {
	for _, pod := range pods {
		if isCurrent(pod) {
			r.current = append(r.current, pod)
		} else {
			r.earlier = append(r.earlier, pod)
		}
	}
}
