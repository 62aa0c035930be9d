package kube

import (
	"context"

	"tutti/internal/stack"
	"tutti/internal/target"
)

// RunTask implements target.Target.
func (t *Target) RunTask(context.Context, target.OneOff, target.Streams, target.Progress) (int, error) {
	return 0, stack.Invalidf("a provider cannot run on a cluster")
}
