package core

import (
	"cmp"
	"context"
	"errors"

	"tutti/internal/core/journal"
	"tutti/internal/readiness"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// applyChart watches over helm, which waits for a chart's hooks and cannot say what holds one up.
func (x *executor) applyChart(ctx context.Context, n *node, change target.Change) error {
	name := n.service.Name
	abandoned := stack.Value(x.stack.view.Workload(name)).Installing
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	applied := make(chan error, 1)
	go func() {
		defer cancel()
		_, err := x.stack.target.Apply(ctx, change)
		applied <- err
	}()
	// Hooks are jobs, and get their time.
	rules := x.rules(n)
	rules.Allowed = cmp.Or(n.service.Tutti.ReadyTimeout, x.op.request.WaitTimeout, stack.LongDeadline)
	_, _, err := x.await(ctx, n, waiter{Wait: readiness.New(rules), guards: true, observe: func(workload *stack.Workload) *stack.Workload {
		if workload != nil && workload.Installing != 0 && workload.Installing != abandoned {
			return workload
		}
		// What there is says nothing of the revision to come.
		return &stack.Workload{Service: name, Verdict: stack.Verdict{State: stack.Starting, Reason: "helm has not finished"}}
	}})
	cancel()
	if helm := <-applied; errors.Is(err, errHalted) {
		return helm
	}
	return err
}

// showParts gives each workload of a release a task under the service's. over ends those that are up.
func (x *executor) showParts(n *node, workload *stack.Workload, over bool) {
	for _, part := range stack.Value(workload).Parts {
		if n.parts == nil {
			n.parts = map[string]*journal.Task{}
		}
		if n.parts[part.Service] == nil {
			n.parts[part.Service] = x.op.journal.Add(stack.Task{Name: part.Service, Parent: n.task.State().ID})
		}
		switch t := n.parts[part.Service]; {
		case part.State == stack.Completed, part.State.OK() && over:
			t.End(stack.OutcomeSucceeded, string(part.State))
		case !t.State().Outcome.Final():
			detail := part.Describe()
			if part.State == stack.Starting {
				detail = cmp.Or(part.Reason, detail)
			}
			t.Progress(detail)
		}
	}
}

// endParts leaves no task of a release's open. A hook is no part any more once helm has got past it.
func (x *executor) endParts(n *node, err error) {
	for name, t := range n.parts {
		if err == nil {
			t.End(stack.OutcomeSucceeded, string(stack.Completed))
		} else if failure, ok := errors.AsType[*stack.Failure](err); ok && failure.Part == name {
			t.End(stack.OutcomeFailed, failure.PartReason)
		} else {
			t.End(stack.OutcomeSkipped, "")
		}
	}
}
