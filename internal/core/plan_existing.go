package core

import (
	"context"
	"maps"
	"slices"

	"tutti/internal/plan"
	"tutti/internal/stack"
)

// planStart shows `start` or `restart`, with what the operation finds out only at a step's turn.
func (r *runner) planStart(ctx context.Context, request Request) (plan.Plan, error) {
	input, steps, err := r.planExisting(request, r.view.All())
	if err != nil {
		return plan.Plan{}, err
	}
	wanted, p := input.Wanted, plan.New()
	wanted.Requires = r.snapshot().Requires
	r.lookAround(ctx, wanted.Uses())
	needs, w := r.revivable(wanted.Uses()), r.newWiring(ctx, wanted)
	sites, err := r.surveyBuckets(ctx, request, wanted, input.Due)
	if err != nil {
		return p, withAdvice(err)
	}
	for _, step := range steps.All() {
		service := wanted.Services[step.Service]
		if _, surveyed := sites[step.Service]; surveyed {
			step.Action, step.Reason = input.Due[step.Service].Action, input.Due[step.Service].Reason
		}
		if step, err = w.resupply(ctx, step, service, input.Records); err != nil {
			return p, err
		}
		if request.Kind == Restart {
			step.Data = append(step.Data, r.listEnclosed(ctx, &p, departure{instances: r.lostWith(step)})...)
		}
		if h, hindered := r.hindrance(service); hindered && h.Wait && needs[h.Stack].Stack == nil && step.Action != plan.Keep {
			p.Notices = append(p.Notices, stack.Notice{Service: service.Name, Message: "it will wait for " + h.String()})
		}
		p.Add(step)
	}
	for _, step := range steps.Steps {
		if step.Bystander != nil {
			step.Data = append(step.Data, r.listEnclosed(ctx, &p, departure{instances: r.lostWith(step)})...)
			p.Add(step)
		}
	}
	stacks, _ := r.planSummonses(wanted, needs)
	relays, err := w.planBridges(ctx, wanted)
	p.Resources, p.Notices = append(p.Resources, slices.Concat(stacks, relays)...), append(p.Notices, steps.Notices...)
	return p.NamingInstances(r.view.All()), err
}

// resupply turns a step into an update if what its service consumes has changed since it was made.
func (w *wiring) resupply(ctx context.Context, step plan.Step, service *stack.Service, records map[string]stack.Record) (plan.Step, error) {
	if step.Intercepted || service.Kind() == stack.Resource || len(service.Supplied) == 0 {
		return step, nil
	}
	values, err := w.Supply(service, false)
	if err != nil || maps.Equal(values, service.Supplied) || service.WithSupplied(values).Incomplete() {
		return step, nil // a provider that runs first may yet fix it
	}
	wanted := w.runner.stackOf(map[string]*stack.Service{service.Name: service.WithSupplied(values)})
	p, err := w.runner.planUp(ctx, plan.Input{Wanted: wanted, Records: records}, wanted)
	if err != nil {
		return step, err
	}
	return p.All()[0], nil
}

func (r *runner) planScale(ctx context.Context, request Request) (plan.Plan, error) {
	wanted, err := r.scaled(request.Replicas)
	if err == nil {
		err = r.render(wanted)
	}
	if err != nil {
		return plan.Plan{}, err
	}
	p, err := r.planUp(ctx, plan.Input{Wanted: wanted, Records: r.allRecords(), Options: scaleOptions}, wanted)
	return p.NamingInstances(r.view.All()), err
}
