package local

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/parallel"
	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/local/docker"
)

// Observe implements target.Target.
func (t *Target) Observe(ctx context.Context, wanted *stack.Stack) (observation plan.Observation, err error) {
	if observation.OutdatedSupervisor, err = t.processes.OutdatedSupervisor(ctx, wanted); err != nil || !wanted.HasContainers() {
		return observation, err
	}
	if observation.Networks, observation.Volumes, err = t.docker().Resources(ctx, wanted); err != nil {
		return observation, err
	}
	if observation.Foreign, err = t.compareForeign(ctx, wanted); err != nil {
		return observation, err
	}
	if observation.Stale, err = t.staleCallers(); err != nil {
		return observation, err
	}
	relayed := slices.DeleteFunc(slices.Collect(maps.Values(wanted.Services)), func(s *stack.Service) bool { return !s.Relayed })
	observation.Unrelayed, err = t.docker().Unrelayed(ctx, docker.ServiceRelay, relayed...)
	return observation, err
}

// Provision implements target.Target.
func (t *Target) Provision(ctx context.Context, wanted *stack.Stack, step plan.ResourceStep, reporter target.Reporter) error {
	if step.Action == plan.Remove || step.Action == plan.Disown {
		return t.removeItem(ctx, step, reporter.Warn)
	}
	if step.Kind == plan.Supervisor {
		return t.replaceSupervisor(ctx, wanted, reporter)
	}
	user := cmp.Or(wanted.Services[step.User], wanted.AllResources)
	if step.Kind == plan.Volume {
		return t.docker().CreateVolume(ctx, step.Key, user.Volumes[step.Key])
	}
	if step.Action == plan.Replace {
		if err := t.vacate(ctx, wanted, step.Name, reporter); err != nil {
			return err
		}
	}
	return t.docker().CreateNetwork(ctx, step.Key, user.Networks[step.Key])
}

// replaceSupervisor first stops the host processes, which the steps of their services start again.
func (t *Target) replaceSupervisor(ctx context.Context, wanted *stack.Stack, reporter target.Reporter) error {
	err := parallel.Each(wanted.Names(), func(name string) error {
		processes := slices.DeleteFunc(slices.Clone(t.view.Replicas(name)), func(i stack.Instance) bool { return i.Kind != stack.Process })
		return t.stopInstances(ctx, target.Removal{Service: wanted.Services[name], Instances: processes, Reporter: reporter}, nothingServes)
	})
	if err != nil {
		return err
	}
	return t.processes.ReplaceSupervisor(ctx)
}

// vacate stops a network's containers and removes it, provided that the plan replaces all of them.
func (t *Target) vacate(ctx context.Context, wanted *stack.Stack, network string, reporter target.Reporter) error {
	for name, service := range wanted.Services {
		if slices.ContainsFunc(slices.Collect(maps.Values(service.Networks)), func(n types.NetworkConfig) bool { return n.Name == network }) {
			if err := t.closeRelay(ctx, name); err != nil {
				return err
			}
		}
	}
	if err := t.docker().RemoveRelays(ctx, docker.Bridge, ""); err != nil { // they are made again once the networks are there
		return err
	}
	users, err := t.docker().NetworkUsers(ctx, network)
	if err != nil {
		return err
	}
	var removals []target.Removal
	for id, name := range users {
		instance, own := t.view.Get(id)
		service := wanted.Services[instance.Service]
		if !own || instance.OneOff || service == nil {
			return errors.New("it cannot be replaced while " + name + " uses it, which this command would not start again; stop that container, or run `tutti up` for the whole stack")
		}
		removals = append(removals, target.Removal{Service: service, Instances: []stack.Instance{instance}, Reporter: reporter})
	}
	if err := parallel.Each(removals, func(r target.Removal) error { return t.stopInstances(ctx, r, nothingServes) }); err != nil {
		return err
	}
	if err := t.docker().DetachStopped(ctx, network, t.view.All()); err != nil {
		return err
	}
	return t.docker().RemoveNetwork(ctx, network)
}
