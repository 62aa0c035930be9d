package local

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"syscall"

	"tutti/internal/host/proc"
	"tutti/internal/parallel"
	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/local/driver"
)

// End implements target.Target.
func (t *Target) End(ctx context.Context, removal target.Removal) (err error) {
	switch removal.Action {
	case plan.Stop:
		err = t.stopInstances(ctx, removal, t.meanwhile(removal))
	case plan.Kill:
		err = t.signal(ctx, removal)
	case plan.Pause, plan.Unpause:
		err = t.setPaused(ctx, removal.Action == plan.Pause, removal.Instances...)
	default:
		err = t.removeInstances(ctx, removal, t.meanwhile(removal))
	}
	if err != nil {
		return err
	}
	return t.closeUnserved(ctx, removal.Service.Name)
}

func (t *Target) signal(ctx context.Context, removal target.Removal) error {
	signal, err := proc.ParseSignal(removal.Signal)
	if err != nil {
		return err
	}
	stops := driver.IsStopSignal(removal.Signal, removal.Service.Compose.StopSignal)
	return parallel.Each(removal.Instances, func(instance stack.Instance) error {
		if !instance.Live() {
			return nil
		}
		if stops {
			t.update(instance.ID, func(i *tracked) { i.memo.Stopped = true })
		}
		if err := t.driver(instance.Kind).Signal(ctx, instance.ID, removal.Signal); err != nil || !stops && signal != syscall.SIGCONT {
			return err
		}
		return t.setPaused(ctx, false, instance) // or it could not act on the signal
	})
}

func (t *Target) meanwhile(removal target.Removal) meanwhile {
	return servedIf(slices.ContainsFunc(t.view.Replicas(removal.Service.Name), func(i stack.Instance) bool {
		return i.Live() && !slices.ContainsFunc(removal.Instances, func(leaving stack.Instance) bool { return leaving.ID == i.ID })
	}))
}

// closeUnserved frees a stopped service's ports. They are remembered for its next start.
func (t *Target) closeUnserved(ctx context.Context, service string) error {
	if slices.ContainsFunc(t.view.Replicas(service), stack.Instance.Live) || t.routes.placement(service).Diverted {
		return nil
	}
	return cmp.Or(t.closeRelay(ctx, service), t.routes.close(ctx, service))
}

// stopInstances takes instances out of their endpoints, lets open requests finish, and stops them.
func (t *Target) stopInstances(ctx context.Context, removal target.Removal, m meanwhile) error {
	live := slices.DeleteFunc(slices.Clone(removal.Instances), func(i stack.Instance) bool { return !i.Live() })
	if len(live) == 0 {
		return nil
	}
	removal.Progress("stopping")
	// Only a container that still exists tells when it gave up its addresses. A full disk must not hold up a stop.
	_ = t.noteLeases(removal.Service.Name, live)
	defer func() { _ = t.noteLeases(removal.Service.Name, nil) }()
	var backends []string
	for _, instance := range live {
		backends = slices.AppendSeq(backends, maps.Values(instance.Backends))
		t.update(instance.ID, func(i *tracked) { i.stopping, i.memo.Stopped = i.stopping+1, true })
		defer t.update(instance.ID, func(i *tracked) { i.stopping-- })
	}
	// A paused instance can neither finish its requests, nor run its hooks, nor end cleanly.
	if err := t.setPaused(ctx, false, live...); err != nil {
		return err
	}
	t.drain(ctx, removal, backends, m)
	return parallel.Each(live, func(instance stack.Instance) error {
		runner := t.driver(instance.Kind)
		if instance.Phase != stack.PhaseRestarting && !instance.OneOff && instance.Kind == removal.Service.Kind() {
			// A failing hook must not make a service impossible to stop.
			if err := driver.RunHooks(ctx, runner, instance, "pre_stop", removal.Service.Compose.PreStop, removal.Reporter); err != nil && ctx.Err() == nil {
				removal.Warn(stack.Reason(err))
			}
		}
		return runner.Stop(ctx, instance.ID, removal.Grace)
	})
}

func (t *Target) removeInstances(ctx context.Context, removal target.Removal, m meanwhile) error {
	if err := t.stopInstances(ctx, removal, m); err != nil {
		return err
	}
	err := parallel.Each(removal.Instances, func(instance stack.Instance) error {
		return t.driver(instance.Kind).Remove(ctx, instance.ID, false)
	})
	if err == nil {
		err = t.dropMounted(ctx, removal)
	}
	if err != nil {
		return err
	}
	return t.forgetVolumes(ctx, removal)
}
