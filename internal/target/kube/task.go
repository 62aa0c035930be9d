package kube

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tutti/internal/host/background"
	"tutti/internal/parallel"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/kube/cluster"
	"tutti/internal/target/kube/manifest"
	"tutti/internal/target/kube/observe"
	"tutti/internal/target/kube/session"
)

// RunTask runs a declared provider as a Job. What holds its pod up goes to streams.Err, and its log to streams.Out.
func (t *Target) RunTask(ctx context.Context, task target.OneOff, streams target.Streams, warn target.Progress) (int, error) {
	workload, others, err := objectsOf(task.Service)
	if err != nil {
		return 0, err
	}
	input, err := io.ReadAll(streams.In)
	if err != nil {
		return 0, err
	}
	run := &taskRun{Target: t, service: task.Service.Name, input: input, out: streams.Out, warn: warn, tell: func(line string) { fmt.Fprintln(streams.Err, line) }}
	ctx = cluster.WithWarnings(cluster.WithRetries(ctx, outage, run.tell), warn)
	diverted := workload.DeepCopyObject().(cluster.Object)
	if err = t.divertResult(ctx, manifest.TemplateOf(diverted), task.Service); err == nil {
		code, err := run.runJob(ctx, diverted, others)
		if !errors.Is(err, errNoShell) {
			return code, err
		}
	}
	code, runErr := run.runJob(ctx, workload, others)
	if run.sawResult {
		warn(fmt.Sprintf("its result has passed through its pod's log, where a log collector may have read it, since %v", cmp.Or(err, errNoShell)))
	}
	return code, runErr
}

// runJob runs the provider once, and leaves nothing behind.
func (r *taskRun) runJob(ctx context.Context, workload cluster.Object, others []cluster.Object) (int, error) {
	r.job = workload.GetName()
	if err := r.removeTask(ctx, r.service, r.job); err != nil {
		return 0, fmt.Errorf("%s is left from an earlier run and cannot be removed: %s", refOf(workload), stack.Reason(err))
	}
	defer func() {
		afterwards, cancel := context.WithTimeout(context.WithoutCancel(ctx), taskRemoval)
		defer cancel()
		if err := r.removeTask(afterwards, r.service, r.job); err != nil {
			r.warn(fmt.Sprintf("%s could not be removed, and goes with the next run or with `tutti down`: %s", refOf(workload), stack.Reason(err)))
		}
	}()

	// A write that is broken off may still take effect, and leave what the removal has not seen.
	change := target.Change{Timeout: stack.DefaultDeadline, Reporter: target.Reporter{Progress: r.tell, Warn: r.warn}}
	putting, stop := background.Outlasting(ctx, 5*time.Second)
	defer stop()
	if err := parallel.Each(others, func(o cluster.Object) error { return r.put(putting, o, change) }); err != nil {
		return 0, errors.New(stack.Reason(err))
	}
	if err := r.put(putting, workload, change); err != nil {
		return 0, errors.New(stack.Reason(err))
	}
	code, err := r.carryOut(ctx)
	return code, r.Explain(err)
}

const taskRemoval = 30 * time.Second

// removeTask returns when the Job's pod is gone, and with it the log that holds the result.
func (t *Target) removeTask(ctx context.Context, service, job string) error {
	objects := slices.DeleteFunc(t.owned(), func(o cluster.Object) bool {
		return o.GetLabels()[manifest.LabelOneOff] != service || isData(o)
	})
	if err := parallel.Each(objects, func(o cluster.Object) error { return t.delete(ctx, o) }); err != nil {
		return err
	}
	pods := func() []*corev1.Pod {
		return slices.DeleteFunc(cluster.All[*corev1.Pod](t.mirror, cluster.Pods), func(pod *corev1.Pod) bool {
			return pod.Labels[batchv1.JobNameLabel] != job
		})
	}
	if err := parallel.Each(pods(), func(pod *corev1.Pod) error { return t.client.Delete(ctx, pod, new(int64(1))) }); err != nil {
		return err
	}
	defer t.observe()
	ctx, cancel := context.WithTimeoutCause(ctx, taskRemoval-time.Second, errors.New("its pod is still there; its node may be down"))
	defer cancel()
	return t.mirror.Await(ctx, func() bool { return len(pods()) == 0 })
}

// taskRun follows a provider's Job.
type taskRun struct {
	*Target
	service, job string
	input        []byte
	out          io.Writer
	tell, warn   target.Progress
	pod          *corev1.Pod
	// sawResult is set once the log itself has held a result.
	sawResult bool
}

func (r *taskRun) carryOut(ctx context.Context) (int, error) {
	if err := r.awaitStart(ctx); err != nil {
		return 0, err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	go func(pod string) {
		if err := r.feed(ctx, pod); err != nil {
			fail(err)
		}
	}(r.pod.Name)
	code, err := r.follow(ctx)
	return code, cmp.Or(context.Cause(ctx), err)
}

func (r *taskRun) stateIn(pod *corev1.Pod) corev1.ContainerState {
	return observe.StatusOf(pod, r.service).State
}

// awaitStart gives up on the causes that fail a job of the file early, and tells the others.
func (r *taskRun) awaitStart(ctx context.Context) error {
	observer, told := observe.Observer{ServiceOf: func(string, metav1.Object) string { return r.service }}, ""
	var failure error
	err := r.mirror.Await(ctx, func() bool {
		job, ok := r.mirror.Get(cluster.Jobs, r.job).(*batchv1.Job)
		if !ok {
			failure = errors.New("something else removed its Job")
			return true
		}
		pods := slices.DeleteFunc(cluster.All[*corev1.Pod](r.mirror, cluster.Pods), func(pod *corev1.Pod) bool { return !metav1.IsControlledBy(pod, job) })
		for _, r.pod = range pods {
			if state := r.stateIn(r.pod); state.Running != nil || state.Terminated != nil {
				return true
			}
		}
		seen := observer.Observe(observe.Objects{
			Jobs: []*batchv1.Job{job}, Pods: pods,
			Claims: cluster.All[*corev1.PersistentVolumeClaim](r.mirror, cluster.Claims), Events: cluster.All[*corev1.Event](r.mirror, cluster.Events),
		}, time.Now())
		w := stack.Value(seen.Workloads[r.service])
		switch cause := stack.Value(w.Cause).Reason; {
		case w.Hopeless:
			failure = errors.New(cmp.Or(cause, w.Reason))
		case cause != "" && cause != told:
			r.tell("its pod cannot start yet: " + cause)
			told = cause
		}
		return failure != nil
	})
	return cmp.Or(failure, err)
}

// ended waits a while for the container to end or its pod to go. It returns the pod as it then is, or nil.
func (r *taskRun) ended(ctx context.Context, name string, timeout time.Duration) (pod *corev1.Pod, over bool) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	over = r.mirror.Await(ctx, func() bool {
		pod, _ = r.mirror.Get(cluster.Pods, name).(*corev1.Pod)
		return pod == nil || pod.Status.Phase == corev1.PodFailed || r.stateIn(pod).Terminated != nil
	}) == nil
	return pod, over
}

// feed sends the request. The pod closes its input after the first attachment, so a second try cannot repeat it.
func (r *taskRun) feed(ctx context.Context, pod string) error {
	const tries = 4
	for try := 1; ; try++ {
		err := session.Attach(ctx, r.client, pod, r.service, target.Streams{In: bytes.NewReader(r.input)})
		if err == nil {
			return nil
		}
		if _, over := r.ended(ctx, pod, 2*time.Second); over || ctx.Err() != nil { // it need not read its request
			return nil
		}
		if try == tries {
			return fmt.Errorf("its request cannot be sent: %w", err)
		}
	}
}

// follow passes on the log until the container has ended. It goes by the container, since a sidecar may outlive that.
func (r *taskRun) follow(ctx context.Context) (int, error) {
	var newest time.Time
	var passErr error
	log := &logReader{client: r.client, instance: stack.Instance{Name: r.pod.Name}, container: r.service, emit: func(line stack.LogLine) error {
		if line.Time.After(newest) {
			newest = line.Time
		}
		passErr = r.pass(ctx, line.Data)
		return passErr
	}}
	// A stream can end early without a sign, so only a reading that begins after the end is known to be whole.
	for pod, over := r.pod, false; ; pod, over = r.ended(ctx, r.pod.Name, 2*time.Second) {
		if ctx.Err() != nil {
			return 0, context.Cause(ctx)
		}
		if !newest.IsZero() { // the two streams of a container are not in order with each other
			log.lines.Since = newest.Add(time.Nanosecond)
		}
		err := log.read(ctx, url.Values{"follow": {strconv.FormatBool(!over)}})
		if _, away := errors.AsType[*stack.UnreachableError](err); passErr != nil {
			return 0, passErr
		} else if err != nil && (over || !away) {
			return 0, fmt.Errorf("its log cannot be read: %s", stack.Reason(r.Explain(err)))
		}
		if over {
			return r.exitOf(pod)
		}
	}
}

func (r *taskRun) exitOf(pod *corev1.Pod) (int, error) {
	switch end := r.stateIn(pod).Terminated; {
	case pod == nil, pod.DeletionTimestamp != nil:
		return 0, errors.New("something else removed its pod")
	case end == nil:
		return 0, fmt.Errorf("the cluster ended its pod: %s", cmp.Or(pod.Status.Message, pod.Status.Reason))
	case end.Reason == "OOMKilled":
		return 0, errors.New("it ran out of memory")
	case end.ExitCode != 0 && lacksShell(pod, r.service, end):
		return 0, errNoShell
	case end.Reason == "StartError", end.Reason == "ContainerCannotRun":
		return 0, errors.New(cmp.Or(end.Message, end.Reason))
	default:
		return int(end.ExitCode), nil
	}
}
