package core

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"tutti/internal/core/store"
	"tutti/internal/host/proc"
	"tutti/internal/parallel"
	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// access is how the last command reached a stack's cluster. Its environment stays in memory.
type access struct {
	target.Cluster
	env proc.Env
}

// clusterRunner finds a stack by its server and namespace, whatever the user calls them. It needs e.mu.
func (e *Engine) clusterRunner(ref Ref) *runner {
	id := ref.Name + "@" + namespaceID(*ref.Cluster)
	if route := ref.Cluster.Route; ref.Cluster.Type() == stack.GitOps {
		id += "-" + stack.DigestOf([]string{route.Kustomization, route.Path})[2:8]
	}
	if e.runners[id] == nil {
		header := store.Stack{ID: id, Project: stack.Project{Name: ref.Name}, Target: string(ref.Cluster.Type()), Cluster: ref.Cluster, Down: true}
		e.runners[id] = newRunner(e, header, false)
	}
	e.runners[id].reached.Store(&access{*ref.Cluster, ref.Env})
	return e.runners[id]
}

func namespaceID(at target.Cluster) string {
	return stack.DigestOf([]string{at.Server, at.Namespace})[2:14]
}

// namesakes lists the stacks that have had this one's name and target on other clusters.
func (r *runner) namesakes() []*runner {
	name, at := r.snapshot().Name, r.reached.Load()
	return slices.DeleteFunc(r.engine.all(), func(other *runner) bool {
		header := other.snapshot()
		return other == r || header.Name != name || header.Cluster == nil || header.Cluster.Target != at.Target
	})
}

// Places says where a stack of some name is known to be.
type Places struct {
	// Local is set if it has ever been up on this machine.
	Local bool `json:"local"`
	// Clusters are the ones that it is bound to, one for each target, for as long as it or its data is there.
	Clusters []target.Cluster `json:"clusters"`
	// Triton leads to the data centres that it or its data is in.
	Triton []target.Connection `json:"triton,omitempty"`
}

// Places asks no target.
func (e *Engine) Places(name string) Places {
	places := Places{Clusters: []target.Cluster{}}
	for _, r := range e.all() {
		switch header := r.snapshot(); {
		case header.Name != name || !r.isStored():
		case r.onTriton():
			if !header.Down || header.HasData {
				places.Triton = append(places.Triton, *header.Connection)
			}
		case header.Cluster == nil:
			places.Local = places.Local || !header.Uninstalled || !header.Down
		case header.Bound && (!header.Down || header.HasData || header.App != nil):
			places.Clusters = append(places.Clusters, *header.Cluster)
		}
	}
	return places
}

// admitOnCluster refuses what has no meaning for pods.
func (r *runner) admitOnCluster(request Request) error {
	switch {
	case request.Kind == Up && request.Stack.Away == nil:
		return stack.Invalidf("an `up` on a cluster needs the stack as it is read for that target")
	case request.Kind == Import:
		return stack.Invalidf("only a Compose project on a Docker engine can be imported")
	case request.Kind == Intercept:
		return stack.Invalidf("a service on a cluster cannot be intercepted; `tutti forward` brings its peers to this machine")
	case request.Index > 0 && (request.Kind == Stop || request.Kind == Start):
		return stack.Invalidf("a cluster replaces a pod that is stopped, so --index cannot go with %s; use `tutti scale`, or `tutti restart --index`", request.Kind)
	case request.Plan.RenewVolumes:
		return stack.Invalidf("on a cluster an anonymous volume is a claim, which only `tutti down -v` drops; leave out --renew-anon-volumes")
	case request.Pull == "always":
		return stack.Invalidf("a cluster's nodes do the pulling; set `pull_policy: always` on the service, and pass --force-recreate")
	}
	if err := r.checkRoute(); err != nil {
		return err
	}
	for name := range request.Replicas {
		if spec := r.record(name).Spec; spec != nil && spec.IsJob() {
			return stack.Invalidf("%s is a job, whose replicas a cluster cannot change; `tutti up --scale %s=N` runs it anew", name, name)
		}
	}
	return nil
}

// checkRoute keeps tutti and Flux, or two folders, from undoing each other's work.
func (r *runner) checkRoute() error {
	header, standing := r.snapshot(), stack.Value(r.ledger.route.Load())
	switch {
	case header.Down || standing.LeadsAlike(r.reached.Load().Route):
		return nil
	case standing == stack.Route{}:
		return stack.Invalidf("%s is up without Git; to move it, run `tutti down` with a target of type kubernetes, which keeps its data", header.Name)
	}
	return stack.Invalidf("%s is run from Git, by a target with the repo %q, the path %q and the kustomization %q; use such a one, or run `tutti down` with it, which keeps its data",
		header.Name, standing.Repo, standing.Path, standing.Kustomization)
}

// render gives the wanted services their objects, if they run on a cluster.
func (r *runner) render(wanted *stack.Stack) error {
	if orchestrator := r.orchestrator(); orchestrator != nil {
		return orchestrator.Render(wanted)
	}
	return nil
}

// workloadSurvey is enough for a plan that applies no spec. It is nil off a cluster.
func (r *runner) workloadSurvey() *plan.ClusterSurvey {
	if !r.onCluster() {
		return nil
	}
	survey := &plan.ClusterSurvey{Services: map[string]plan.Standing{}}
	for name, workload := range r.view.Workloads() {
		survey.Services[name] = plan.Standing{Workload: workload}
	}
	return survey
}

// wholeServices lists, on a cluster, the named services or all, since there one may have objects but no instance.
func (r *runner) wholeServices(named []string) []string {
	if !r.onCluster() {
		return nil
	}
	records := r.specs(r.view.All())
	return slices.DeleteFunc(slices.Collect(maps.Keys(records)), func(name string) bool {
		return len(named) > 0 && !slices.Contains(named, name) || records[name].Spec.IsProvided()
	})
}

// prune removes what a plan has made loose, once nothing that runs can need it.
func (op *operation) prune(ctx context.Context, wanted *stack.Stack, steps []plan.ResourceStep) error {
	return parallel.Each(steps, func(step plan.ResourceStep) error {
		if step.Action != plan.Remove {
			return nil
		}
		t := op.addTask(stack.Task{Name: step.Kind + " " + step.Name})
		if err := t.settle(op.target.Provision(ctx, wanted, step, t.reporter()), "removed"); err != nil {
			return fmt.Errorf("the %s %s: %s", step.Kind, step.Name, stack.Advice(err))
		}
		return nil
	})
}
