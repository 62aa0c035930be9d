package kube

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net/url"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"tutti/internal/stack"
	"tutti/internal/target/kube/cluster"
	"tutti/internal/target/kube/observe"
)

// Logs implements target.Target. A cluster merges the two streams, and keeps only the last two runs of a container.
func (t *Target) Logs(ctx context.Context, instance stack.Instance, lines stack.LogRange, emit func(stack.LogLine) error) error {
	pod := t.podOf(instance)
	if pod == nil {
		return nil
	}
	status := observe.ShownContainer(pod, instance.Service)
	r := &logReader{client: t.client, instance: instance, container: status.Name, lines: lines, emit: emit}
	if lines.Tail != nil {
		return t.Explain(r.tail(ctx, status))
	}
	if hasEarlierRun(status) && !status.LastTerminationState.Terminated.FinishedAt.Add(time.Second).Before(lines.Since) {
		if err := r.read(ctx, url.Values{"previous": {"true"}}); err != nil {
			return t.Explain(err)
		}
	}
	for {
		err := r.read(ctx, url.Values{"follow": {strconv.FormatBool(lines.Follow)}})
		if _, away := errors.AsType[*stack.UnreachableError](err); !lines.Follow || err != nil && !away {
			return t.Explain(err)
		}
		// A stream also ends when the log is rotated, or the connection is cut.
		ended, cancel := context.WithTimeout(ctx, 2*time.Second)
		over := t.awaitView(ended, instance.Service, func() bool {
			now, ok := t.view.Get(instance.ID)
			return !ok || now.Phase != stack.PhaseRunning || now.Restarts != instance.Restarts
		}) == nil
		if cancel(); over || ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
}

// RunLog implements target.RunReader.
func (t *Target) RunLog(ctx context.Context, instance stack.Instance, crashed bool, tail int, emit func(stack.LogLine) error) error {
	pod := t.podOf(instance)
	if pod == nil {
		return nil
	}
	status := observe.ShownContainer(pod, instance.Service)
	r := &logReader{client: t.client, instance: instance, container: status.Name, emit: emit}
	previous := crashed && status.State.Running != nil && hasEarlierRun(status)
	if err := r.read(ctx, url.Values{"tailLines": {strconv.Itoa(tail)}, "previous": {strconv.FormatBool(previous)}}); err != nil || !crashed || !r.lines.Since.IsZero() {
		return t.Explain(err)
	}
	// It may have restarted or ended again since it was last seen.
	return t.Explain(r.read(ctx, url.Values{"tailLines": {strconv.Itoa(tail)}, "previous": {strconv.FormatBool(!previous)}}))
}

// hasEarlierRun is false of a container that waits to restart, whose last run is what the cluster gives anyway.
func hasEarlierRun(status corev1.ContainerStatus) bool {
	return status.State.Waiting == nil && status.LastTerminationState.Terminated != nil
}

type logReader struct {
	client    *cluster.Client
	instance  stack.Instance
	container string
	lines     stack.LogRange
	emit      func(stack.LogLine) error
}

// tail fills up from the earlier run, which is where the cause of a crash is.
func (r *logReader) tail(ctx context.Context, status corev1.ContainerStatus) error {
	last := func(count int, previous bool) (lines []stack.LogLine, whole int, err error) {
		part := *r
		part.emit = func(line stack.LogLine) error {
			if lines = append(lines, line); line.Complete() {
				whole++
			}
			return nil
		}
		err = part.read(ctx, url.Values{"tailLines": {strconv.Itoa(count)}, "previous": {strconv.FormatBool(previous)}})
		return lines, whole, err
	}
	lines, whole, err := last(*r.lines.Tail, false)
	if err == nil && whole < *r.lines.Tail && hasEarlierRun(status) {
		earlier, _, _ := last(*r.lines.Tail-whole, true) // the node may have removed it
		// The container may have restarted meanwhile, so that both are one run.
		if len(lines) == 0 || len(earlier) > 0 && earlier[len(earlier)-1].Time.Before(lines[0].Time) {
			lines = slices.Concat(earlier, lines)
		}
	}
	for _, line := range lines {
		if err := r.emit(line); err != nil {
			return err
		}
	}
	return err
}

// read passes on one stream, and moves the range on past what it has passed.
func (r *logReader) read(ctx context.Context, query url.Values) error {
	query.Set("container", r.container)
	query.Set("timestamps", "true")
	since := r.lines.Since
	if !since.IsZero() {
		query.Set("sinceTime", since.UTC().Format(time.RFC3339))
	}
	body, err := r.client.Stream(ctx, r.client.Path(cluster.Pods, r.instance.Name)+"/log", query)
	if apierrors.IsBadRequest(err) || apierrors.IsNotFound(err) { // it has not started, or is gone
		return nil
	} else if err != nil {
		return err
	}
	defer body.Close()
	line := stack.LogLine{Service: r.instance.Service, Instance: r.instance.Name}
	for reader, fresh := bufio.NewReaderSize(body, 64<<10), true; ; {
		piece, err := reader.ReadSlice('\n')
		if fresh && len(piece) > 0 {
			stamp, rest, _ := bytes.Cut(piece, []byte{' '})
			at, notStamped := time.Parse(time.RFC3339Nano, string(stamp))
			if notStamped != nil { // the kubelet's own words about a log that it has lost
				return nil
			}
			line.Time, piece = at, rest
		}
		line.Data = slices.Clone(piece)
		if fresh = line.Complete(); len(piece) > 0 && !line.Time.Before(since) && (r.lines.Until.IsZero() || !line.Time.After(r.lines.Until)) {
			if err := r.emit(line); err != nil {
				return err
			}
			r.lines.Since = line.Time.Add(time.Nanosecond)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return r.client.Explain(ctx, err)
		}
	}
}
