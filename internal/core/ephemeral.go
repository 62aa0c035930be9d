package core

import (
	"context"
	"slices"

	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/text"
)

// On some targets a volume with no name is part of its instance, as an image's VOLUME with no claim is part of its pod.
// So what would keep that data elsewhere deletes it there.

// departure is the end of some instances.
type departure struct {
	instances []stack.Instance
	// redefines is set where the services do not come back as they are. successors holds what they become, if anything.
	redefines  bool
	successors map[string]*stack.Service
}

// ephemeralData lists the data that would go with a departure.
func (c *controller) ephemeralData(ctx context.Context, d departure) (lost []ephemeralVolume) {
	enclosing, ok := c.target.(target.EphemeralStorage)
	if !ok {
		return nil
	}
	paths := enclosing.EphemeralVolumes(ctx, slices.DeleteFunc(slices.Clone(d.instances), c.isResourcesPod))
	for _, instance := range d.instances {
		own := paths[instance.ID]
		if path := c.serversEphemeralPath(ctx, instance, d); path != "" && !slices.Contains(own, path) {
			own = append(slices.Clip(own), path)
		}
		for _, path := range own {
			lost = append(lost, ephemeralVolume{instance, path})
		}
	}
	return lost
}

// isResourcesPod is true of a pod whose mounts tutti or a chart has chosen.
func (c *controller) isResourcesPod(instance stack.Instance) bool {
	return c.can.Workloads && stack.Value(c.record(instance.Service).Spec).Provider != nil
}

type ephemeralVolume struct {
	instance stack.Instance
	path     string
}

func (e ephemeralVolume) String() string { return e.instance.Name + ":" + e.path }

// refuseLoss names the data that would go with a departure, if there is any.
func (c *controller) refuseLoss(ctx context.Context, d departure, flags string) error {
	var lost []string
	hint := ""
	for _, e := range c.ephemeralData(ctx, d) {
		lost = append(lost, text.Escape(e.String()))
		if c.isResourcesPod(e.instance) {
			hint = "run `tutti up` first, which moves a resource's data to its claim, or "
		}
	}
	if slices.Sort(lost); len(lost) == 0 {
		return nil
	}
	return stack.Invalidf("this would delete the data in %s, since %s; %ssave it with `tutti cp` if you need it, then pass %s", text.List(lost), c.can.Ephemeral, hint, flags)
}

// checkEphemeral stops a `down` or an `rm` that would delete data unasked.
func (c *controller) checkEphemeral(ctx context.Context, request Request) error {
	if _, encloses := c.target.(target.EphemeralStorage); request.Yes || !request.removes() || !encloses {
		return nil
	}
	choose, flags := c.toRemove, "-v or --yes"
	if request.Kind == Down {
		choose, flags = c.toTakeDown, "--yes, or -v to delete the named volumes too"
	}
	if request.Volumes { // which does not cover a service that has left the file
		flags = "--yes"
	}
	e := choose(request)
	asked := func(i stack.Instance) bool { return e.scope.drops(i.Service) && !c.isResourcesPod(i) } // `rm -v` spares a resource's data
	return c.refuseLoss(ctx, departure{instances: slices.DeleteFunc(e.instances, asked), redefines: request.Kind == Down}, flags)
}

// lostWith lists the instances whose enclosed volumes some steps delete.
func (c *controller) lostWith(steps ...plan.Step) (instances []stack.Instance) {
	for _, step := range steps {
		ids := slices.Concat(step.Surplus, step.Order.Delete)
		for _, slot := range step.Slots {
			if step.RenewVolumes { // without which the target refuses to replace them
				ids = append(ids, slot.Retire...)
			}
		}
		whole := step.Order.EndsPods || c.can.Workloads && step.Action == plan.Remove
		for _, instance := range c.view.Replicas(step.Service) {
			if whole || slices.Contains(ids, instance.ID) {
				instances = append(instances, instance)
			}
		}
	}
	return instances
}

// departureOf returns what some steps towards a wanted stack end.
func (c *controller) departureOf(wanted *stack.Stack, steps ...plan.Step) departure {
	return departure{instances: c.lostWith(steps...), redefines: true, successors: wanted.Services}
}

// checkSurplus is checkEnclosed for a plan that replaces instances, or has fewer. An `up` may take back what it has just made.
func (op *operation) checkSurplus(ctx context.Context, wanted *stack.Stack, p plan.Plan, options plan.Options) error {
	undoes := options.Rollback && op.request.Kind == Up
	if op.request.Yes || options.RenewVolumes {
		if undoes {
			return nil
		}
		return op.checkConfirmed(p.Deletes)
	}
	// A cluster ends its newest pods first.
	d := op.stack.departureOf(wanted, slices.DeleteFunc(slices.Clone(p.Steps), func(step plan.Step) bool { return undoes && op.stack.can.Workloads && step.Action == plan.Scale })...)
	d.instances = slices.DeleteFunc(d.instances, func(i stack.Instance) bool { return undoes && !op.preexisting[i.ID] })
	return op.stack.refuseLoss(ctx, d, "--yes")
}

// checkEnding is checkEnclosed for `stop`, `kill` and `restart`, which keep a machine but not a pod.
func (op *operation) checkEnding(ctx context.Context, instances []stack.Instance) error {
	switch d := (departure{instances: instances}); {
	case !op.stack.can.Workloads || op.request.Yes && op.request.Confirmed == nil:
		return nil
	case op.request.Yes:
		p := plan.New()
		op.stack.listEphemeral(ctx, &p, d)
		return op.checkConfirmed(p.Deletes)
	default:
		return op.stack.refuseLoss(ctx, d, "--yes")
	}
}

// listEphemeral adds to a plan the volumes that go with a departure, and returns notes for their step's Data.
func (c *controller) listEphemeral(ctx context.Context, p *plan.Plan, d departure) (notes []string) {
	for _, e := range c.ephemeralData(ctx, d) {
		p.AddDeletion(plan.Deletion{Kind: plan.Volume, Name: e.String()})
		notes = append(notes, text.Escape("the volume at "+e.path+" is deleted with "+e.instance.Name))
	}
	return notes
}
