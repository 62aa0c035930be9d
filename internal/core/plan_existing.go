package core

import (
	"context"
	"maps"
	"slices"

	"tutti/internal/plan"
	"tutti/internal/stack"
)

// planStart shows `start` or `restart`, with what the operation finds out only at a step's turn.
func (c *controller) planStart(ctx context.Context, request Request) (plan.Plan, error) {
	input, steps, err := c.planExisting(request, c.view.All())
	if err != nil {
		return plan.Plan{}, err
	}
	wanted, p := input.Wanted, plan.New()
	wanted.Requires = c.header().Requires
	c.observeUsed(ctx, wanted.Uses())
	needs, w := c.revivable(wanted.Uses()), c.newWiring(ctx, wanted)
	sites, err := c.observeBuckets(ctx, request, wanted, input.Due)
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
			step.Data = append(step.Data, c.listEphemeral(ctx, &p, departure{instances: c.lostWith(step)})...)
		}
		if h, hindered := c.blockerOf(service); hindered && h.Wait && needs[h.Stack].Stack == nil && step.Action != plan.Keep {
			p.Notices = append(p.Notices, stack.Notice{Service: service.Name, Message: "it will wait for " + h.String()})
		}
		p.Add(step)
	}
	for _, step := range steps.Steps {
		if step.Bystander != nil {
			step.Data = append(step.Data, c.listEphemeral(ctx, &p, departure{instances: c.lostWith(step)})...)
			p.Add(step)
		}
	}
	stacks, _ := c.planStackStarts(wanted, needs)
	relays, err := w.planBridges(ctx, wanted)
	p.Resources, p.Notices = append(p.Resources, slices.Concat(stacks, relays)...), append(p.Notices, steps.Notices...)
	return p.NamingInstances(c.view.All()), err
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
	wanted := w.stack.stackOf(map[string]*stack.Service{service.Name: service.WithSupplied(values)})
	p, err := w.stack.planUp(ctx, plan.Input{Wanted: wanted, Records: records}, wanted)
	if err != nil {
		return step, err
	}
	return p.All()[0], nil
}

func (c *controller) planScale(ctx context.Context, request Request) (plan.Plan, error) {
	wanted, err := c.scaled(request.Replicas)
	if err == nil {
		err = c.render(wanted)
	}
	if err != nil {
		return plan.Plan{}, err
	}
	p, err := c.planUp(ctx, plan.Input{Wanted: wanted, Records: c.allRecords(), Options: scaleOptions}, wanted)
	return p.NamingInstances(c.view.All()), err
}
