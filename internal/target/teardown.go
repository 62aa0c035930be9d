package target

import (
	"context"
	"errors"
	"sync"

	"tutti/internal/parallel"
	"tutti/internal/plan"
	"tutti/internal/stack"
)

// TeardownOptions say what goes with the services of a file.
type TeardownOptions struct {
	Drop Drop
	// Spared and Only are as in plan.TeardownRules.
	Spared []string
	Only   map[string]bool
	// Resources holds the built-in resources that have ever had a server of their own.
	Resources []*stack.Service
	// KeepNetworks names networks that are external, or that a spared service is on.
	KeepNetworks []string
	// Last holds the services as they last ran. What they take to be someone else's stays, even if the stack once made it.
	Last []*stack.Service
	// Images are removed, unless something else uses them.
	Images []string
	// Progress is told of each network, volume, image, claim and release that has gone.
	Progress Progress
}

// InventoryQuery says what an inventory is for, so that a target need look up no more. It may report more.
type InventoryQuery struct {
	// Services are removed whole. All is set for a teardown, which alone needs what they share, and sets the rest.
	Services []string
	All      bool
	// Deletes is set where data may go.
	Deletes bool
	// Preview also asks for what only a plan shows: who holds an item, and the folder in Git.
	Preview bool
	// These are as in TeardownOptions.
	Spared, Images  []string
	Resources, Last []*stack.Service
}

func (o TeardownOptions) ask() (InventoryQuery, plan.TeardownRules) {
	return InventoryQuery{All: true, Deletes: o.Drop != nil, Spared: o.Spared, Images: o.Images, Resources: o.Resources, Last: o.Last},
		plan.TeardownRules{All: true, Drop: o.Drop, Spared: o.Spared, Only: o.Only, KeepNetworks: o.KeepNetworks}
}

// PlanTeardown says what, besides instances, some calls of End take and leave, and then TearDown unless options is nil.
func PlanTeardown(ctx context.Context, t Target, removals []Removal, options *TeardownOptions) (plan.TeardownPlan, error) {
	var query InventoryQuery
	var rules plan.TeardownRules
	if options != nil {
		query, rules = options.ask()
	}
	query.Preview = true
	for _, removal := range removals {
		rules.Removals = append(rules.Removals, plan.ServiceRemoval{Service: removal.Service.Name, Instances: removal.Instances, Whole: removal.Whole, Drop: removal.Drop})
		if removal.Whole {
			query.Services = append(query.Services, removal.Service.Name)
		}
	}
	inventory, err := t.Inventory(ctx, query)
	if err != nil {
		return plan.TeardownPlan{}, err
	}
	return plan.Teardown(inventory, rules), nil
}

// TearDown removes what a stack has besides instances, which have gone, and describes the data that it leaves.
func TearDown(ctx context.Context, t Target, options TeardownOptions) (Leftovers, error) {
	query, rules := options.ask()
	inventory, err := t.Inventory(ctx, query)
	if err != nil {
		return Leftovers{}, err
	}
	var mu sync.Mutex
	var warnings []stack.Notice
	reporter := Reporter{Progress: func(string) {}, Warn: func(message string) {
		mu.Lock()
		defer mu.Unlock()
		warnings = append(warnings, stack.Notice{Message: message})
	}}
	carryOut := func(step plan.ResourceStep) error {
		err := t.Provision(ctx, nil, step, reporter)
		if hold, held := errors.AsType[plan.Hold](err); held {
			mu.Lock()
			defer mu.Unlock()
			inventory.Hold(step.Kind, step.Name, hold)
			return nil
		}
		switch step.Kind {
		case plan.Network, plan.Volume, plan.Image, plan.Claim, plan.Release:
			if err == nil && step.Action == plan.Remove {
				options.Progress(step.Kind + " " + step.Name)
			}
		}
		return err
	}
	// It is planned anew after each stage, since a claim that turns out to be held keeps its password.
	planned := plan.Teardown(inventory, rules)
	for n := 0; n < len(planned.Stages) && err == nil; n++ {
		err = parallel.Each(planned.Stages[n], carryOut)
		planned = plan.Teardown(inventory, rules)
	}
	planned.Left.Notices = append(warnings, planned.Left.Notices...)
	return planned.Left, err
}
