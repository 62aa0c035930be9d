package observe

import (
	"cmp"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"tutti/internal/stack"
	"tutti/internal/target/kube/manifest"
	"tutti/internal/text"
)

// tally sums up a workload's pods.
type tally struct {
	// staying are those of this generation that are not being removed, and worst is the verdict on them.
	staying []member
	worst   stack.Verdict
	// outdated counts those of earlier generations that may still take requests, and leaving all that are being removed.
	outdated, leaving int
	trouble           trouble
}

func (l *look) judge(service string, r rollout) *stack.Workload {
	w := &stack.Workload{Service: service, Digest: r.GetAnnotations()[manifest.AnnotationDigest], Replicas: r.replicas}
	t := l.count(w, r)
	if len(t.staying) < r.replicas {
		refusal := refused(r.refusal)
		t.trouble, w.Refused = t.trouble.graver(refusal), refusal.found() && len(t.staying) == 0
	}
	t.trouble = t.trouble.graver(r.stalled)
	if r.job != nil {
		w.Began = r.job.CreationTimestamp.Time
		w.Verdict = judgeJob(r, &t)
	} else {
		w.Verdict = judgeServer(r, t, w.Ready)
	}
	if w.State.OK() || r.replicas == 0 {
		w.Stuck, w.Refused = nil, false
	} else if t.trouble.found() {
		w.Cause, w.Hopeless, w.Crashes = &t.trouble.Failure, t.trouble.hopeless, t.trouble.crashes
		if w.Reason = t.trouble.Reason; t.trouble.Check != "" {
			w.Reason += ": " + t.trouble.Check
		}
		if w.Hopeless {
			w.State = stack.Failed
		}
	}
	return w
}

func (l *look) count(w *stack.Workload, r rollout) tally {
	t := tally{worst: stack.Verdict{State: stack.Completed}}
	var evicted trouble
	for i, pod := range slices.Concat(slices.SortedFunc(slices.Values(r.current), byAge), r.earlier) {
		m, current := l.inspect(w.Service, pod), i < len(r.current)
		if m.Digest = w.Digest; !current {
			m.Digest = earlier
		}
		switch verdict := m.Judge(l.now); {
		case isHusk(pod):
			if current {
				evicted = m.trouble
			}
			continue
		case m.Stopping:
			t.leaving++
		case !current:
			t.outdated++
		default:
			t.staying, t.trouble, w.Pulling = append(t.staying, m), t.trouble.graver(m.trouble), w.Pulling || m.pulling
			if verdict.State.Worse(t.worst.State) {
				t.worst = verdict
			}
			if verdict.State == stack.Completed || verdict.State.Up() && r.job == nil {
				w.Ready++
			}
			if m.trouble.stuck {
				w.Stuck = append(w.Stuck, m.Name)
			}
		}
		l.Instances = append(l.Instances, m.Instance)
	}
	if len(t.staying) < r.replicas {
		t.trouble = t.trouble.graver(evicted)
	}
	return t
}

func judgeServer(r rollout, t tally, ready int) stack.Verdict {
	starting := func(reason string) stack.Verdict {
		if r.replicas > 1 {
			reason = fmt.Sprintf("%d of %d ready; %s", ready, r.replicas, reason)
		}
		return stack.Verdict{State: stack.Starting, Reason: reason}
	}
	switch {
	case r.replicas == 0 && len(t.staying)+t.outdated+t.leaving > 0:
		return stack.Verdict{State: stack.Stopping}
	case r.replicas == 0:
		return stack.Verdict{State: stack.Stopped, Reason: "scaled to 0"}
	case t.worst.State == stack.Starting:
		return starting(cmp.Or(t.worst.Reason, "it has just started"))
	case !t.worst.State.OK():
		return t.worst
	case ready < r.replicas && len(t.staying) == 0 && t.leaving+t.outdated > 0:
		return starting("waiting for the old pods to make way")
	case ready < r.replicas:
		return starting("waiting for the cluster to create a pod")
	case t.outdated > 0:
		return starting(text.Count(t.outdated, "old pod") + " still to be stopped")
	case !r.settled || len(t.staying) > r.replicas:
		return starting("waiting for the cluster to finish the rollout")
	}
	return t.worst
}

// judgeJob may add to the trouble. A Job that runs is starting, since it is not done.
func judgeJob(r rollout, t *tally) stack.Verdict {
	succeeded, failed := 0, 0
	for _, pod := range r.current {
		switch pod.Status.Phase {
		case corev1.PodSucceeded:
			succeeded++
		case corev1.PodFailed:
			failed++
		default:
		}
	}
	for _, m := range t.staying { // the latest try is the one to read
		if m.Phase == stack.PhaseExited && m.trouble.found() && !t.trouble.hopeless {
			t.trouble = m.trouble
		}
	}
	if t.trouble.crashes > 0 && failed > 1 {
		t.trouble.Reason, t.trouble.crashes = fmt.Sprintf("%s, %d times", t.trouble.Reason, failed), failed
	}
	for _, condition := range r.job.Status.Conditions {
		switch {
		case condition.Status != corev1.ConditionTrue:
		case condition.Type == batchv1.JobComplete:
			return stack.Verdict{State: stack.Completed}
		case condition.Type == batchv1.JobFailed, condition.Type == batchv1.JobFailureTarget:
			if condition.Reason == batchv1.JobReasonDeadlineExceeded || !t.trouble.found() {
				t.trouble = because("", "the cluster ended it: %s", tidy(condition.Message))
			}
			t.trouble.hopeless = true
			return stack.Verdict{State: stack.Failed}
		}
	}
	switch {
	case succeeded >= r.replicas: // the controller takes another second to say so
		return stack.Verdict{State: stack.Completed}
	case failed > 0:
		return stack.Verdict{State: stack.Restarting, Reason: t.worst.Reason}
	case len(t.staying) == 0:
		return stack.Verdict{State: stack.Starting, Reason: "waiting for the cluster to create a pod"}
	}
	return stack.Verdict{State: stack.Starting, Reason: cmp.Or(t.worst.Reason, "it is running")}
}
