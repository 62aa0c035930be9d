package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// stackOf builds a wanted stack from stored specs. Every other service that the stack has is left alone.
func (r *runner) stackOf(specs map[string]*stack.Service) *stack.Stack {
	wanted := &stack.Stack{Project: r.snapshot().Project, Services: specs}
	for name := range r.specs(r.view.All()) {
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

// startExisting carries out `start` and `restart`.
func (op *operation) startExisting(ctx context.Context) error {
	if err := op.refresh(ctx); err != nil {
		return err
	}
	request, instances := op.request, op.view.All()
	records, replicas := op.specs(instances), stack.Replicas(instances)
	names := request.Services
	switch {
	case len(names) == 0:
		names = slices.Collect(maps.Keys(replicas))
	case request.NoDeps || request.Index > 0:
	case request.Kind == Start:
		names = slices.Collect(maps.Keys(stack.Reach(names, func(name string) []string {
			if spec := records[name].Spec; spec != nil {
				return spec.Dependencies()
			}
			return nil
		})))
	default:
		names = slices.Collect(maps.Keys(stack.Reach(names, dependents(records, func(restart bool) bool { return restart }))))
	}
	specs := map[string]*stack.Service{}
	for _, name := range names {
		if len(replicas[name]) > 0 {
			specs[name] = records[name].Spec
		} else if slices.Contains(request.Services, name) {
			return fmt.Errorf("%s has no instance to %s; `tutti up %s` creates it", name, request.Kind, name)
		}
	}
	if len(specs) == 0 {
		return fmt.Errorf("the stack %s has no instance to %s; `tutti up` creates them", op.state.Stack, request.Kind)
	}

	input := plan.Input{Wanted: op.stackOf(specs), Records: records, Instances: selected(instances, names, request.Index), Options: request.Plan}
	p := plan.StartExisting(input)
	if request.Kind == Restart {
		p = plan.RestartExisting(input, request.Services)
	}
	if err := op.write(func(w *writer) {
		for _, step := range p.All() {
			w.changeRecord(step.Service, func(r *stack.Record) { r.Idle, r.Failure, r.Pending = false, nil, r.Pending || step.Starts() })
		}
	}); err != nil {
		return err
	}
	return op.newConvergence(input.Wanted, p, request.Plan).run(ctx)
}

// scaled returns the stack with other numbers of replicas.
func (r *runner) scaled(replicas map[string]int) (*stack.Stack, error) {
	names := slices.Sorted(maps.Keys(replicas))
	if err := r.checkSelection(names, 0); err != nil {
		return nil, err
	}
	specs := map[string]*stack.Service{}
	for _, name := range names {
		record := r.record(name)
		if record.Spec == nil || record.Digest == "" && record.Spec.ImageID == "" || r.snapshot().Down {
			return nil, stack.Invalidf("%s has not been started by tutti; `tutti up --scale %s=%d` does both", name, name, replicas[name])
		}
		if record.Digest != "" && slices.ContainsFunc(r.view.Replicas(name), func(i stack.Instance) bool { return i.Digest != record.Digest }) {
			return nil, stack.Invalidf("%s is in the middle of an update; finish that with `tutti up`, or undo it with `tutti rollback`", name)
		}
		specs[name] = record.Spec.WithReplicas(replicas[name])
		if err := specs[name].CheckReplicas(); err != nil {
			return nil, err
		}
	}
	return r.stackOf(specs), nil
}

// scale adds no revision: it lasts only until the next `up`.
func (op *operation) scale(ctx context.Context) error {
	if err := op.refresh(ctx); err != nil {
		return err
	}
	wanted, err := op.scaled(op.request.Replicas)
	if err != nil {
		return err
	}
	return op.apply(ctx, wanted, plan.Options{NoRecreate: true, OnlyNew: true}, nil)
}

var rollbackOptions = plan.Options{Rollback: true, RemoveOrphans: true}

// rolledBack returns the stack as a revision had it; 0 means the last good one before the present. Jobs, and
// stopped services that need no change, are left as they are; services that came later are removed.
func (r *runner) rolledBack(number int) (*stack.Stack, int, error) {
	header, revisions := r.snapshot(), r.allRevisions()
	if number == 0 {
		if number = lastGood(revisions, latest(revisions).Number); number == 0 {
			return nil, 0, stack.Invalidf("the stack %s has no earlier revision that succeeded; `tutti history` lists what there is", header.Name)
		}
	}
	specs, err := r.revisionSpecs(number)
	if err != nil {
		return nil, 0, err
	}
	if header.Down {
		return nil, 0, stack.Invalidf("the stack %s is down; run `tutti up` first", header.Name)
	}
	wanted, records := &stack.Stack{Project: header.Project, Services: specs}, r.allRecords()
	for name, record := range r.specs(r.view.All()) {
		_, managed := records[name]
		switch spec := specs[name]; {
		case spec == nil && managed && slices.Contains(header.Defined, name):
		case spec == nil, spec.IsJob(), record.Idle && record.Digest == spec.Digest():
			wanted.Unselected = append(wanted.Unselected, name)
			delete(specs, name)
		}
	}
	maps.DeleteFunc(specs, func(_ string, spec *stack.Service) bool { return spec.IsJob() })
	return wanted, number, nil
}

func (r *runner) revisionSpecs(number int) (map[string]*stack.Service, error) {
	specs, err := r.engine.store.Specs(r.id, number)
	if specs != nil || err != nil {
		return specs, err
	}
	var known []string
	for _, revision := range r.allRevisions() {
		known = append(known, fmt.Sprint(revision.Number))
	}
	if len(known) == 0 {
		return nil, stack.Invalidf("the stack %s has no revision %d: it has never been up", r.snapshot().Name, number)
	}
	return nil, stack.Invalidf("the stack %s has no revision %d; it has %s", r.snapshot().Name, number, text.List(known))
}

// rollBack applies an earlier revision as a new one. under is the task that its steps go beneath, if any.
func (op *operation) rollBack(ctx context.Context, number int, under *task) (err error) {
	if under != nil {
		op.parentTask = under.state.ID
		under.progress("rolling back")
		defer func() { _ = under.settle(err, "done") }()
	}
	if err := op.refresh(ctx); err != nil {
		return err
	}
	wanted, _, err := op.rolledBack(number)
	if err != nil {
		return err
	}
	if err := op.place(ctx, wanted); err != nil {
		return err
	}
	// A job that failed is not run again, and must not go on marking the stack as failed either.
	if err := op.write(func(w *writer) {
		for _, name := range wanted.Unselected {
			w.changeRecord(name, func(r *stack.Record) { r.Idle, r.Pending = r.Idle || r.Pending, false })
		}
	}); err != nil {
		return err
	}
	options := rollbackOptions
	options.Resumed = op.request.Plan.Resumed
	return op.apply(ctx, wanted, options, &stack.Revision{RollbackOf: number})
}
