package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"

	"tutti/internal/host/background"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/kube/cluster"
	"tutti/internal/target/kube/observe"
)

// Stdio says how the streams of an instance's container are set up.
func Stdio(ctx context.Context, client *cluster.Client, instance stack.Instance) (target.Stdio, error) {
	c, err := find(ctx, client, instance)
	return target.Stdio{TTY: c.spec.TTY, OpenStdin: c.spec.Stdin}, err
}

// AttachInstance does for a pod what target.Attacher describes.
func AttachInstance(parent context.Context, client *cluster.Client, instance stack.Instance, streams target.Streams) (int, error) {
	ctx, cancel := context.WithCancelCause(parent)
	defer cancel(nil)
	c, err := find(ctx, client, instance)
	if err != nil {
		return 0, err
	}
	mirror := cluster.NewMirror(client, cluster.Source{Kind: cluster.Pods, Selector: cluster.Selector{Fields: "metadata.name=" + c.pod}})
	defer mirror.Close()
	if err := mirror.Refresh(ctx); err != nil {
		return 0, err
	}
	pod, _ := mirror.Get(cluster.Pods, c.pod).(*corev1.Pod)
	run := observe.StatusOf(pod, c.spec.Name)
	if run.State.Running == nil {
		return 0, fmt.Errorf("%s is no longer running", c.pod)
	}

	// ended is closed once the run's end has been seen, or the pod is gone.
	ended := make(chan struct{})
	var end *corev1.ContainerStateTerminated
	attachment, hangUp := context.WithCancel(ctx)
	defer hangUp()
	go func() {
		if mirror.Await(ctx, func() bool {
			now, _ := mirror.Get(cluster.Pods, c.pod).(*corev1.Pod)
			end = endOf(run, observe.StatusOf(now, c.spec.Name))
			return end != nil || now == nil || now.UID != pod.UID
		}) == nil {
			close(ended)
			_ = background.Sleep(ctx, time.Second) // an attachment that comes just after the end is never closed
			hangUp()
		}
	}()
	streams, flush := streams.Decoupled(ctx)
	c.replay(ctx, streams)
	go func() { cancel(c.proxySignals(ctx, pod, streams)) }()
	err = Attach(attachment, client, c.pod, c.spec.Name, streams)
	if err := flush(); err != nil {
		return 0, err
	}
	limit := 2 * statusTime
	if err == nil {
		limit = endTime
	}
	select {
	case <-ended:
		if end == nil {
			return 0, fmt.Errorf("the pod %s has been removed", c.pod)
		}
		return int(end.ExitCode), nil
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	case <-time.After(limit):
		return 0, cmp.Or(err, errors.New("the connection to the pod broke"))
	}
}

// endOf returns how a run has ended, if a later status of its container tells.
func endOf(run, later corev1.ContainerStatus) *corev1.ContainerStateTerminated {
	for _, end := range []*corev1.ContainerStateTerminated{later.State.Terminated, later.LastTerminationState.Terminated} {
		if end != nil && end.ContainerID == run.ContainerID {
			return end
		}
	}
	return nil
}

// replay shows the end of the present run's log. The attachment works without the right to read that.
func (c container) replay(ctx context.Context, streams target.Streams) {
	query := url.Values{"container": {c.spec.Name}, "tailLines": {strconv.Itoa(target.RecentLines)}}
	body, err := c.client.Stream(ctx, c.client.Path(cluster.Pods, c.pod)+"/log", query)
	if err != nil {
		return
	}
	defer body.Close()
	log, _ := io.ReadAll(body)
	if c.spec.TTY {
		log = asShown(asLogged(log))
	}
	_ = streams.Replay(false, log) // the attachment's own next write fails too
}

// proxySignals has the container's `kill` send each, since a cluster has no call for that. It returns why one has had no effect.
func (c container) proxySignals(ctx context.Context, pod *corev1.Pod, streams target.Streams) error {
	for {
		select {
		case signal := <-streams.Signals:
			if !c.deliver(ctx, pod.Spec, signalled(signal.(syscall.Signal))) {
				return fmt.Errorf("detached from %s, which goes on: its program has no handler for the signal (%s), or it cannot be sent", c.pod, signal)
			}
		case <-ctx.Done():
			return nil
		}
	}
}
