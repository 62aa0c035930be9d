package core

import (
	"context"
	"errors"
	"slices"

	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// PlanResult is a plan with the stack that it is for.
type PlanResult struct {
	Stack string `json:"stack"`
	target.Location
	// Revision is the present one, and RollbackTo the one that a rollback would repeat.
	Revision   int `json:"revision,omitempty"`
	RollbackTo int `json:"rollback_to,omitempty"`
	// NeedsYes is set if the operation is refused unless its request has Yes. A notice says why.
	NeedsYes bool `json:"needs_yes,omitempty"`
	plan.Plan
}

// Plan shows what a request would do, and changes nothing. It pulls and builds nothing either, so an image
// that is not there yet counts as new.
func (e *Engine) Plan(ctx context.Context, ref Ref, request Request, showValues bool) (PlanResult, error) {
	r := e.controller(ref)
	// What `down` would do is shown first, since that is what --yes agrees to.
	request.Yes = request.Yes || request.Kind == Down
	if err := r.admit(ctx, ref, &request); err != nil {
		return PlanResult{}, err
	}
	doomed := r.inspectBuckets(ctx, request)
	p, err := r.planRequest(ctx, request, doomed)
	if err != nil {
		return PlanResult{}, err
	}
	var objections []stack.Notice
	request.Yes = false
	for _, objection := range r.objections(ctx, request, doomed) {
		objections = append(objections, stack.Notice{Message: objection})
	}
	// Only what goes with an instance is deleted by a request that does not say so.
	if len(objections) == 0 && len(p.Deletes) > 0 && !request.removes() && !request.Plan.RenewVolumes {
		objections = append(objections, stack.Notice{Message: "this deletes data, and so needs --yes"})
	}
	if p.Notices = append(objections, p.Notices...); !showValues {
		p = p.Masked(r.header().App, stack.Value(request.Stack).App)
	}
	return PlanResult{
		Stack: ref.Name, Location: ref.location(),
		Revision: latest(r.allRevisions()).Number, RollbackTo: request.Revision, NeedsYes: len(objections) > 0, Plan: p,
	}, nil
}

// objections says why a `down` or an `rm` needs --yes.
func (c *controller) objections(ctx context.Context, request Request, doomed bucketDeletions) (reasons []string) {
	var refusals []error
	if request.Kind == Down {
		refusals = []error{c.checkOwner(request), c.checkUsers(request), c.checkBuckets(ctx, request, doomed)}
	}
	for _, err := range append(refusals, c.checkEphemeral(ctx, request)) {
		if err != nil {
			reasons = append(reasons, err.Error())
		}
	}
	return reasons
}

func (c *controller) planRequest(ctx context.Context, request Request, doomed bucketDeletions) (plan.Plan, error) {
	switch request.Kind {
	case Up:
		return c.planWanted(ctx, request, cloneStack(request.Stack), nil)
	case Rollback:
		earlier, err := c.rolledBack(request.Revision, nil)
		if err != nil {
			return plan.Plan{}, err
		}
		missing, err := c.planRestoring(ctx, earlier, request)
		if err != nil {
			return plan.Plan{}, err
		}
		request.Plan, request.Needs = rollbackOptions, c.revivable(earlier.Uses())
		return c.planWanted(ctx, request, earlier.Stack, append(missing, earlier.notices...))
	case Scale:
		return c.planScale(ctx, request)
	case Start, Restart:
		return c.planStart(ctx, request)
	case Stop:
		return c.planEnding(ctx, request, c.toStop, nil)
	case Remove:
		return c.planEnding(ctx, request, c.toRemove, nil)
	case Down:
		return c.planEnding(ctx, request, c.toTakeDown, doomed)
	}
	return plan.Plan{}, stack.Invalidf("`%s` has no plan to show", request.Kind)
}

// planWanted plans `up` and `rollback`.
func (c *controller) planWanted(ctx context.Context, request Request, wanted *stack.Stack, notices []stack.Notice) (plan.Plan, error) {
	var held heldImages
	if request.Kind == Up {
		var err error
		if held, err = c.fitServers(ctx, wanted, request); err != nil {
			return plan.Plan{}, err
		}
	}
	notices = append(notices, c.target.Review(wanted)...)
	w := c.newWiring(ctx, wanted)
	w.foreseen = map[string]map[string]stack.Address{}
	for name := range wanted.Services {
		w.foreseen[name] = map[string]stack.Address{}
	}
	foreseen := func(service, endpoint string, address stack.Address) { w.foreseen[service][endpoint] = address }
	placement, err := c.place(ctx, wanted, target.PlaceOptions{Move: request.AutoPorts, DryRun: true, Foreseen: foreseen})
	if failure, ok := errors.AsType[*stack.Failure](err); ok {
		notices = append(notices, stack.Notice{Service: failure.Service, Message: failure.Reason + ", so this would fail"})
		placement, err = c.place(ctx, wanted, target.PlaceOptions{Lenient: true, DryRun: true, Foreseen: foreseen})
	}
	if err != nil {
		return plan.Plan{}, err
	}
	images, err := c.peekImages(ctx, wanted, request)
	if err != nil {
		return plan.Plan{}, err
	}
	held.apply(wanted)
	if err := c.render(wanted); err != nil {
		return plan.Plan{}, err
	}
	input := plan.Input{Wanted: wanted, Records: c.allRecords(), Options: request.Plan}
	if input.Due, err = w.supply(wanted, request); err != nil {
		return plan.Plan{}, err
	}
	notices = append(notices, c.recheckBuckets(ctx, request, wanted, input.Due)...)
	if _, err := c.observeBuckets(ctx, request, wanted, input.Due); err != nil {
		return plan.Plan{}, withAdvice(err)
	}
	elsewhere, err := c.bucketsOfNeeds(ctx, request)
	if err != nil {
		return plan.Plan{}, err
	}
	notices = append(notices, elsewhere...)
	p, err := c.planUp(ctx, input, c.observable(wanted, request))
	if err != nil {
		return plan.Plan{}, err
	}
	var stacks, relays []plan.ResourceStep
	var waits []stack.Notice
	if !request.Plan.NoStart {
		stacks, waits = c.planStackStarts(wanted, request.Needs)
		relays, err = w.planBridges(ctx, wanted)
	}
	p.Resources = slices.Insert(append(p.Resources, relays...), 0, stacks...)
	p.Notices = slices.Concat(notices, placement, images, waits, c.strandedData(wanted), p.Notices)
	return p, err
}
