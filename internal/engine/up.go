package engine

import (
	"cmp"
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
	if err := op.overlook(op.refresh(ctx), request); err != nil {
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
	// A taken port should not wait for a pull, but no address may move before the images are there.
	if err := op.place(ctx, cloneStack(wanted), true); err != nil {
		return err
	}
	if err := op.resolveImages(ctx, wanted); err != nil {
		return err
	}
	if err := op.place(ctx, wanted, false); err != nil {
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
	notices, err := op.target.Place(ctx, &placed, target.PlaceOptions{Move: op.request.AutoPorts, Lenient: op.request.Plan.NoStart, DryRun: dryRun})
	if !dryRun {
		op.notice(notices...)
	}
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
			} else if options.NoStart {
				r.Outcome = stack.OutcomeCreated
			}
		})
	}), err)
}

func (op *operation) provision(ctx context.Context, wanted *stack.Stack, steps []plan.ResourceStep) error {
	return parallel.Range(len(steps), func(i int) error {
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
	var notices []stack.Notice
	var err error
	switch request.Kind {
	case Up:
		wanted = cloneStack(request.Stack)
	case Rollback:
		var earlier earlierStack
		earlier, err = r.rolledBack(request.Revision, nil)
		wanted, notices, request.Plan = earlier.Stack, earlier.notices, rollbackOptions
	default:
		err = stack.Invalidf("only `up` and `rollback` have a plan to show")
	}
	if err != nil {
		return PlanResult{}, err
	}
	notices = append(notices, r.target.Review(wanted)...)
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
