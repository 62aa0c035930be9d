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
	if !ok || len(d.instances) == 0 {
		return nil
	}
	paths := enclosing.EphemeralVolumes(ctx, slices.DeleteFunc(slices.Clone(d.instances), c.isResourcesPod))
	for _, instance := range d.instances {
		own := paths[instance.ID]
		if path := c.serversEphemeralPath(ctx, instance, d); path != "" && !slices.Contains(own, path) {
			own = append(slices.Clip(own), path)
		}
		for _, path := range own {
			lost = append(lost, ephemeralVolume{instance: instance, path: path})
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
	// action is that of the step that ends the instance.
	action plan.Action
}

func (e ephemeralVolume) String() string { return e.instance.Name + ":" + e.path }

// refuseLoss names the data that would go, if there is any.
func (c *controller) refuseLoss(losses []ephemeralVolume, flags string) error {
	var lost []string
	hint := ""
	for _, e := range losses {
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

// checkEphemeral stops a `down` or an `rm` that would delete data unasked, before it has a plan.
func (c *controller) checkEphemeral(ctx context.Context, request Request) error {
	if _, has := c.target.(target.EphemeralStorage); request.Yes || !request.removes() || !has {
		return nil
	}
	e := c.endingOf(request)
	return c.refuseRemoval(e, c.ephemeralData(ctx, departure{instances: e.Instances, redefines: request.Kind == Down}))
}

func (c *controller) refuseRemoval(e ending, losses []ephemeralVolume) error {
	flags := "-v or --yes"
	if e.request.Volumes { // which does not cover a service that has left the file
		flags = "--yes"
	} else if e.request.Kind == Down {
		flags = "--yes, or -v to delete the named volumes too"
	}
	return c.refuseLoss(slices.DeleteFunc(slices.Clone(losses), func(v ephemeralVolume) bool {
		return e.scope.drops(v.instance.Service) && !c.isResourcesPod(v.instance) // `rm -v` spares a resource's data
	}), flags)
}

// checkLosses stops a plan that would delete data unasked. An `up` may take back what it has just made.
func (op *operation) checkLosses(p *planned) error {
	switch {
	case op.request.Yes, p.RenewVolumes:
		return nil
	case p.ending.scope != nil:
		return op.stack.refuseRemoval(p.ending, p.losses)
	}
	return op.stack.refuseLoss(slices.DeleteFunc(slices.Clone(p.losses), func(v ephemeralVolume) bool {
		// A cluster ends its newest pods first.
		return op.undoes(p) && (!op.preexisting[v.instance.ID] || op.stack.can.Workloads && v.action == plan.Scale)
	}), "--yes")
}

// listLosses adds to a plan the volumes that go with the instances that it ends. Only those instances can tell.
func (c *controller) listLosses(ctx context.Context, p *planned) {
	for i := range p.Steps {
		step := &p.Steps[i]
		d := c.departureOf(p, *step)
		for _, v := range c.ephemeralData(ctx, d) {
			v.action = step.Action
			p.losses, step.Data = append(p.losses, v), append(step.Data, text.Escape("the volume at "+v.path+" is deleted with "+v.instance.Name))
			p.AddDeletion(plan.Deletion{Kind: plan.Volume, Name: v.String()})
		}
		if p.Goal == plan.GoalUp && len(c.toRescue(ctx, d)) > 0 {
			step.Data = append(step.Data, "its data is in no claim, and is first copied to the one that it mounts")
		}
	}
}

// departureOf returns what some steps of a plan end.
func (c *controller) departureOf(p *planned, steps ...plan.Step) departure {
	d := departure{redefines: p.Goal == plan.GoalUp || p.Goal == plan.GoalDown}
	if p.Goal == plan.GoalUp {
		d.successors = p.Wanted.Services
	}
	for _, step := range steps {
		switch {
		case step.End != nil:
			// A machine outlasts a stop, but a pod does not.
			if step.Action == plan.Remove || c.can.Workloads && !p.ending.request.onlySignals() {
				d.instances = append(d.instances, step.End.Instances...)
			}
		case p.Goal.Ends():
		case p.Goal == plan.GoalStart && len(step.Follows) == 0 && !slices.Contains(p.Resupplied, step.Service): // it ends no pod that runs
		default:
			d.instances = append(d.instances, c.lostWith(step)...)
		}
	}
	return d
}

// lostWith lists the instances that a step ends along with their ephemeral volumes.
func (c *controller) lostWith(step plan.Step) []stack.Instance {
	ids := slices.Concat(step.Surplus, step.Order.Delete)
	for _, slot := range step.Slots {
		if step.RenewVolumes { // without which the target refuses to replace them
			ids = append(ids, slot.Retire...)
		}
	}
	whole := step.Order.EndsPods || c.can.Workloads && step.Action == plan.Remove
	return slices.DeleteFunc(c.view.Replicas(step.Service), func(i stack.Instance) bool { return !whole && !slices.Contains(ids, i.ID) })
}
