package kube

import (
	"context"
	"errors"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"tutti/internal/host/proc"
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
	var table strings.Builder
	// cat fails on tcp6 where IPv6 is off, so its output counts and not how it ended.
	_, _ = t.Exec(ctx, instance, target.Command{Args: []string{"cat", "/proc/net/tcp", "/proc/net/tcp6"}}, target.Streams{Out: &table})
	return stack.Listening{Any: target.ListensBeyondLoopback(proc.ParseListeners(table.String()), declared...)}
}
