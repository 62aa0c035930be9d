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
	if request.Yes || !request.removes() || !r.onTriton() {
		return nil
	}
	choose, flags := r.toRemove, "-v or --yes"
	if request.Kind == Down {
		choose, flags = r.toTakeDown, "--yes, or -v to delete the named volumes too"
	}
	if request.Volumes { // which does not cover a service that has left the file
		flags = "--yes"
	}
	e := choose(request)
	return r.refuseLoss(ctx, slices.DeleteFunc(e.instances, func(i stack.Instance) bool { return e.scope.drops(i.Service) }), flags)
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
		if op.request.Kind == Up && options.Rollback {
			return nil
		}
		return op.checkConfirmed(p.Deletes)
	}
	undoes := options.Rollback && op.request.Kind == Up
	return op.refuseLoss(ctx, slices.DeleteFunc(op.surplus(p.Steps...), func(i stack.Instance) bool { return undoes && !op.preexisting[i.ID] }), "--yes")
}

// lostWith lists the instances whose enclosed volumes a step of `up` deletes.
func (r *runner) lostWith(step plan.Step) []stack.Instance {
	ids := slices.Clone(step.Surplus)
	for _, slot := range step.Slots {
		if step.RenewVolumes { // without which the target refuses to replace them
			ids = append(ids, slot.Retire...)
		}
	}
	return r.surplus(plan.Step{Surplus: ids})
}

// listEnclosed adds to a plan the volumes that go with some instances, and returns notes for their step's Data.
func (r *runner) listEnclosed(ctx context.Context, p *plan.Plan, instances []stack.Instance) (notes []string) {
	paths := r.enclosed(ctx, instances)
	for _, instance := range instances {
		for _, path := range paths[instance.ID] {
			p.AddDeletion(plan.Deletion{Kind: plan.Volume, Name: instance.Name + ":" + path})
			notes = append(notes, text.Escape("the volume at "+path+" is deleted with "+instance.Name))
		}
	}
	return notes
}
