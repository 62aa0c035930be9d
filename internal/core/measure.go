package core

import (
	"context"
	"errors"
	"time"

	"tutti/internal/parallel"
	"tutti/internal/readiness"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// measureTimeout bounds one measurement, which may be an exec on a busy engine.
const measureTimeout = 5 * time.Second

// measureStartup measures instances for a wait. It puts what it finds into the view, so that `ps` says the same.
func (c *controller) measureStartup(ctx context.Context, wait *readiness.Wait, instances []stack.Instance) {
	sample := func(context.Context, stack.Instance) (stack.Sample, error) {
		return stack.Sample{}, errors.ErrUnsupported
	}
	sampler, ok := c.target.(target.Sampler)
	if ok {
		sample = sampler.Sample
	}
	bounded, cancel := context.WithTimeout(ctx, measureTimeout)
	defer cancel()
	_ = parallel.Each(instances, func(instance stack.Instance) error { // none fails
		startup := wait.Measure(instance, readiness.Probe{
			Sample: func() (stack.Sample, error) { return sample(bounded, instance) },
			Listening: func() (listening stack.Listening) {
				if ok {
					listening = sampler.Listening(bounded, instance)
				}
				return listening
			},
			Check: func(check *stack.Healthcheck) string { return c.runCheck(ctx, instance, check) },
			Now:   time.Now,
		})
		if startup != instance.Startup {
			c.view.Amend(instance.ID, func(i *stack.Instance) {
				if i.StartedAt.Equal(instance.StartedAt) {
					i.Startup = startup
				}
			})
		}
		return nil
	})
}

// runCheck holds it against no instance that tutti may not run commands in it.
func (c *controller) runCheck(ctx context.Context, instance stack.Instance, check *stack.Healthcheck) string {
	problem, err := target.RunCheck(ctx, c.target, instance, check)
	if err != nil && ctx.Err() != nil {
		return err.Error()
	}
	return problem
}
