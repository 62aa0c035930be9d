package core

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"tutti/internal/parallel"
	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/text"
)

func (op *operation) up(ctx context.Context) error {
	request := op.request
	wanted := cloneStack(request.Stack)
	if !op.listed {
		if err := op.stack.overlook(op.stack.refresh(ctx), request); err != nil {
			return err
		}
	}
	if err := op.fetchApp(wanted.App); err != nil {
		return err
	}
	held, err := op.stack.fitServers(ctx, wanted, request)
	if err != nil {
		return err
	}
	op.notice(op.stack.target.Review(wanted)...)
	before, copied := latest(op.stack.allRevisions()).Number, op.storeFiles(wanted)
	defer func() {
		if copied || latest(op.stack.allRevisions()).Number != before {
			op.pruneFiles()
		}
	}()
	// A new service shows in `ps` from now on, and has a record to hold its failure.
	if err := op.stack.write(func(w *writer) {
		for name, service := range wanted.Services {
			if w.record(name).Spec == nil && name != request.Plan.Prepare {
				w.putRecord(name, stack.Record{Spec: request.Stack.Services[service.Name], Pending: true})
			}
		}
	}); err != nil {
		return err
	}
	// A taken port should not wait for a pull, but no address may move before the images are there.
	if err := op.place(ctx, cloneStack(wanted), true); err != nil {
		return err
	}
	if !request.Plan.NoStart {
		op.startStacks(ctx, wanted.Uses(), request.Needs)
	}
	if err := op.resolveImages(ctx, wanted); err != nil {
		return err
	}
	held.apply(wanted)
	if err := op.awaitSupport(ctx, wanted.Name); err != nil {
		return err
	}
	if err := op.place(ctx, wanted, false); err != nil {
		return err
	}
	op.notice(op.stack.strandedData(wanted)...)
	prepared := wanted.Services[request.Plan.Prepare]
	if prepared != nil {
		leave, err := op.expectOneOff(new(*prepared))
		if err != nil {
			return err
		}
		defer leave()
		op.change(func(state *stack.Operation) { state.ImageID = prepared.ImageID })
	}

	wanted, err = op.applyUp(ctx, wanted)
	if err == nil && prepared != nil {
		return op.prepareOneOff(ctx, prepared)
	}
	failed, ok := errors.AsType[*failedError](err)
	if !ok || ctx.Err() != nil || !request.RollbackOnFailure && !failed.wantsRollback {
		return err
	}
	return op.undo(ctx, wanted, failed)
}

// cloneStack copies what an operation fills in, since a request's specs are shared with the records.
func cloneStack(original *stack.Stack) *stack.Stack {
	clone := *original
	clone.Services = make(map[string]*stack.Service, len(original.Services))
	for name, service := range original.Services {
		clone.Services[name] = new(*service)
	}
	return &clone
}

func (op *operation) place(ctx context.Context, wanted *stack.Stack, dryRun bool) error {
	placed := *wanted
	placed.Services = maps.Clone(wanted.Services)
	delete(placed.Services, op.request.Plan.Prepare)
	notices, err := op.stack.place(ctx, &placed, target.PlaceOptions{Move: op.request.AutoPorts, Lenient: op.request.Plan.NoStart, DryRun: dryRun})
	if !dryRun {
		op.notice(notices...)
	}
	if failure, ok := errors.AsType[*stack.Failure](err); ok {
		return op.blame([]*stack.Failure{failure})
	}
	return err
}

// planUp adds what is observed to the input for a stack whose images and ports are settled, and makes its plan.
func (c *controller) planUp(ctx context.Context, input plan.Input, surveyed *stack.Stack) (_ plan.Plan, err error) {
	if input.Survey, err = c.target.Observe(ctx, surveyed); err != nil {
		return plan.Plan{}, err
	}
	input.Instances = c.view.All()
	made := input.Instances
	if c.can.Workloads {
		made = nil
		for name, workload := range c.view.Workloads() {
			made = append(made, stack.Instance{Service: name, Digest: workload.Digest})
		}
	}
	if input.Earlier, err = c.earlierSpecs(input.Records, made); err != nil {
		return plan.Plan{}, err
	}
	p := plan.Up(input)
	for i, step := range p.Steps {
		d := c.departureOf(input.Wanted, step)
		if p.Steps[i].Data = append(p.Steps[i].Data, c.listEphemeral(ctx, &p, d)...); len(c.toRescue(ctx, d)) > 0 {
			p.Steps[i].Data = append(p.Steps[i].Data, "its data is in no claim, and is first copied to the one that it mounts")
		}
	}
	return p, nil
}

// earlierSpecs finds the specs that instances were made from, going back through the revisions only as far as
// it has to.
func (c *controller) earlierSpecs(records map[string]stack.Record, instances []stack.Instance) (map[string]*stack.Service, error) {
	specs, missing := map[string]*stack.Service{}, map[string]string{}
	for _, instance := range instances {
		if record := records[instance.Service]; instance.Digest == record.Digest {
			specs[instance.Digest] = record.Spec
		} else if instance.Digest != "" {
			missing[instance.Digest] = instance.Service
		}
	}
	delete(specs, "")
	for _, revision := range c.allRevisions() {
		if len(missing) == 0 {
			break
		}
		earlier, err := c.manager.store.Specs(c.id, revision.Number)
		if err != nil {
			return nil, err
		}
		for digest, service := range missing {
			if spec := suppliedAs(earlier[service], records[service].Spec); spec != nil && spec.Digest() == digest {
				specs[digest] = spec
				delete(missing, digest)
			}
		}
	}
	return specs, nil
}

// suppliedAs gives a revision's spec, which has no supplied values, those of the present one. Either may be nil.
func suppliedAs(spec, present *stack.Service) *stack.Service {
	if spec == nil || present == nil {
		return spec
	}
	return spec.WithSupplied(present.Supplied)
}

// apply plans, stores the intent, and carries the plan out. revision describes the one to add if the stack
// changes; nil adds none.
func (op *operation) apply(ctx context.Context, wanted *stack.Stack, options plan.Options, revision *stack.Revision) error {
	if err := op.stack.render(wanted); err != nil {
		return err
	}
	input := plan.Input{Wanted: wanted, Records: op.stack.allRecords(), Options: options}
	if !options.OnlyNew { // further replicas are made just as the others were
		w, request := op.stack.newWiring(ctx, wanted), op.request
		if options.Rollback {
			request.Kind = Rollback
		}
		err := op.stack.reserve(ctx, w.concerned(wanted)...)
		if err == nil {
			input.Due, err = w.supply(wanted, request)
		}
		if err == nil {
			op.notice(op.stack.recheckBuckets(ctx, request, wanted, input.Due)...)
			op.sites, err = op.stack.observeBuckets(ctx, request, wanted, input.Due)
			if failure, ok := errors.AsType[*stack.Failure](err); ok {
				err = op.blame([]*stack.Failure{failure})
			}
		}
		if err != nil {
			return err
		}
	}
	p, err := op.stack.planUp(ctx, input, wanted)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(p.Notices, func(n stack.Notice) bool { return n.Fatal }); i >= 0 {
		return stack.Invalidf("%s", p.Notices[i])
	}
	if err := op.checkSurplus(ctx, wanted, p, options); err != nil {
		return err
	}
	op.notice(p.Notices...)
	for _, step := range p.Steps {
		for _, note := range step.Data {
			if strings.HasSuffix(note, plan.LeftBehind) {
				op.notice(stack.Notice{Service: step.Service, Message: note})
			}
		}
	}
	if len(p.Orphans) > 0 && !op.request.IgnoreOrphans && op.request.Kind == Up {
		op.notice(stack.Notice{Message: "no longer in the file, and left as they are: " + text.List(p.Orphans) + "; --remove-orphans removes them"})
	}
	if op.request.Kind == Up {
		if err := op.keepForeign(ctx, wanted, p); err != nil {
			return err
		}
	}
	c := op.newExecutor(wanted, p, options)
	c.markLate(wanted, options, input.Records)
	c.rescues = op.stack.toRescue(ctx, op.stack.departureOf(wanted, p.Steps...))
	if c.revision, err = c.storeIntent(wanted, p, options, revision); err != nil {
		return err
	}
	if err := op.persist(ctx); err != nil {
		return err
	}
	if op.planned.Store(true); c.revision != 0 {
		op.pinImages(ctx)
	}
	if err = op.provision(ctx, wanted, p.Resources); err == nil {
		err = c.run(ctx)
	}
	if err == nil {
		err = op.prune(ctx, wanted, p.Resources)
	}
	if err == nil && op.followsKill && !options.NoStart && !op.stack.can.Workloads {
		err = op.removeLatecomers(ctx)
	}
	if err == nil && !options.NoStart && op.stack.can.Workloads {
		op.noticeUnserved(wanted)
	}
	return c.conclude(ctx, err)
}

func (op *operation) provision(ctx context.Context, wanted *stack.Stack, steps []plan.ResourceStep) error {
	return parallel.Range(len(steps), func(i int) error {
		step := steps[i]
		if step.Action == plan.Remove || step.Kind == plan.Folder {
			return nil
		}
		t := op.addTask(stack.Task{Name: step.Kind + " " + step.Name})
		t.progress("creating")
		if err := t.settle(op.stack.target.Provision(ctx, wanted, step, t.reporter()), "created"); err != nil {
			return fmt.Errorf("the %s %s: %w", step.Kind, step.Name, err)
		}
		return nil
	})
}
