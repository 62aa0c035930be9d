package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/text"
)

func (op *operation) up(ctx context.Context) error {
	request := op.request
	wanted := cloneStack(request.Stack)
	if err := op.refresh(ctx); err != nil {
		return err
	}
	op.notice(op.target.Review(wanted)...)
	// A new service shows in `ps` from now on, and has a record to hold its failure.
	if err := op.write(func(w *writer) {
		for name, service := range wanted.Services {
			if w.record(name).Spec == nil && name != request.Plan.Prepare {
				w.putRecord(name, stack.Record{Spec: request.Stack.Services[service.Name], Pending: true})
			}
		}
	}); err != nil {
		return err
	}
	if err := op.place(ctx, wanted); err != nil {
		return err
	}
	if err := op.resolveImages(ctx, wanted); err != nil {
		return err
	}
	if prepared := wanted.Services[request.Plan.Prepare]; prepared != nil {
		op.change(func(state *stack.Operation) { state.ImageID = prepared.ImageID })
	}

	err := op.apply(ctx, wanted, request.Plan, &stack.Revision{})
	failed, ok := errors.AsType[*failedError](err)
	if !ok || ctx.Err() != nil || !request.RollbackOnFailure && !failed.wantsRollback {
		return err
	}
	good := lastGood(op.allRevisions(), failed.revision)
	if good == 0 {
		op.notice(stack.Notice{Message: "there is no earlier revision to roll back to"})
		return err
	}
	if rollbackErr := op.rollBack(ctx, good, op.addTask(stack.Task{Name: fmt.Sprintf("roll back to revision %d", good)})); rollbackErr != nil {
		return fmt.Errorf("%w; the rollback to revision %d failed too: %w", err, good, rollbackErr)
	}
	op.change(func(state *stack.Operation) {
		state.RolledBackTo = good
		for i := range state.Diagnosis.Causes { // their instances and logs are gone
			state.Diagnosis.Causes[i].Next, state.Diagnosis.Causes[i].Blocked = "", nil
		}
		state.Diagnosis.Serving = 0
	})
	return err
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

func (op *operation) place(ctx context.Context, wanted *stack.Stack) error {
	placed := *wanted
	placed.Services = maps.Clone(wanted.Services)
	delete(placed.Services, op.request.Plan.Prepare)
	notices, err := op.target.Place(ctx, &placed, target.PlaceOptions{Move: op.request.AutoPorts, Lenient: op.request.Plan.NoStart})
	op.notice(notices...)
	if failure, ok := errors.AsType[*stack.Failure](err); ok {
		return op.blame([]*stack.Failure{failure})
	}
	return err
}

// planUp makes the plan for a stack whose images and ports are settled.
func (r *runner) planUp(ctx context.Context, wanted *stack.Stack, options plan.Options) (plan.Plan, error) {
	survey, err := r.target.Survey(ctx, wanted)
	if err != nil {
		return plan.Plan{}, err
	}
	input := plan.Input{Wanted: wanted, Records: r.allRecords(), Instances: r.view.All(), Survey: survey, Options: options}
	if input.Earlier, err = r.earlierSpecs(input.Records, input.Instances); err != nil {
		return plan.Plan{}, err
	}
	return plan.Up(input), nil
}

// earlierSpecs finds the specs that instances were made from, going back through the revisions only as far as
// it has to.
func (r *runner) earlierSpecs(records map[string]stack.Record, instances []stack.Instance) (map[string]*stack.Service, error) {
	specs, missing := map[string]*stack.Service{}, map[string]string{}
	for _, instance := range instances {
		if record := records[instance.Service]; instance.Digest == record.Digest {
			specs[instance.Digest] = record.Spec
		} else if instance.Digest != "" {
			missing[instance.Digest] = instance.Service
		}
	}
	delete(specs, "")
	for _, revision := range r.allRevisions() {
		if len(missing) == 0 {
			break
		}
		earlier, err := r.engine.store.Specs(r.id, revision.Number)
		if err != nil {
			return nil, err
		}
		for digest, service := range missing {
			if spec := earlier[service]; spec != nil && spec.Digest() == digest {
				specs[digest] = spec
				delete(missing, digest)
			}
		}
	}
	return specs, nil
}

// apply plans, stores the intent, and carries the plan out. revision describes the one to add if the stack
// changes; nil adds none.
func (op *operation) apply(ctx context.Context, wanted *stack.Stack, options plan.Options, revision *stack.Revision) error {
	p, err := op.planUp(ctx, wanted, options)
	if err != nil {
		return err
	}
	op.notice(p.Notices...)
	if len(p.Orphans) > 0 && !op.request.IgnoreOrphans && op.request.Kind == Up {
		op.notice(stack.Notice{Message: "no longer in the file, and left as they are: " + text.List(p.Orphans) + "; --remove-orphans removes them"})
	}
	c := op.newConvergence(wanted, p, options)
	if c.revision, err = op.storeIntent(wanted, p, options, revision); err != nil {
		return err
	}
	if c.revision != 0 {
		op.pinImages(ctx)
	}
	if err = op.provision(ctx, wanted, p.Resources); err == nil {
		err = c.run(ctx)
	}
	if op.engine.lifetime.Err() != nil || c.revision == 0 {
		return err
	}
	return cmp.Or(op.write(func(w *writer) {
		w.changeRevision(c.revision, func(r *stack.Revision) {
			if r.Outcome = outcomeOf(ctx, err); err != nil {
				r.Error = cmp.Or(context.Cause(ctx), err).Error()
			}
		})
	}), err)
}

// storeIntent writes the wanted specs and their revision in one transaction, before anything is done. It returns
// the number of the revision that the plan works on, or 0 if it only repeats one that has succeeded.
func (op *operation) storeIntent(wanted *stack.Stack, p plan.Plan, options plan.Options, revision *stack.Revision) (number int, err error) {
	replicas, defined := stack.Replicas(op.view.All()), set(slices.Concat(wanted.Names(), wanted.Unselected))
	records := op.allRecords()
	for name := range records {
		if !defined[name] && len(replicas[name]) == 0 {
			records[name] = stack.Record{}
		}
	}
	for _, step := range p.All() {
		if step.Action != plan.Remove {
			records[step.Service] = intend(records[step.Service], wanted.Services[step.Service], step, replicas[step.Service], options)
		}
	}
	specs := map[string]*stack.Service{}
	for name, record := range records {
		if record.Spec != nil && defined[name] {
			specs[name] = record.Spec
		}
	}
	digest := stack.DigestOf(specs)

	err = op.write(func(w *writer) {
		for name, record := range records {
			w.putRecord(name, record)
		}
		switch last := latest(w.revisions); {
		case revision == nil, len(p.All()) == 0:
			return
		case last.Digest == digest && last.Outcome == stack.OutcomeInterrupted:
			number = last.Number
			w.changeRevision(number, func(r *stack.Revision) { r.Outcome, r.Operation = stack.OutcomeRunning, op.id })
		case last.Digest == digest && last.Outcome == stack.OutcomeSucceeded && revision.RollbackOf == 0:
			return
		default:
			number = last.Number + 1
			revision.Number, revision.Outcome, revision.At, revision.Digest, revision.Operation = number, stack.OutcomeRunning, time.Now().UTC(), digest, op.id
			revision.Images = movableImages(specs)
			w.addRevision(*revision, specs)
		}
		for _, step := range p.Steps {
			w.PutStep(op.runner.id, number, applied(step, stack.OutcomePending, nil))
		}
	})
	current := latest(op.allRevisions()).Number
	op.change(func(state *stack.Operation) { state.Revision = cmp.Or(state.Revision, current) })
	return number, err
}

// intend returns a service's record as it is while its step is still to be done.
func intend(record stack.Record, service *stack.Service, step plan.Step, replicas []stack.Instance, options plan.Options) stack.Record {
	// Instances that stay as they were made keep the spec that they were made from.
	if step.Digest == "" && record.Spec != nil && record.Digest != "" && options.NoRecreate {
		service = record.Spec.WithReplicas(service.Replicas())
	}
	if record.Spec == nil || stack.DigestOf(record.Spec) != stack.DigestOf(service) {
		record.Spec = service
	}
	if step.Action != plan.Keep && slices.ContainsFunc(step.Slots, func(s plan.Slot) bool { return s.Start || s.Keep == "" }) {
		record.Completed = ""
	}
	record.Digest, record.Failure, record.Pending = step.Digest, nil, step.Action != plan.Keep && (record.Pending || step.Starts())
	record.Idle = options.NoStart && !slices.ContainsFunc(replicas, stack.Instance.Live)
	return record
}

func applied(step plan.Step, outcome stack.Outcome, instances []stack.InstanceRef) stack.AppliedStep {
	return stack.AppliedStep{
		Service: step.Service, Action: string(step.Action), Reason: step.Reason, Changes: stack.Mask(step.Changes), Outcome: outcome, Instances: instances,
	}
}

func (op *operation) provision(ctx context.Context, wanted *stack.Stack, steps []plan.ResourceStep) error {
	return together(len(steps), func(i int) error {
		step := steps[i]
		t := op.addTask(stack.Task{Name: step.Kind + " " + step.Name})
		t.progress("creating")
		if err := t.settle(op.target.Provision(ctx, wanted, step, t.reporter()), "created"); err != nil {
			return fmt.Errorf("the %s %s: %w", step.Kind, step.Name, err)
		}
		return nil
	})
}

// PlanResult is a plan with the stack that it is for.
type PlanResult struct {
	Stack string `json:"stack"`
	plan.Plan
}

// Plan shows what a request would do, and changes nothing. It pulls and builds nothing either, so an image
// that is not there yet counts as new.
func (e *Engine) Plan(ctx context.Context, ref Ref, request Request, showValues bool) (PlanResult, error) {
	r := e.runner(ref)
	if err := r.admit(ctx, ref, &request); err != nil {
		return PlanResult{}, err
	}
	var wanted *stack.Stack
	var err error
	switch request.Kind {
	case Up:
		wanted = cloneStack(request.Stack)
	case Rollback:
		wanted, _, err = r.rolledBack(request.Revision)
		request.Plan = rollbackOptions
	default:
		err = stack.Invalidf("only `up` and `rollback` have a plan to show")
	}
	if err != nil {
		return PlanResult{}, err
	}
	notices := r.target.Review(wanted)
	placement, err := r.target.Place(ctx, wanted, target.PlaceOptions{Move: request.AutoPorts, DryRun: true})
	if failure, ok := errors.AsType[*stack.Failure](err); ok {
		notices = append(notices, stack.Notice{Service: failure.Service, Message: failure.Reason + ", so this would fail"})
		placement, err = r.target.Place(ctx, wanted, target.PlaceOptions{Lenient: true, DryRun: true})
	}
	if err != nil {
		return PlanResult{}, err
	}
	images, err := r.peekImages(ctx, wanted, request)
	if err != nil {
		return PlanResult{}, err
	}
	p, err := r.planUp(ctx, wanted, request.Plan)
	p.Notices = slices.Concat(notices, placement, images, p.Notices)
	if !showValues {
		p = p.Masked()
	}
	return PlanResult{Stack: ref.Name, Plan: p}, err
}
