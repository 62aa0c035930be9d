package core

import (
	"fmt"
	"maps"
	"slices"

	"tutti/internal/host/proc"
	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// access is how the last command reached a stack's cluster. Its environment stays in memory.
type access struct {
	target.Cluster
	env proc.Env
}

// namesakes lists the stacks that have had this one's name and target on other clusters.
func (c *controller) namesakes() []*controller {
	name, at := c.header().Name, c.reached.Load()
	return slices.DeleteFunc(c.manager.all(), func(other *controller) bool {
		header := other.header()
		return other == c || header.Name != name || header.Cluster == nil || header.Cluster.Target != at.Target
	})
}

// Places asks no target.
func (m *Manager) Places(name string) target.Places {
	places := target.Places{Clusters: []target.Cluster{}}
	for _, c := range m.all() {
		header := c.header()
		there := !header.Down || header.HasData
		if c.can.Local {
			there = !header.Down || !header.Uninstalled
		} else if c.can.SharedState {
			there = header.Bound && (there || header.App != nil)
		}
		if there && header.Name == name && c.isStored() {
			places.Add(header.Connection, header.Cluster)
		}
	}
	return places
}

// checkSupported refuses what the target cannot do.
func (c *controller) checkSupported(request Request) error {
	refusals, refusal := c.can.Refusals, ""
	switch {
	case request.Kind == Up && c.can.Workloads && request.Stack.Away == nil:
		refusal = "an `up` on a cluster needs the stack as it is read for that target"
	case request.Kind == Import:
		refusal = refusals.Import
	case request.Kind == Intercept:
		refusal = refusals.Intercept
	case request.pauses():
		refusal = refusals.Pause
	case request.Index > 0 && (request.Kind == Stop || request.Kind == Start) && refusals.Index != "":
		refusal = fmt.Sprintf(refusals.Index, request.Kind)
	case request.Plan.RenewVolumes:
		refusal = refusals.RenewVolumes
	case request.Pull == "always":
		refusal = refusals.PullAlways
	}
	for name := range request.Replicas {
		if spec := c.record(name).Spec; spec != nil && spec.IsJob() && refusals.ScaleJob != "" {
			refusal = fmt.Sprintf(refusals.ScaleJob, name)
		}
	}
	if refusal != "" {
		return stack.Invalidf("%s", refusal)
	}
	return nil
}

// checkRoute keeps tutti and Flux, or two folders, from undoing each other's work.
func (c *controller) checkRoute() error {
	header, route := c.header(), stack.Value(c.backend.route.Load())
	switch {
	case header.Down || route.LeadsAlike(c.reached.Load().Route):
		return nil
	case route == stack.Route{}:
		return stack.Invalidf("%s is up without Git; to move it, run `tutti down` with a target of type kubernetes, which keeps its data", header.Name)
	}
	return stack.Invalidf("%s is run from Git, by a target with the repo %q, the path %q and the kustomization %q; use such a one, or run `tutti down` with it, which keeps its data",
		header.Name, route.Repo, route.Path, route.Kustomization)
}

// render gives the wanted services their objects, if they run on a cluster.
func (c *controller) render(wanted *stack.Stack) error {
	if orchestrator := c.orchestrator(); orchestrator != nil {
		return orchestrator.Render(wanted)
	}
	return nil
}

// observeWorkloads is enough for a plan that applies no spec. It is nil off a cluster.
func (c *controller) observeWorkloads() *plan.ClusterObservation {
	if !c.can.Workloads {
		return nil
	}
	found := &plan.ClusterObservation{Services: map[string]plan.WorkloadState{}}
	for name, workload := range c.view.Workloads() {
		found.Services[name] = plan.WorkloadState{Workload: workload}
	}
	return found
}

// wholeServices lists, on a cluster, the named services or all, since there one may have objects but no instance.
func (c *controller) wholeServices(named []string) []string {
	if !c.can.Workloads {
		return nil
	}
	records := c.specs(c.view.All())
	return slices.DeleteFunc(slices.Collect(maps.Keys(records)), func(name string) bool {
		return len(named) > 0 && !slices.Contains(named, name) || records[name].Spec.IsProvided()
	})
}
