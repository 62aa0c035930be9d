package engine

import (
	"context"
	"slices"

	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/text"
)

// On Triton a volume with no name is part of its machine, so a removal that would keep it elsewhere deletes it.

// enclosed returns the paths of the volumes that would go with some instances, by their ids.
func (r *runner) enclosed(ctx context.Context, instances []stack.Instance) map[string][]string {
	if enclosing, ok := r.target.(target.Enclosing); ok {
		return enclosing.Enclosed(ctx, instances)
	}
	return nil
}

// refuseLoss names the data that would go with some instances, if there is any.
func (r *runner) refuseLoss(ctx context.Context, instances []stack.Instance, flags string) error {
	var lost []string
	paths := r.enclosed(ctx, instances)
	for _, instance := range instances {
		for _, path := range paths[instance.ID] {
			lost = append(lost, text.Escape(instance.Name+":"+path))
		}
	}
	if slices.Sort(lost); len(lost) == 0 {
		return nil
	}
	return stack.Invalidf("this would delete the data in %s, since on Triton a volume with no name is part of its machine; "+
		"save it with `tutti cp` if you need it, then pass %s", text.List(lost), flags)
}

// checkEnclosed stops a `down` or an `rm` that would delete data unasked.
func (r *runner) checkEnclosed(ctx context.Context, request Request) error {
	switch {
	case request.Yes || request.Volumes || !r.onTriton():
	case request.Kind == Down:
		return r.refuseLoss(ctx, r.toTakeDown(request).instances, "--yes, or -v to delete the named volumes too")
	case request.Kind == Remove:
		return r.refuseLoss(ctx, r.toRemove(request).instances, "-v or --yes")
	}
	return nil
}

// surplus lists the instances that some steps remove without a successor.
func (r *runner) surplus(steps ...plan.Step) (instances []stack.Instance) {
	for _, step := range steps {
		for _, id := range step.Surplus {
			if instance, exists := r.view.Get(id); exists {
				instances = append(instances, instance)
			}
		}
	}
	return instances
}

// checkSurplus does the same for a plan with fewer replicas or services. An `up` may take back what it has just made.
func (op *operation) checkSurplus(ctx context.Context, p plan.Plan, options plan.Options) error {
	if op.request.Yes || options.RenewVolumes {
		return nil
	}
	undoes := options.Rollback && op.request.Kind == Up
	return op.refuseLoss(ctx, slices.DeleteFunc(op.surplus(p.Steps...), func(i stack.Instance) bool { return undoes && !op.preexisting[i.ID] }), "--yes")
}

// fateOfEnclosed is for the Data of a step that removes some instances.
func (r *runner) fateOfEnclosed(ctx context.Context, instances []stack.Instance) (notes []string) {
	paths := r.enclosed(ctx, instances)
	for _, instance := range instances {
		for _, path := range paths[instance.ID] {
			notes = append(notes, text.Escape("the volume at "+path+" is deleted with "+instance.Name))
		}
	}
	return notes
}
