package fake

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"tutti/internal/host/proc"
	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// The kinds of Effect that only a cluster has.
const (
	Workload = "workload"
	State    = "state"
)

// Cluster is a target that rolls workloads by itself, and keeps the stack's state under a lock.
type Cluster struct{ *Target }

type clusterState struct {
	// workloads is nil on an engine.
	workloads map[string]*workload
	state     []byte
	version   string
	revisions map[int][]byte
	// holder is the lock's, and evict takes the lock from it.
	holder context.Context
	evict  context.CancelCauseFunc
}

type workload struct {
	spec                 *stack.Service
	digest               string
	replicas, generation int
	began                time.Time
}

// Cluster opens the world for a daemon, which is killed when alive ends.
func (w *World) Cluster(alive context.Context, options target.Options) *Cluster {
	c := &Cluster{w.connect(alive, options)}
	w.Lock()
	defer w.Unlock()
	if w.cluster.workloads == nil {
		w.cluster.workloads, w.cluster.revisions = map[string]*workload{}, map[int][]byte{}
	}
	return c
}

func serves(i *Instance) bool {
	return i.Phase == stack.PhaseRunning && !i.Stopping && i.Health != stack.HealthPending
}

// reconcile starts the pods that a workload lacks. Those of earlier generations go when all of this one serve.
func (w *World) reconcile(service string) {
	wanted, present, ready := stack.Value(w.cluster.workloads[service]), map[int]bool{}, 0
	var old []*Instance
	for _, i := range w.Replicas(service) {
		switch {
		case i.Stopped && !i.Live():
			w.Delete(i)
		case i.generation != wanted.generation || i.Index > wanted.replicas:
			old = append(old, i)
		case serves(i):
			ready++
			fallthrough
		default:
			present[i.Index] = true
		}
	}
	for index := 1; index <= wanted.replicas; index++ {
		if !present[index] {
			i := w.add(wanted.spec, fmt.Sprint(service, "-", w.next()), index)
			i.generation = wanted.generation
			w.start(i)
		}
	}
	for _, i := range old {
		if !i.Live() {
			w.Delete(i)
		} else if ready == wanted.replicas || wanted.spec.IsJob() || !serves(i) {
			w.stop(i)
		}
	}
}

func (t *Target) lookAtWorkload(service string) {
	wanted, seen := t.world.cluster.workloads[service], t.view.Workload(service)
	if t.world.unreachable && seen != nil {
		seen = new(*seen)
		seen.Verdict = stack.Verdict{State: stack.Unknown, Reason: errUnreachable.Message}
	} else if seen = nil; wanted != nil && !t.world.unreachable {
		seen = wanted.judge(t.world.Replicas(service))
	}
	t.view.PutWorkload(service, seen)
}

func (w *workload) judge(pods []*Instance) *stack.Workload {
	seen, job := &stack.Workload{Service: w.spec.Name, Digest: w.digest, Replicas: w.replicas, Began: w.began}, w.spec.IsJob()
	for _, i := range pods {
		switch {
		case i.generation != w.generation || i.Stopped:
		case job && i.Phase == stack.PhaseExited && i.ExitCode == 0, !job && serves(i):
			seen.Ready++
		case i.Phase != stack.PhaseRunning:
			seen.Cause, seen.Crashes, seen.Hopeless = &stack.Failure{Reason: i.Exit(), Instance: i.Name}, i.Restarts, job
		}
	}
	switch {
	case w.replicas == 0:
		seen.State = stack.Stopped
	case seen.Hopeless:
		seen.State = stack.Failed
	case seen.Ready != w.replicas || len(pods) != w.replicas:
		seen.State = stack.Starting
	case job:
		seen.State = stack.Completed
	case w.spec.Checks().Any():
		seen.State = stack.IsReady
	default:
		seen.State = stack.Running
	}
	return seen
}

// Observe implements target.Target.
func (c *Cluster) Observe(ctx context.Context, wanted *stack.Stack) (plan.Observation, error) {
	found := &plan.ClusterObservation{Services: map[string]plan.WorkloadState{}}
	return plan.Observation{Cluster: found}, c.ask(ctx, func(w *World) error {
		for name, workload := range w.cluster.workloads {
			found.Services[name] = plan.WorkloadState{Workload: workload.judge(w.Replicas(name)), Rolls: wanted.Services[name] != nil && wanted.Services[name].Digest() != workload.digest}
		}
		return nil
	})
}

// Apply implements target.Target.
func (c *Cluster) Apply(ctx context.Context, change target.Change) ([]string, error) {
	order, spec := change.Step.Order, change.Service
	if change.Step.Action == plan.Remove {
		return nil, c.End(ctx, target.Removal{Action: plan.Remove, Service: spec, Whole: true})
	} else if order.Empty() {
		return nil, nil
	}
	return nil, c.call(ctx, Effect{Verb: Start, Kind: Workload, Name: spec.Name, Spec: spec}, func(w *World) error {
		next := stack.Value(w.cluster.workloads[spec.Name])
		if !order.Apply && next.spec == nil {
			return fmt.Errorf("there is no workload %s", spec.Name)
		}
		if order.Renew || order.Apply && (next.digest != spec.Digest() || spec.IsJob()) {
			next.generation, next.began = w.next(), time.Now()
		}
		if order.Apply {
			next.spec, next.digest = spec, spec.Digest()
			for _, volume := range spec.Volumes {
				w.makeVolume(volume.Name)
			}
		}
		if order.Replicas != nil {
			next.replicas = *order.Replicas
		}
		if w.cluster.workloads[spec.Name] = &next; spec.IsJob() && next.replicas == 0 {
			delete(w.cluster.workloads, spec.Name)
		}
		w.evictPods(spec.Name, func(i *Instance) bool { return slices.Contains(order.Delete, i.ID) })
		return nil
	})
}

func (w *World) evictPods(service string, goes func(*Instance) bool) {
	for _, i := range w.Replicas(service) {
		if goes(i) {
			w.stop(i)
			i.Stopped = true
		}
	}
	w.reconcile(service)
	w.publish(service)
}

// End implements target.Target.
func (c *Cluster) End(ctx context.Context, removal target.Removal) error {
	if removal.Action == plan.Kill && removal.Signal != "SIGKILL" {
		return c.signal(ctx, removal)
	}
	name, verb := removal.Service.Name, Stop
	if removal.Action == plan.Remove {
		verb = Remove
	}
	goes := func(i *Instance) bool {
		if removal.Whole { // a stop leaves a finished job's pods
			return verb == Remove || i.Live() || i.Stopped
		}
		return slices.ContainsFunc(removal.Instances, func(seen stack.Instance) bool { return seen.ID == i.ID })
	}
	err := c.call(ctx, Effect{Verb: verb, Kind: Workload, Name: name, Spec: removal.Service}, func(w *World) error {
		if workload := w.cluster.workloads[name]; workload != nil && removal.Whole {
			if finished := workload.spec.IsJob() && !slices.ContainsFunc(w.Replicas(name), goes); !finished {
				workload.replicas = 0
			}
			if verb == Remove || workload.spec.IsJob() && workload.replicas == 0 {
				delete(w.cluster.workloads, name)
			}
		}
		w.evictPods(name, goes)
		return nil
	})
	if err != nil {
		return err
	}
	return c.until(ctx, name, func(w *World) bool { return !slices.ContainsFunc(w.Replicas(name), goes) })
}

// Reach implements target.Orchestrator. The cluster asks for no credentials.
func (c *Cluster) Reach(target.Cluster, proc.Env) error { return nil }

// Validate implements target.Orchestrator. The namespace holds no one else's objects.
func (c *Cluster) Validate(ctx context.Context, _ *stack.Stack) error { return ctx.Err() }

// Render implements target.Orchestrator. A service's digest on an engine stands in for its objects.
func (c *Cluster) Render(wanted *stack.Stack) error {
	for name, service := range wanted.Services {
		if rendered := *service; stack.Value(service.Rendering).Objects == "" {
			rendered.Rendering = nil
			rendered.Rendering = &stack.Rendering{Objects: rendered.Digest()}
			wanted.Services[name] = &rendered
		}
	}
	return nil
}

// Lock implements target.StateBackend. All daemons are one user's, so each takes the lock from the last, as after a kill.
func (c *Cluster) Lock(ctx context.Context, _ target.LockOptions) (context.Context, func(), error) {
	held, evict := context.WithCancelCause(ctx)
	return held, func() { evict(nil) }, c.ask(ctx, func(w *World) error {
		if w.cluster.evict != nil {
			w.cluster.evict(errors.New("the lock has been taken over"))
		}
		w.cluster.holder, w.cluster.evict = held, evict
		return nil
	})
}

// Locked implements target.StateBackend.
func (c *Cluster) Locked() bool {
	c.world.Lock()
	defer c.world.Unlock()
	return c.world.cluster.holder != nil && c.world.cluster.holder.Err() == nil
}

// State implements target.StateBackend. Like a watch's last word, it needs no call.
func (c *Cluster) State(_ context.Context, unless string) ([]byte, string, error) {
	c.world.Lock()
	defer c.world.Unlock()
	if unless == c.world.cluster.version {
		return nil, unless, nil
	}
	return c.world.cluster.state, c.world.cluster.version, nil
}

// Revision implements target.StateBackend.
func (c *Cluster) Revision(ctx context.Context, number int) (entry []byte, err error) {
	err = c.ask(ctx, func(w *World) error { entry = w.cluster.revisions[number]; return nil })
	return entry, err
}

// Store implements target.StateBackend. It takes no time, since synctest's clock stands while a mutex is waited for.
func (c *Cluster) Store(ctx context.Context, state []byte, added map[int][]byte, kept []int) (version string, err error) {
	err = c.ask(ctx, func(w *World) error {
		if w.Observe(Effect{Verb: Create, Kind: State}); state != nil {
			version = fmt.Sprint(w.next())
		}
		w.cluster.state, w.cluster.version = state, version
		maps.Copy(w.cluster.revisions, added)
		maps.DeleteFunc(w.cluster.revisions, func(number int, _ []byte) bool { return !slices.Contains(kept, number) })
		return nil
	})
	return version, err
}

// Unstored implements target.StateBackend.
func (c *Cluster) Unstored() bool { return false }

// Erase implements target.StateBackend.
func (c *Cluster) Erase(ctx context.Context) error {
	_, err := c.Store(ctx, nil, nil, nil)
	return err
}
