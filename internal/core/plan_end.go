package core

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/text"
)

// The plans of `stop`, `rm` and `down`. Each puts into words what its operation selects with the same functions.

// forecast is such a plan in the making.
type forecast struct {
	stack *controller
	ending
	// groups holds the instances that are acted on, by service, and parted the providers that are called.
	groups map[string][]stack.Instance
	parted []provision
	doomed bucketDeletions
	// before and after are the records as they are, and as they will be.
	before, after map[string]stack.Record
	plan          plan.Plan
	held          heldData
}

// planEnding plans a request that ends something, with the stacks that follow it.
func (c *controller) planEnding(ctx context.Context, request Request, choose func(Request) ending, doomed bucketDeletions) (_ plan.Plan, err error) {
	var unreachable error
	if !c.can.Workloads { // which is admitted only if it answers
		if unreachable, err = c.refreshPartly(ctx, request); err != nil {
			return plan.Plan{}, err
		}
	}
	used := c.observeUsed(ctx, append(c.uses(), c.usesFor(request)...))
	f, err := c.forecast(ctx, choose(request), doomed, unreachable == nil)
	if unreachable != nil {
		f.plan.Notices = slices.Insert(f.plan.Notices, 0, stack.Notice{Message: "this would end only the " + c.can.Reachable + ", and then fail: " + unreachable.Error()})
	}
	then := projection{of: c, down: request.Kind == Down && f.endsStack() && unreachable == nil, records: f.after}
	f.plan.AddResources(c.manager.planDepartures(used, then)...)
	return f.plan, err
}

// forecast plans an ending from the present listing. An operation takes from it the data that it deletes.
func (c *controller) forecast(ctx context.Context, e ending, doomed bucketDeletions, reachable bool) (f *forecast, err error) {
	f = &forecast{
		stack: c, ending: e, groups: e.groups(), parted: c.parted(e), doomed: doomed,
		before: c.specs(c.view.All()), after: c.allRecords(), plan: plan.New(),
	}
	switch e.request.Kind {
	case Stop:
		f.planStop(ctx)
	case Remove:
		err = f.planRemove(ctx)
	case Down:
		err = f.planDown(ctx, reachable)
	}
	for _, name := range slices.Sorted(maps.Keys(f.before)) {
		if !f.covers(name) {
			f.plan.Add(plan.Step{Service: name, Action: plan.Keep, Reason: "it is not selected"})
		}
	}
	f.plan.Notices = append(f.plan.Notices, e.noteSpared()...)
	return f, err
}

func (f *forecast) notice(message string) {
	f.plan.Notices = append(f.plan.Notices, stack.Notice{Message: message})
}

// each adds a step for every selected service, dependents first. The step comes with its instances.
func (f *forecast) each(complete func(step *plan.Step)) {
	names := slices.AppendSeq(slices.Collect(maps.Keys(f.before)), maps.Keys(f.groups))
	slices.Sort(names)
	names = slices.DeleteFunc(slices.Compact(names), func(name string) bool { return !f.covers(name) })
	if order, cycle := stack.Order(names, dependents(f.before, always)); cycle == nil {
		names = order
	}
	for _, name := range names {
		step := plan.Step{Service: name, Instances: refsOf(f.groups[name])}
		complete(&step)
		f.plan.Add(step)
	}
}

func refsOf(instances []stack.Instance) (refs []stack.InstanceRef) {
	for _, instance := range instances {
		refs = append(refs, stack.InstanceRef{Name: instance.Name, ID: instance.ID})
	}
	return refs
}

// foresee changes a record as the operation will.
func (f *forecast) foresee(name string, change func(*stack.Record)) {
	if record, exists := f.after[name]; exists {
		change(&record)
		f.after[name] = record
	}
}

func (f *forecast) parts(service string) bool {
	return slices.ContainsFunc(f.parted, func(p provision) bool { return p.Spec.Name == service })
}

func (f *forecast) planStop(ctx context.Context) {
	whole := f.request.Index == 0
	f.each(func(step *plan.Step) {
		step.Action, step.Reason = plan.Stop, "it is stopped on request"
		step.Instances = refsOf(slices.DeleteFunc(slices.Clone(f.groups[step.Service]), func(i stack.Instance) bool { return !i.Live() }))
		settled := []stack.State{stack.Stopped, stack.Completed, stack.Intercepted, stack.Unknown}
		switch {
		case f.parts(step.Service):
			step.Reason = "its provider is told to stop it"
		case len(step.Instances) == 0 && (!whole || slices.Contains(settled, f.stack.verdict(step.Service).State)):
			step.Action, step.Reason = plan.Keep, "it is not running"
		}
		if f.stack.can.Workloads {
			step.Data = f.stack.listEphemeral(ctx, &f.plan, departure{instances: f.groups[step.Service]})
		}
		if whole {
			f.foresee(step.Service, rest)
		}
	})
	if users := f.stack.users(set(f.services)); whole && len(users) > 0 && !f.plan.Empty() {
		f.notice(f.stack.usedBy(users) + ", and goes out of reach")
	}
}

func (f *forecast) planRemove(ctx context.Context) error {
	all := stack.Replicas(f.stack.view.All())
	f.each(func(step *plan.Step) {
		name := step.Service
		switch step.Action, step.Reason = plan.Remove, "it is removed on request"; {
		case len(step.Instances) == 0:
			step.Action, step.Reason = plan.Keep, "it has no instance to remove"
		case f.stack.replaces(f.ending, name):
			step.Reason, step.Data = "its pods are removed, and the cluster replaces them", f.stack.listEphemeral(ctx, &f.plan, departure{instances: f.groups[name]})
		default:
			step.Data = f.fateOfVolumes(ctx, name)
			f.foresee(name, func(record *stack.Record) {
				was := record.Spec.Replicas()
				if shrink(record, all[name], stack.Replicas(f.instances)[name]); record.Spec.Replicas() != was {
					step.Changes = []stack.Change{{Field: "replicas", From: strconv.Itoa(was), To: strconv.Itoa(record.Spec.Replicas())}}
				}
			})
		}
	})
	_, err := f.askTarget(ctx, nil)
	return err
}

func (f *forecast) fateOfVolumes(ctx context.Context, service string) (notes []string) {
	rule := f.scope.rule()
	for _, instance := range f.groups[service] {
		for _, mount := range instance.Mounts {
			data, fate := target.AnonymousVolume(mount.Source, service), plan.LeftBehind
			if mount.Anonymous && rule.Takes(data) {
				fate = "is deleted"
				f.plan.AddDeletion(data.Deletion)
			} else if f.before[service].Spec.KeepsVolume(mount) {
				fate = "is kept for its next instance"
			}
			notes = append(notes, plan.AnonymousVolumes(stack.Instance{Mounts: []stack.Mount{mount}}, fate)...)
		}
	}
	return append(notes, f.stack.listEphemeral(ctx, &f.plan, departure{instances: f.groups[service], redefines: f.request.Kind == Down})...)
}

// askTarget adds what goes or stays besides the instances.
func (f *forecast) askTarget(ctx context.Context, teardown *target.TeardownOptions) (target.Leftovers, error) {
	var removals []target.Removal
	for _, name := range slices.Sorted(maps.Keys(f.groups)) {
		removal := f.removal(name, f.before, f.groups[name])
		removal.Drop = f.scope.rule()
		removals = append(removals, removal)
	}
	steps, left, err := f.stack.planTeardown(ctx, removals, teardown)
	f.plan.AddResources(steps...)
	f.plan.Notices = append(f.plan.Notices, left.Notices...)
	for _, step := range steps {
		if step.Held {
			f.held = heldData{append(f.held.names, step.Name), left.Notices}
		}
	}
	return left, err
}

func (f *forecast) planDown(ctx context.Context, reachable bool) error {
	request, all := f.request, len(f.services) == 0
	f.each(func(step *plan.Step) {
		name := step.Service
		step.Action, step.Reason, step.Data = plan.Remove, "it is removed on request", f.fateOfVolumes(ctx, name)
		if f.endsStack() {
			step.Reason = "the stack goes down"
		} else if !all && !slices.Contains(request.Services, name) {
			needed := slices.DeleteFunc(f.before[name].Spec.Dependencies(), func(name string) bool { return !f.covers(name) })
			step.Reason = "it goes with " + text.List(needed) + ", which it depends on"
		}
		if !reachable && len(step.Instances) == 0 && !f.parts(name) {
			step.Action, step.Reason = plan.Keep, "its engine cannot be asked"
		}
		if f.foresee(name, rest); reachable {
			delete(f.after, name)
		}
	})
	keepsResources := f.planResourceData()
	if !reachable {
		return nil
	}
	if !all {
		if request.Volumes || request.Images != "" {
			f.notice(onlyWithTheStack)
		}
		_, err := f.askTarget(ctx, nil)
		return err
	}
	if needy := f.stack.needyProviders(f.ending); len(needy) > 0 {
		f.notice("what " + text.List(needy) + " may need is started first, for the call of the provider, and then goes too")
	}
	left, err := f.askTarget(ctx, new(f.stack.teardown(f.ending, f.before, f.scope.rule())))
	if f.endsStack() {
		f.planMemory(request.Volumes && !holdsData(left) && !keepsResources)
	}
	return err
}

// planResourceData covers the resources whose data is in no volume of the stack's, and reports whether any stays.
func (f *forecast) planResourceData() (keeps bool) {
	for _, p := range f.stack.allProvisions() {
		if !p.hasDataElsewhere() || !f.covers(p.Spec.Name) {
			continue
		}
		step := plan.ResourceStep{Kind: plan.Provided, Name: p.Spec.Name, Action: plan.Remove, Reason: "its provider " + p.Spec.Provider.Type + " is told to remove it, with its data"}
		step.Deletes = &plan.Deletion{Kind: plan.Provided, Name: f.stack.manager.provisionKey(p.Spec)}
		if !slices.ContainsFunc(f.parted, func(parted provision) bool { return parted.Spec == p.Spec }) {
			keeps, step.Action, step.Reason = true, plan.Keep, plan.KeepsData
		} else if p.Spec.Provider.Shared {
			step.Reason = "its data on the shared server " + p.Server + " is deleted"
		} else if bucket, found := f.doomed[f.stack.manager.provisionKey(p.Spec)]; found {
			step.Action, step.Reason = bucket.fate()
			keeps = keeps || bucket.err != nil
		}
		f.plan.AddResources(step)
	}
	return keeps
}

// planMemory covers what is remembered of a stack for as long as it has data.
func (f *forecast) planMemory(forgets bool) {
	header := f.stack.header()
	switch app := header.App; {
	case app != nil && forgets && f.scope.ownsApp():
		f.plan.AddResources(plan.Deleting(plan.App, app.Name, "the instance's files, answers, secrets and revisions are deleted"))
	case app != nil:
		f.plan.AddResources(plan.ResourceStep{Kind: plan.App, Name: app.Name, Action: plan.Keep, Reason: "the instance's files, answers and secrets stay for the next install"})
	case forgets && f.stack.can.Workloads && len(f.stack.allRevisions()) > 0:
		f.plan.AddResources(plan.Deleting(plan.History, header.Name, "the cluster forgets the revisions with the last of the data"))
	}
}
