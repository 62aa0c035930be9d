package session

import (
	"context"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"

	"tutti/internal/stack"
	"tutti/internal/target"
)

// signalTime is how long a program may take over a signal before tutti says that it is waiting.
const signalTime = 2 * time.Second

// passSignals has the container's `kill` send the first, since a cluster has no call for that. If the program has no
// handler for it, the pod is stopped instead. A further signal kills it.
func (r *run) passSignals(ctx context.Context, stopped chan<- signalled, giveUp context.CancelCauseFunc) {
	var first os.Signal
	select {
	case first = <-r.streams.Signals:
	case <-ctx.Done():
		return
	}
	signal := signalled(first.(syscall.Signal))
	waiting, stop := untilSignal(ctx, r.streams.Signals)
	defer stop()
	if r.deliver(waiting, r.Pod.Spec, signal) && !r.endsWithin(waiting, signalTime) && waiting.Err() == nil {
		r.say("%s has had the signal, and is still running. Press Ctrl-C again to kill it.", r.pod)
		_ = r.mirror.Await(waiting, r.hasEnded) // what follows tells which came first
	}
	if r.hasEnded() {
		return
	}
	stopped <- signal
	if waiting.Err() == nil {
		r.say("Stopping the pod %s. Press Ctrl-C again to kill it.", r.pod)
		if r.client.Delete(waiting, r.created, nil) == nil && r.mirror.Await(waiting, r.hasEnded) == nil {
			return
		}
	}
	if err := r.client.Delete(context.WithoutCancel(ctx), r.created, new(int64(1))); err != nil {
		r.say("the pod %s could not be stopped: %v", r.pod, err)
	}
	giveUp(signal)
}

// signalScript prints the mask of the signals that the first process catches, which ignores all others, and sends one.
const signalScript = `while read -r key mask; do if [ "$key" = SigCgt: ]; then echo "$mask"; fi; done </proc/1/status; kill -"$0" 1`

// deliver reports whether the program has had a signal, and has a handler for it.
func (c container) deliver(ctx context.Context, spec corev1.PodSpec, signal signalled) bool {
	// With `init` or `pid`, the first process is not the program.
	if spec.HostPID || stack.Value(spec.ShareProcessNamespace) {
		return false
	}
	var out strings.Builder
	code, err := c.exec(ctx, target.Streams{Out: &out}, "sh", "-c", signalScript, strconv.Itoa(int(signal)))
	caught, _ := strconv.ParseUint(strings.TrimSpace(out.String()), 16, 64) // with no answer, none is
	// The end of the container may kill the script too.
	return err == nil && (code == 0 || code > 128) && caught>>(signal-1)&1 == 1
}
