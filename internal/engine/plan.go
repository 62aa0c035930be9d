package engine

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
	Stack   string          `json:"stack"`
	Cluster *target.Cluster `json:"cluster,omitempty"`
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
		if err == nil {
			request.Needs = r.revivable(wanted.Uses())
		}
	default:
		err = stack.Invalidf("only `up` and `rollback` have a plan to show")
	}
	if err != nil {
		return PlanResult{}, err
	}
	notices = append(notices, r.target.Review(wanted)...)
	w := r.newWiring(ctx, wanted)
	w.foreseen = map[string]map[string]stack.Address{}
	for name := range wanted.Services {
		w.foreseen[name] = map[string]stack.Address{}
	}
	foreseen := func(service, endpoint string, address stack.Address) { w.foreseen[service][endpoint] = address }
	placement, err := r.target.Place(ctx, wanted, target.PlaceOptions{Move: request.AutoPorts, DryRun: true, Foreseen: foreseen})
	if failure, ok := errors.AsType[*stack.Failure](err); ok {
		notices = append(notices, stack.Notice{Service: failure.Service, Message: failure.Reason + ", so this would fail"})
		placement, err = r.target.Place(ctx, wanted, target.PlaceOptions{Lenient: true, DryRun: true, Foreseen: foreseen})
	}
	if err != nil {
		return PlanResult{}, err
	}
	images, err := r.peekImages(ctx, wanted, request)
	if err != nil {
		return PlanResult{}, err
	}
	if err := r.render(wanted); err != nil {
		return PlanResult{}, err
	}
	input := plan.Input{Wanted: wanted, Records: r.allRecords(), Options: request.Plan}
	if input.Due, err = w.supply(wanted, request); err != nil {
		return PlanResult{}, err
	}
	p, err := r.planUp(ctx, input, r.surveyable(wanted, request))
	if err != nil {
		return PlanResult{}, err
	}
	var stacks, relays []plan.ResourceStep
	var waits []stack.Notice
	if !request.Plan.NoStart {
		stacks, waits = r.planSummonses(wanted, request.Needs)
		relays, err = w.planBridges(ctx, wanted)
	}
	p.Resources = slices.Insert(append(p.Resources, relays...), 0, stacks...)
	p.Notices = slices.Concat(notices, placement, images, waits, r.strandedData(wanted), p.Notices)
	if !showValues {
		p = p.Masked(r.snapshot().App, stack.Value(request.Stack).App)
	}
	return PlanResult{Stack: ref.Name, Cluster: ref.Cluster, Plan: p}, err
}
