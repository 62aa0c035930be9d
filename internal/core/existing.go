package core

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"tutti/internal/plan"
	"tutti/internal/stack"
)

// stackOf builds a wanted stack from stored specs. Every other service that the stack has is left alone.
func (c *controller) stackOf(specs map[string]*stack.Service) *stack.Stack {
	wanted := &stack.Stack{Project: c.header().Project, Services: specs}
	for name := range c.specs(c.view.All()) {
		if specs[name] == nil {
			wanted.Unselected = append(wanted.Unselected, name)
		}
	}
	return wanted
}

// dependents inverts the dependencies for which keep holds.
func dependents(records map[string]stack.Record, keep func(restart bool) bool) func(string) []string {
	edges := map[string][]string{}
	for name, record := range records {
		for dependency, how := range record.Spec.Compose.DependsOn {
			if keep(how.Restart) {
				edges[dependency] = append(edges[dependency], name)
			}
		}
	}
	return func(name string) []string { return edges[name] }
}

// existingScope adds to the named services the dependencies that start with them, or the dependents that ask to
// restart with them. None named means all, and gives none.
func existingScope(request Request, records map[string]stack.Record) []string {
	if request.NoDeps || request.Index > 0 {
		return request.Services
	}
	edges := dependents(records, func(restart bool) bool { return restart })
	if request.Kind == Start {
		edges = func(name string) []string { return cmp.Or(records[name].Spec, &stack.Service{}).Dependencies() }
	}
	return slices.Collect(maps.Keys(stack.Reach(request.Services, edges)))
}

// supporters lists the services that a `start` or a `restart` has to take in, whatever its flags: what an instance that
// has never run depends on, and what lives in the namespaces of a service that starts anew.
func supporters(request Request, names []string, records map[string]stack.Record, replicas map[string][]stack.Instance) ([]string, error) {
	neverRan := func(i stack.Instance) bool {
		return i.Phase == stack.PhaseCreated && i.Pending == "" && !i.Unfinished && (request.Index == 0 || i.Index == request.Index)
	}
	first := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !slices.ContainsFunc(replicas[name], neverRan) })
	needed := stack.Reach(first, func(name string) []string { return cmp.Or(records[name].Spec, &stack.Service{}).Dependencies() })
	for _, name := range slices.Sorted(maps.Keys(needed)) {
		for dependency, how := range stack.Value(records[name].Spec).Compose.DependsOn {
			if record := records[dependency]; how.Required && record.Pending && len(replicas[dependency]) == 0 &&
				record.Spec.Kind() != stack.Resource && !record.Spec.Incomplete() && record.Spec.Rendering == nil && record.Spec.Replicas() > 0 {
				return nil, NoInstanceError(fmt.Sprintf("%s depends on %s, which has no instance; `tutti up %s` creates it", name, dependency, name))
			}
		}
	}
	sharers := map[string][]string{}
	for name, record := range records {
		// One in a process namespace has been killed with its host.
		if !record.Idle && !record.Spec.IsJob() && slices.ContainsFunc(replicas[name], func(i stack.Instance) bool { return !i.Stopped && (i.Live() || i.ExitCode != 0) }) {
			for _, host := range record.Spec.NamespaceHosts() {
				sharers[host] = append(sharers[host], name)
			}
		}
	}
	all := stack.Reach(slices.AppendSeq(slices.Clone(names), maps.Keys(needed)), func(name string) []string { return sharers[name] })
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(name string) bool { return slices.Contains(names, name) }), nil
}

// NoInstanceError says that `start` or `restart` has nothing to act on.
type NoInstanceError string

func (e NoInstanceError) Error() string { return string(e) }

// planExisting plans `start` and `restart`.
func (c *controller) planExisting(request Request, instances []stack.Instance) (input plan.Input, p plan.Plan, _ error) {
	records, replicas := c.specs(instances), stack.Replicas(instances)
	names := existingScope(request, records)
	if len(names) == 0 {
		names = slices.DeleteFunc(slices.Collect(maps.Keys(records)), func(name string) bool { return request.leavesOut(records[name]) })
	}
	supporting, err := supporters(request, names, records, replicas)
	if err != nil {
		return input, p, err
	}
	specs := map[string]*stack.Service{}
	for _, name := range slices.Concat(names, supporting) {
		if spec := records[name].Spec; len(replicas[name]) > 0 || c.view.Workload(name) != nil ||
			records[name].Digest != "" && (spec.Kind() == stack.Resource || spec.Incomplete() || c.can.Workloads && spec.IsJob()) {
			specs[name] = records[name].Spec
		} else if slices.Contains(request.Services, name) {
			return input, p, NoInstanceError(fmt.Sprintf("%s has no instance to %s; `tutti up %s` creates it", name, request.Kind, name))
		}
	}
	if len(specs) == 0 {
		return input, p, NoInstanceError(fmt.Sprintf("the stack %s has no instance to %s; `tutti up` creates them", c.header().Name, request.Kind))
	}

	input = plan.Input{Wanted: c.stackOf(specs), Records: records, Instances: instances, Supporting: supporting, Options: request.Plan}
	if request.Index > 0 {
		input.Instances = slices.DeleteFunc(slices.Clone(instances), func(i stack.Instance) bool { return i.Service == request.Services[0] && i.Index != request.Index })
	}
	input.Survey.Cluster, input.OneInstance = c.observeWorkloads(), request.Index > 0
	input.Due = c.dueProviders(input.Wanted, request)
	if request.Kind == Restart {
		return input, plan.RestartExisting(input, request.Services), nil
	}
	return input, plan.StartExisting(input), nil
}

// startExisting carries out `start` and `restart`.
func (op *operation) startExisting(ctx context.Context) error {
	if err := op.stack.overlook(op.stack.refresh(ctx), op.request); err != nil {
		return err
	}
	request, instances := op.request, op.stack.view.All()
	if request.Heal != "" && !slices.ContainsFunc(selected(instances, existingScope(request, op.stack.specs(instances)), request.Index), isSick) {
		return nil // it has recovered, or someone has stopped it since
	}
	input, p, err := op.stack.planExisting(request, instances)
	if err != nil {
		return err
	}
	// A `start` ends running pods only where it has to restart a caller.
	ending := slices.DeleteFunc(slices.Clone(p.Steps), func(step plan.Step) bool { return request.Kind == Start && len(step.Follows) == 0 })
	if len(ending) > 0 {
		if err := op.checkEnding(ctx, op.stack.lostWith(ending...)); err != nil {
			return err
		}
	}
	c := op.newExecutor(input.Wanted, p, request.Plan)
	if request.Heal == "" {
		c.markLate(input.Wanted, request.Plan, input.Records)
	} else {
		c.addFollowers(input.Wanted)
	}
	if err := op.stack.write(func(w *writer) {
		for _, step := range p.All() {
			w.changeRecord(step.Service, func(r *stack.Record) {
				r.Idle, r.Failure, r.Pending, r.Held = false, nil, r.Pending || step.Starts(), c.nodes[step.Service].held
			})
		}
	}); err != nil {
		return err
	}
	if err := op.persist(ctx); err != nil {
		return err
	}
	if request.Cause == "" && request.Heal == "" {
		input.Wanted.Requires = op.stack.header().Requires
		op.startStacks(ctx, input.Wanted.Uses(), op.stack.revivable(input.Wanted.Uses()))
		if err := op.awaitSupport(ctx, input.Wanted.Name); err != nil {
			return err
		}
	}
	return c.run(ctx)
}

// scaled returns the stack with other numbers of replicas.
func (c *controller) scaled(replicas map[string]int) (*stack.Stack, error) {
	names := slices.Sorted(maps.Keys(replicas))
	if err := c.checkSelection(Ref{}, names, 0); err != nil {
		return nil, err
	}
	specs := map[string]*stack.Service{}
	for _, name := range names {
		record := c.record(name)
		if record.Spec == nil || record.Digest == "" && record.Spec.ImageID == "" || c.header().Down {
			return nil, stack.Invalidf("%s has not been started by tutti; `tutti up --scale %s=%d` does both", name, name, replicas[name])
		}
		if record.Spec.Provider != nil {
			return nil, stack.Invalidf("%s is a resource, which has no replicas", name)
		}
		if err := c.checkNotIntercepted([]string{name}); err != nil {
			return nil, err
		}
		if record.Spec.Incomplete() {
			return nil, stack.Invalidf("%s is still waiting for what it consumes; `tutti why %s` says more", name, name)
		}
		if record.Digest != "" && !c.can.Workloads && slices.ContainsFunc(c.view.Replicas(name), func(i stack.Instance) bool { return i.Digest != record.Digest }) {
			return nil, stack.Invalidf("%s is in the middle of an update; finish that with `tutti up`, or undo it with `tutti rollback`", name)
		}
		specs[name] = record.Spec.WithReplicas(replicas[name])
		if err := specs[name].CheckReplicas(); err != nil {
			return nil, err
		}
	}
	return c.stackOf(specs), nil
}

var scaleOptions = plan.Options{NoRecreate: true, OnlyNew: true}

// scale adds no revision: it lasts only until the next `up`.
func (op *operation) scale(ctx context.Context) error {
	if err := op.stack.refresh(ctx); err != nil {
		return err
	}
	wanted, err := op.stack.scaled(op.request.Replicas)
	if err != nil {
		return err
	}
	return op.apply(ctx, wanted, scaleOptions, nil)
}
