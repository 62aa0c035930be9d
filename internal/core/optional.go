package core

import (
	"context"
	"errors"

	"tutti/internal/stack"
	"tutti/internal/target"
)

// These say what the core does where a target lacks an optional part.

// openTarget returns nil while the stack is not open.
func (c *controller) openTarget() target.Target {
	if !c.state().open {
		return nil
	}
	return c.target
}

// applier returns nil unless someone else applies the stack's objects.
func (c *controller) applier() target.Applier {
	applier, _ := c.openTarget().(target.Applier)
	return applier
}

// orchestrator returns nil unless the target has workloads.
func (c *controller) orchestrator() target.Orchestrator {
	orchestrator, _ := c.target.(target.Orchestrator)
	return orchestrator
}

// stateBackend returns nil unless the target has shared state.
func (c *controller) stateBackend() target.StateBackend {
	backend, _ := c.target.(target.StateBackend)
	return backend
}

// place keeps two callers from each picking a port for one endpoint.
func (c *controller) place(ctx context.Context, wanted *stack.Stack, options target.PlaceOptions) ([]stack.Notice, error) {
	placer, ok := c.target.(target.Placer)
	if !ok {
		return nil, nil
	}
	c.placing.Lock()
	defer c.placing.Unlock()
	return placer.Place(ctx, wanted, options)
}

func (c *controller) impaired(service string) string {
	if router, ok := c.target.(target.Router); ok {
		return router.Impaired(service)
	}
	return ""
}

func (c *controller) hostRoute(ctx context.Context) (target.HostRoute, error) {
	if relayer, ok := c.target.(target.Relayer); ok {
		return relayer.HostRoute(ctx)
	}
	return target.HostRoute{Refusal: c.can.Refusals.HostRoute}, nil
}

func (c *controller) describe(ctx context.Context, project stack.Project) (*stack.Stack, []stack.Notice, error) {
	if describer, ok := c.target.(target.Describer); ok {
		return describer.Describe(ctx, project)
	}
	return nil, nil, stack.Invalidf("%s", c.can.Refusals.Import)
}

func (c *controller) runTask(ctx context.Context, task target.OneOff, streams target.Streams, warn target.Progress) (int, error) {
	if runner, ok := c.target.(target.TaskRunner); ok {
		return runner.RunTask(ctx, task, streams, warn)
	}
	return 0, errors.New("its target runs no one-off instances")
}

// imageStore returns nil where the target holds no images.
func (c *controller) imageStore() target.ImageStore {
	if holder, ok := c.target.(target.ImageHolder); ok {
		return holder.ImageStore()
	}
	return nil
}

func (c *controller) pinImages(ctx context.Context, ids []string) error {
	if images := c.imageStore(); images != nil {
		return images.PinImages(ctx, ids)
	}
	return nil
}
