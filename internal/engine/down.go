package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/store"
	"tutti/internal/target"
)

func (op *operation) down(ctx context.Context) error {
	unreachable, err := op.refreshPartly(ctx, op.request)
	if err != nil {
		return err
	}
	if err := op.checkEnclosed(ctx, op.request); err != nil { // it may have been admitted with no listing
		return err
	}
	if unreachable == nil {
		if err := op.reviveForProviders(ctx); err != nil {
			return err
		}
	}
	request, e := op.request, op.toTakeDown(op.request)
	records, names := op.specs(op.view.All()), e.services
	// A full disk must not stand in the way of what would free it.
	_ = op.markIdle(names)
	before := op.allRecords()
	if request.Volumes && len(names) == 0 && unreachable == nil {
		_ = op.forgetOnceJobs()
	}
	for name, record := range records {
		if record.Intercept != nil && e.covers(name) {
			_ = op.write(func(w *writer) { w.changeRecord(name, func(r *stack.Record) { r.Intercept = nil }) }) // the record goes at the end
			if err := cmp.Or(op.target.Undivert(ctx, name), op.target.Stop(ctx, target.Removal{Service: record.Spec})); err != nil {
				return err
			}
		}
	}
	partings := op.partings(ctx, names)
	if err := op.recall(ctx, e.whole, plan.Remove, len(names) == 0); err != nil {
		return err
	}
	e.whole = op.wholeServices(names) // a courier has removed some
	if err := cmp.Or(op.removeInstances(ctx, e, partings), unreachable); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(records)) {
		if records[name].Spec.IsProvided() && partings[name] == nil && e.covers(name) {
			op.addTask(stack.Task{Name: name, Service: name}).end(stack.OutcomeSucceeded, "released")
		}
	}
	// A container that a killed operation asked for can appear after the listing.
	if err := op.refresh(ctx); err != nil {
		return err
	}
	if err := op.removeInstances(ctx, ending{instances: selected(op.view.All(), names, 0)}, nil); err != nil {
		return err
	}

	var left target.Leftovers
	keptResources := false
	if len(names) == 0 {
		if request.Volumes || request.Images != "" {
			if err := op.target.PinImages(ctx, nil); err != nil {
				return err
			}
		}
		teardown := op.teardown(request, records, e.instances)
		if !op.dropsData() { // a provider has failed, and may need it
			teardown.DropVolume = nil
		}
		teardown.Progress = func(what string) { op.addTask(stack.Task{Name: what}).end(stack.OutcomeSucceeded, "removed") }
		if left, err = op.target.Teardown(ctx, teardown); err != nil {
			return err
		}
		if keptResources, err = op.settleProvisions(left.Held); err != nil {
			return err
		}
		op.notice(left.Notices...)
		op.change(func(state *stack.Operation) {
			state.KeptVolumes, state.KeptResources = append(left.Volumes, state.KeptVolumes...), append(state.KeptResources, left.Resources...)
		})
	} else if request.Volumes || request.Images != "" {
		op.notice(stack.Notice{Message: onlyWithTheStack})
	}
	err = op.write(func(w *writer) {
		for name, record := range op.allRecords() {
			// A `once` job has had its effect on the data, so it is remembered for as long as that is.
			switch {
			case !e.covers(name), !op.dropsData() && record.DoneForGood():
			case !op.dropsData() && before[name].Spec != nil && before[name].DoneForGood():
				w.putRecord(name, before[name])
			default:
				w.putRecord(name, stack.Record{})
			}
		}
		if len(names) == 0 && op.isStored() {
			w.changeHeader(func(header *store.Stack) {
				header.Down, header.HasData, header.DownAt = true, holdsData(left) || keptResources, latest(w.revisions).Number
			})
		}
	})
	if err := cmp.Or(err, op.bridge(ctx, false, op.warn), op.partingError()); err != nil || len(names) > 0 {
		return err
	}
	return op.dropApp()
}

// forgetOnceJobs comes before any data goes, or an `up` after a kill would take the empty place for one that they have
// filled. Until a job's instance goes, which is before what it depends on, that still shows its success.
func (op *operation) forgetOnceJobs() error {
	return op.write(func(w *writer) {
		for name, record := range op.allRecords() {
			if record.Spec.Tutti.Job == stack.JobOnce {
				w.changeRecord(name, func(r *stack.Record) { r.Completed, r.Digest = "", "" })
			}
		}
	})
}

const onlyWithTheStack = "named volumes, resources' data and images go only with the whole stack"

func holdsData(left target.Leftovers) bool {
	return len(left.Volumes)+len(left.Held)+len(left.Resources) > 0
}

// teardown says what goes with the whole stack.
func (r *runner) teardown(request Request, records map[string]stack.Record, removed []stack.Instance) target.TeardownOptions {
	var options target.TeardownOptions
	external, images := map[string]bool{}, map[string]bool{}
	// After an earlier `down` there are no records, but the last revision still knows what was external.
	specs, _ := r.engine.store.Specs(r.id, latest(r.allRevisions()).Number)
	services := slices.Collect(maps.Values(specs))
	for _, record := range records {
		services = append(services, record.Spec)
	}
	options.Last = services
	for _, service := range services {
		for _, volume := range service.Volumes {
			external[volume.Name] = external[volume.Name] || bool(volume.External)
		}
		for _, network := range service.Networks {
			if network.External {
				options.KeepNetworks = append(options.KeepNetworks, network.Name)
			}
		}
		if service.Image != "" && (request.Images == "all" || request.Images == "local" && service.Compose.Image == "" && service.Provider == nil) {
			images[service.Image] = true
		}
	}
	for _, instance := range removed {
		if instance.Image != "" && request.Images == "all" && records[instance.Service].Spec != nil && records[instance.Service].Spec.Image == "" {
			images[instance.Image] = true
		}
	}
	options.Images = slices.Sorted(maps.Keys(images))
	if request.Volumes {
		options.DropVolume = func(name string) bool {
			if request.FileVolumes != nil {
				return slices.Contains(*request.FileVolumes, name) || r.isResourceVolume(name)
			}
			return !external[name]
		}
	}
	return options
}
