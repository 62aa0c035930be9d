package kube

import (
	"context"

	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/kube/session"
)

var _ target.Attacher = sessions{}

func (s sessions) Stdio(ctx context.Context, instance stack.Instance) (target.Stdio, error) {
	return session.Stdio(ctx, s.client, instance)
}

func (s sessions) Attach(ctx context.Context, instance stack.Instance, streams target.Streams, _ string) (int, error) {
	return session.AttachInstance(ctx, s.client, instance, streams)
}
