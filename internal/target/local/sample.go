package local

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"tutti/internal/host/proc"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// Sample implements target.Sampler.
func (t *Target) Sample(ctx context.Context, instance stack.Instance) (stack.Sample, error) {
	switch {
	case instance.Kind == stack.Process, proc.InContainer(instance.PID, instance.ID):
		load, err := proc.FamilyLoad(instance.PID)
		return stack.Sample{At: time.Now(), CPU: load.CPU, Runnable: load.Runnable}, err
	case t.docker() == nil:
		return stack.Sample{}, errors.ErrUnsupported
	}
	return target.SampleInside(ctx, t, instance)
}

// Listening implements target.Sampler.
func (t *Target) Listening(ctx context.Context, instance stack.Instance) (found stack.Listening) {
	for _, endpoint := range slices.Sorted(maps.Keys(instance.Backends)) {
		if problem := t.accepts(ctx, instance, endpoint); problem == "" {
			found.Any = true
		} else if found.Closed == "" {
			found.Closed = "its endpoint " + endpoint + " is closed: " + problem
		}
	}
	if declared := instance.TCPPorts(); !found.Any && len(declared) > 0 && instance.Kind == stack.Container && t.docker() != nil {
		listeners, _, _ := t.docker().Listeners(ctx, instance)
		found.Any = target.ListensBeyondLoopback(listeners, declared...)
	}
	return found
}
