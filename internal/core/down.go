package core

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"tutti/internal/core/store"
	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
)

func (op *operation) down(ctx context.Context) error {
	unreachable, err := op.stack.refreshPartly(ctx, op.request)
	if err != nil {
		return err
	}
	if err := op.stack.checkEphemeral(ctx, op.request); err != nil { // it may have been admitted with no listing
		return err
	}
	request, e := op.request, op.stack.toTakeDown(op.request)
	if err := cmp.Or(op.planDeletions(ctx, e, unreachable == nil), op.checkConfirmed(op.deletions)); err != nil {
		return err
	}
	if needy := op.stack.needyProviders(e); len(needy) > 0 && unreachable == nil {
		if err := op.reviveForProviders(ctx, needy); err != nil {
			return err
		}
		held := op.held.names
		e = op.stack.toTakeDown(request) // what it has started goes too, with the volumes that it has made
		if err := op.planDeletions(ctx, e, true); err != nil {
			return err
		}
		// What was shown as kept stays, even if its outside user has gone meanwhile.
		op.deletions = slices.DeleteFunc(op.deletions, func(d plan.Deletion) bool { return slices.Contains(held, d.Name) })
	}
	op.notice(e.noteSpared()...)
	keeping := slices.DeleteFunc(slices.Clone(e.instances), func(i stack.Instance) bool { return e.scope.drops(i.Service) })
	if err := op.rescueData(ctx, op.stack.toRescue(ctx, departure{instances: keeping, redefines: true})); err != nil {
		return err
	}
	records, names := op.stack.specs(op.stack.view.All()), e.services
	// A full disk must not stand in the way of what would free it.
	if e.endsStack() {
		_ = op.markIdle(nil)
	} else if covered := slices.DeleteFunc(slices.Collect(maps.Keys(records)), func(name string) bool { return !e.covers(name) }); len(covered) > 0 {
		_ = op.markIdle(covered)
	}
	before, undone := op.stack.allRecords(), op.stack.undoneJobs(e)
	if request.Volumes && len(names) == 0 && unreachable == nil {
		_ = op.forgetOnceJobs(undone)
	}
	for name, record := range records {
		if record.Intercept != nil && e.covers(name) {
			_ = op.stack.write(func(w *writer) { w.changeRecord(name, func(r *stack.Record) { r.Intercept = nil }) }) // the record goes at the end
			if err := cmp.Or(op.stack.target.(target.Diverter).Undivert(ctx, name), op.stack.target.End(ctx, target.Removal{Action: plan.Stop, Service: record.Spec})); err != nil {
				return err
			}
		}
	}
	partings := op.partings(ctx, e)
	if err := op.commitEnd(ctx, e.whole, plan.Remove, e.endsStack()); err != nil {
		return err
	}
	e.whole = op.stack.toTakeDown(request).whole // a courier has removed some
	if err := cmp.Or(op.removeInstances(ctx, e, partings), unreachable); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(records)) {
		if records[name].Spec.IsProvided() && partings[name] == nil && e.covers(name) {
			op.addTask(stack.Task{Name: name, Service: name}).end(stack.OutcomeSucceeded, "released")
		}
	}
	if err := op.removeLate(ctx, e); err != nil {
		return err
	}

	hasData := false
	if len(names) == 0 {
		if hasData, err = op.tearDown(ctx, e, records); err != nil {
			return err
		}
	} else if request.Volumes || request.Images != "" {
		op.notice(stack.Notice{Message: onlyWithTheStack})
	}
	err = op.stack.write(func(w *writer) {
		for name, record := range op.stack.allRecords() {
			// A `once` job has had its effect on the data, so it is remembered for as long as that is.
			switch remembered := !op.dropsData() || !slices.Contains(undone, name); {
			case !e.covers(name), remembered && record.DoneForGood():
			case remembered && before[name].Spec != nil && before[name].DoneForGood():
				w.putRecord(name, before[name])
			default:
				w.putRecord(name, stack.Record{})
			}
		}
		switch {
		case !op.stack.isStored():
		case e.endsStack():
			w.changeHeader(func(header *store.Stack) {
				if header.Down, header.HasData, header.DownAt = true, hasData, latest(w.revisions).Number; !hasData {
					header.Provenance = nil
				}
			})
		case len(e.spared) > 0:
			w.changeHeader(func(header *store.Stack) { revertToRemaining(header, e.spared) })
		}
	})
	if err := cmp.Or(err, op.stack.bridge(ctx, false, op.warn), op.partingError()); err != nil || !e.endsStack() {
		return err
	}
	return op.dropApp()
}

// removeLate takes the containers that a killed operation asked for, which can appear after the listing.
func (op *operation) removeLate(ctx context.Context, e ending) error {
	if err := op.stack.refresh(ctx); err != nil {
		return err
	}
	if e.instances, e.whole = e.among(op.stack.view.All()), nil; len(e.instances) > 0 && op.request.Confirmed == nil {
		if err := op.planDeletions(ctx, e, true); err != nil {
			return err
		}
	}
	return op.removeInstances(ctx, e, nil)
}

// tearDown removes what the services have besides their instances, and reports whether any data is left.
func (op *operation) tearDown(ctx context.Context, e ending, records map[string]stack.Record) (hasData bool, _ error) {
	if e.endsStack() && (op.request.Volumes || op.request.Images != "") {
		if err := op.stack.pinImages(ctx, nil); err != nil {
			return false, err
		}
	}
	if e.endsStack() && op.request.Volumes {
		if err := op.stack.fileStore().Prune(nil); err != nil {
			return false, err
		}
	}
	teardown := op.stack.teardown(e, records, op.listedData())
	teardown.Progress = func(what string) { op.addTask(stack.Task{Name: what}).end(stack.OutcomeSucceeded, "removed") }
	left, err := op.stack.tearDown(ctx, teardown)
	if err != nil {
		return false, err
	}
	left.Volumes = slices.DeleteFunc(left.Volumes, func(name string) bool { return slices.Contains(op.held.names, name) })
	left.Held, left.Notices = append(left.Held, op.held.names...), append(left.Notices, op.held.notices...)
	keptResources, err := op.settleProvisions(e, left)
	op.notice(left.Notices...)
	op.change(func(state *stack.Operation) {
		state.KeptVolumes, state.KeptResources = append(left.Volumes, state.KeptVolumes...), append(state.KeptResources, left.Resources...)
	})
	return holdsData(left) || keptResources, err
}

// undoneJobs names the `once` jobs whose data goes: their own, or that of a service that they depend on.
func (c *controller) undoneJobs(e ending) (jobs []string) {
	for name, record := range c.allRecords() {
		if record.Spec.Tutti.Job == stack.JobOnce && e.covers(name) && slices.ContainsFunc(append(record.Spec.Dependencies(), name), e.scope.drops) {
			jobs = append(jobs, name)
		}
	}
	return jobs
}

// forgetOnceJobs comes before any data goes, or an `up` after a kill would take the empty place for one that they have
// filled. Until a job's instance goes, which is before what it depends on, that still shows its success.
func (op *operation) forgetOnceJobs(jobs []string) error {
	return op.stack.write(func(w *writer) {
		for _, name := range jobs {
			w.changeRecord(name, func(r *stack.Record) { r.Completed, r.Digest = "", "" })
		}
	})
}

const onlyWithTheStack = "named volumes, resources' data and images go only with the whole stack"

func holdsData(left target.Leftovers) bool {
	return len(left.Volumes)+len(left.Held)+len(left.Resources) > 0
}

// teardown says what goes with all the services of a file.
func (c *controller) teardown(e ending, records map[string]stack.Record, drop target.Drop) target.TeardownOptions {
	request, images := e.request, map[string]bool{}
	options := target.TeardownOptions{Drop: drop, Spared: e.spared, Resources: e.scope.servers(), Last: slices.Collect(maps.Values(e.scope.last))}
	for _, record := range records {
		options.Last = append(options.Last, record.Spec)
	}
	for _, service := range options.Last {
		for _, network := range service.Networks {
			if bool(network.External) || !e.covers(service.Name) {
				options.KeepNetworks = append(options.KeepNetworks, network.Name)
			}
		}
		if e.covers(service.Name) && service.Image != "" && (request.Images == "all" || request.Images == "local" && service.Compose.Image == "" && service.Provider == nil) {
			images[service.Image] = true
		}
	}
	for _, instance := range e.instances {
		if instance.Image != "" && request.Images == "all" && records[instance.Service].Spec != nil && records[instance.Service].Spec.Image == "" {
			images[instance.Image] = true
		}
	}
	for _, instance := range c.view.All() {
		if !e.covers(instance.Service) {
			options.KeepNetworks = slices.AppendSeq(options.KeepNetworks, maps.Keys(instance.Networks))
		}
	}
	options.Images = slices.Sorted(maps.Keys(images))
	return options
}
