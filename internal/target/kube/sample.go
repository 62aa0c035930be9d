package kube

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/kube/session"
)

// Sample implements target.Sampler.
func (t *Target) Sample(ctx context.Context, instance stack.Instance) (stack.Sample, error) {
	sample, err := target.SampleInside(ctx, t, instance)
	if _, noShell := errors.AsType[*session.MissingError](err); noShell || apierrors.IsForbidden(err) {
		err = errors.ErrUnsupported
	}
	return sample, err
}

// Listening implements target.Sampler.
func (t *Target) Listening(ctx context.Context, instance stack.Instance) stack.Listening {
	declared := instance.TCPPorts()
	if len(declared) == 0 {
		return stack.Listening{}
	}
	listeners, _ := target.ListenersInside(ctx, t, instance)
	return stack.Listening{Any: target.ListensBeyondLoopback(listeners, declared...)}
}
