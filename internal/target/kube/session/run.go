package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/kube/cluster"
	"tutti/internal/target/kube/observe"
	"tutti/internal/text"
)

// outage is how long a run outlasts an API server that is away.
const outage = time.Minute

// run is a one-off pod that has been created.
type run struct {
	*OneOff
	container
	streams target.Streams
	created cluster.Object
	mirror  *cluster.Mirror
}

// Run starts the pod, and unless it is detached connects the streams to it and returns its exit code.
func (o *OneOff) Run(ctx context.Context, client *cluster.Client, streams target.Streams) (code int, err error) {
	streams.Out, streams.Err = cmp.Or(streams.Out, io.Discard), cmp.Or(streams.Err, io.Discard)
	r := &run{OneOff: o, container: container{client, o.Pod.Name, *o.main()}, streams: streams}
	if err := o.joinClaims(ctx, client); err != nil {
		return 0, err
	}
	if r.created, err = client.Create(ctx, o.Pod); apierrors.IsAlreadyExists(err) {
		return 0, stack.Invalidf("the namespace %s has a pod named %s already; choose another --name, or remove that pod", client.Namespace, r.pod)
	} else if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithCancel(cluster.WithRetries(ctx, outage, nil))
	defer cancel()
	r.mirror = cluster.NewMirror(client,
		cluster.Source{Kind: cluster.Pods, Selector: cluster.Selector{Fields: "metadata.name=" + r.pod}},
		cluster.Source{Kind: cluster.Claims, Optional: true},
		cluster.Source{Kind: cluster.Events, Optional: true},
	)
	defer r.mirror.Close()

	err = r.start(ctx)
	started := err == nil
	if started && !o.Detach {
		code, err = r.follow(ctx)
	}
	// One that has not started might do so later, when no one expects it.
	if !started || o.Remove {
		if left := r.remove(ctx); left != nil {
			r.say("%v", left) // the program's own end still decides the exit code
		}
	}
	if signal, ok := errors.AsType[signalled](err); ok {
		return 128 + int(signal), nil
	}
	return code, err
}

// say writes a line of tutti's own, on a terminal that may be raw.
func (r *run) say(format string, args ...any) {
	end := "\n"
	if r.streams.Terminal != nil {
		end = "\r\n"
	}
	_, _ = fmt.Fprintf(r.streams.Err, format+end, args...)
}

// current returns nil once the pod is gone.
func (r *run) current() *corev1.Pod {
	if pod, ok := r.mirror.Get(cluster.Pods, r.pod).(*corev1.Pod); ok && pod.UID == r.created.GetUID() {
		return pod
	}
	return nil
}

func (r *run) stateIn(pod *corev1.Pod) corev1.ContainerState {
	return observe.StatusOf(pod, r.spec.Name).State
}

func (r *run) hasEnded() bool {
	pod := r.current()
	return pod == nil || r.stateIn(pod).Terminated != nil || pod.Status.Phase == corev1.PodFailed
}

// endsWithin reports whether the container is seen to have ended in some time.
func (r *run) endsWithin(ctx context.Context, limit time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return r.mirror.Await(ctx, r.hasEnded) == nil
}

func (r *run) follow(parent context.Context) (int, error) {
	ctx, cancel := context.WithCancelCause(parent)
	defer cancel(nil)
	stopped := make(chan signalled, 1)
	go r.passSignals(ctx, stopped, cancel)
	err := r.connect(ctx)
	if err == nil {
		err = r.mirror.Await(ctx, r.hasEnded)
	}
	select {
	case signal := <-stopped:
		return 0, signal
	default:
	}
	pod := r.current()
	switch end := r.stateIn(pod).Terminated; {
	case pod == nil:
		return 0, fmt.Errorf("the pod %s was removed while it ran", r.pod)
	case err != nil && end == nil && !r.Remove:
		return 0, fmt.Errorf("%v; the pod %s goes on until `tutti down`", err, r.pod) //nolint:errorlint // a signal as the cause must not hide this
	case err != nil:
		return 0, err
	case end == nil:
		return 0, fmt.Errorf("the cluster ended the pod %s: %s", r.pod, text.OneLine(cmp.Or(pod.Status.Message, pod.Status.Reason)))
	default:
		if end.Reason == "OOMKilled" {
			r.say("%s ran out of memory", r.pod)
		}
		return int(end.ExitCode), nil
	}
}

// remove does not wait for what the pod owns, which the cluster sweeps up.
func (r *run) remove(ctx context.Context) error {
	ctx, stop := untilSignal(context.WithoutCancel(ctx), r.streams.Signals)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	grace := int64(1)
	if r.stateIn(r.current()).Terminated != nil && len(r.Pod.Spec.Containers) == 1 {
		grace = 0
	}
	if err := r.client.Delete(ctx, r.created, &grace); err != nil {
		return fmt.Errorf("the pod %s is still there, until `tutti down`: %w", r.pod, err)
	}
	return nil
}
