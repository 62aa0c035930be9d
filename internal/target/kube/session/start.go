package session

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tutti/internal/parallel"
	"tutti/internal/stack"
	"tutti/internal/target/kube/cluster"
	"tutti/internal/target/kube/observe"
	"tutti/internal/text"
)

// quietStart is how long a start may take before tutti says what it is waiting for.
const quietStart = 5 * time.Second

// start returns when the pod's own container runs, or has run.
func (r *run) start(ctx context.Context) error {
	ctx, stop := untilSignal(ctx, r.streams.Signals)
	defer stop()
	// The pod comes first so that it can own these from the start; it waits for them.
	owner := metav1.OwnerReference{APIVersion: cluster.Pods.APIVersion, Kind: cluster.Pods.Name, Name: r.pod, UID: r.created.GetUID()}
	if err := parallel.Each(r.Private, func(o cluster.Object) error {
		o.SetOwnerReferences([]metav1.OwnerReference{owner})
		_, err := r.client.Create(ctx, o)
		return err
	}); err != nil {
		return err
	}
	if err := r.mirror.Refresh(ctx); err != nil {
		return err
	}
	return r.awaitStart(ctx)
}

// awaitStart gives up at once on a cause that cannot fix itself, and otherwise at the service's deadline. A pull
// does not count towards that.
func (r *run) awaitStart(ctx context.Context) error {
	timeout := stack.Checks{Timeout: r.Service.Tutti.ReadyTimeout}.Deadline()
	began, said, pulling := time.Now(), "", false
	deadline := began.Add(timeout)
	for {
		changed, pod, now := r.mirror.Changed(), r.current(), time.Now()
		if pod == nil {
			return fmt.Errorf("the pod %s was removed before it started", r.pod)
		}
		state := r.stateIn(pod)
		if end := state.Terminated; state.Running != nil || end != nil && end.StartedAt.Unix() > 0 {
			return nil
		} else if message := stack.Value(end).Message; stack.NamesMissingProgram(message) {
			return &MissingError{r.pod, missingProgram(message)}
		}
		start := observe.StartOf(pod, r.Service.Name, observe.Objects{
			Claims: cluster.All[*corev1.PersistentVolumeClaim](r.mirror, cluster.Claims),
			Events: cluster.All[*corev1.Event](r.mirror, cluster.Events),
		}, now)
		if start.Pulling != pulling {
			if pulling, deadline = start.Pulling, now.Add(timeout); pulling {
				deadline = now.Add(stack.LongDeadline)
			}
		}
		why, wake := cmp.Or(start.Cause.Reason, start.Awaited), deadline
		if err := r.mirror.Err(); err != nil {
			why = err.Error()
		}
		switch quiet := began.Add(quietStart); {
		case start.Hopeless:
			return &stack.Failure{Reason: fmt.Sprintf("%s cannot start: %s", r.pod, why), Next: start.Cause.Next}
		case !now.Before(deadline):
			return &stack.Failure{Reason: fmt.Sprintf("%s has not started in %s: %s", r.pod, text.Duration(now.Sub(began)), why), Next: start.Cause.Next}
		case now.Before(quiet):
			if quiet.Before(deadline) {
				wake = quiet
			}
		case why != said:
			said = why
			r.say("%s: %s", r.pod, text.Escape(why))
		}
		select {
		case <-changed:
		case <-time.After(time.Until(wake)):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
