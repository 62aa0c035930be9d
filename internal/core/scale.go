package core

import (
	"context"
	"maps"
	"slices"

	"tutti/internal/plan"
	"tutti/internal/stack"
)

func (c *controller) checkScale(_ context.Context, request *Request) error {
	_, err := c.scaled(request.Replicas)
	return err
}

// desireScale adds no revision: it lasts only until the next `up`.
func (op *operation) desireScale(context.Context) (desired, error) {
	wanted, err := op.stack.scaled(op.request.Replicas)
	return towards(wanted, plan.Options{NoRecreate: true, OnlyNew: true}), err
}

// scaled returns the stack with other numbers of replicas.
func (c *controller) scaled(replicas map[string]int) (*stack.Stack, error) {
	names := slices.Sorted(maps.Keys(replicas))
	if err := c.checkSelection(Ref{}, names, 0); err != nil {
		return nil, err
	}
	specs := map[string]*stack.Service{}
	for _, name := range names {
		record := c.record(name)
		if record.Spec == nil || record.Digest == "" && record.Spec.ImageID == "" || c.header().Down {
			return nil, stack.Invalidf("%s has not been started by tutti; `tutti up --scale %s=%d` does both", name, name, replicas[name])
		}
		if record.Spec.Provider != nil {
			return nil, stack.Invalidf("%s is a resource, which has no replicas", name)
		}
		if err := c.checkNotIntercepted([]string{name}); err != nil {
			return nil, err
		}
		if record.Spec.Incomplete() {
			return nil, stack.Invalidf("%s is still waiting for what it consumes; `tutti why %s` says more", name, name)
		}
		// While the import is the last revision no update has begun, and an interrupted `scale` may have yet to adopt some.
		outdated := func(i stack.Instance) bool {
			return i.Digest != record.Digest && (i.Digest != "" || !latest(c.allRevisions()).Imported)
		}
		if record.Digest != "" && !c.can.Workloads && slices.ContainsFunc(c.view.Replicas(name), outdated) {
			return nil, stack.Invalidf("%s is in the middle of an update; finish that with `tutti up`, or undo it with `tutti rollback`", name)
		}
		specs[name] = record.Spec.WithReplicas(replicas[name])
		if err := specs[name].CheckReplicas(); err != nil {
			return nil, err
		}
	}
	return c.stackOf(specs), nil
}
