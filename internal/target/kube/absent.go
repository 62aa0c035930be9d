package kube

import (
	"context"

	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// These parts of target.Target concern one machine, and have nothing to do on a cluster.

// Place has no port to settle.
func (*Target) Place(context.Context, *stack.Stack, target.PlaceOptions) ([]stack.Notice, error) {
	return nil, nil
}

// Impaired has no gateway or relay to report on.
func (*Target) Impaired(string) string { return "" }

// Stage leaves the whole step to Apply, since a cluster acts on an object as soon as it has it.
func (*Target) Stage(_ context.Context, change target.Change) (plan.Step, error) {
	return change.Step, nil
}

// PinImages need not, since a built image is deployed by its digest.
func (*Target) PinImages(context.Context, []string) error { return nil }

// HostRoute has none.
func (*Target) HostRoute(context.Context) (target.HostRoute, error) {
	return target.HostRoute{Refusal: "a pod cannot reach this machine"}, nil
}

// Bridge has nothing to make, since there is no route.
func (*Target) Bridge(context.Context, stack.Project, []target.Bridge, target.Progress) error {
	return nil
}

// Unbridged has nothing to name.
func (*Target) Unbridged(context.Context, []target.Bridge) ([]string, error) { return nil, nil }

// Divert refuses.
func (*Target) Divert(context.Context, target.Diversion) ([]stack.Detour, error) {
	return nil, stack.Invalidf("a service on a cluster cannot be intercepted; `tutti forward` brings its peers to this machine")
}

// Undivert has nothing to end.
func (*Target) Undivert(context.Context, string) error { return nil }

// Usage refuses.
func (t *Target) Usage(context.Context, []stack.Instance) (map[string]stack.Usage, error) {
	return nil, stack.Invalidf("tutti does not measure pods; `kubectl -n %s top pods` does", t.client.Namespace)
}

// Describe refuses.
func (*Target) Describe(context.Context, stack.Project) (*stack.Stack, []stack.Notice, error) {
	return nil, nil, stack.Invalidf("only a Compose project on a Docker engine can be imported")
}
