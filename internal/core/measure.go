package core

import (
	"context"
	"time"

	"tutti/internal/parallel"
	"tutti/internal/readiness"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// measureTimeout bounds one measurement, which may be an exec on a busy engine.
const measureTimeout = 5 * time.Second

// gauge measures instances for a wait. It puts what it finds into the view, so that `ps` says the same.
func (r *runner) gauge(ctx context.Context, wait *readiness.Wait, instances []stack.Instance) {
	bounded, cancel := context.WithTimeout(ctx, measureTimeout)
	defer cancel()
	_ = parallel.Each(instances, func(instance stack.Instance) error { // none fails
		startup := wait.Measure(instance, readiness.Probe{
			Sample:    func() (stack.Sample, error) { return r.target.Sample(bounded, instance) },
			Listening: func() stack.Listening { return r.target.Listening(bounded, instance) },
			Check:     func(check *stack.Healthcheck) string { return r.runCheck(ctx, instance, check) },
			Now:       time.Now,
		})
		if startup != instance.Startup {
			r.view.Amend(instance.ID, func(i *stack.Instance) {
				if i.StartedAt.Equal(instance.StartedAt) {
					i.Startup = startup
				}
			})
		}
		return nil
	})
}

// runCheck holds it against no instance that tutti may not run commands in it.
func (r *runner) runCheck(ctx context.Context, instance stack.Instance, check *stack.Healthcheck) string {
	problem, err := target.RunCheck(ctx, r.target, instance, check)
	if err != nil && ctx.Err() != nil {
		return err.Error()
	}
	return problem
}
