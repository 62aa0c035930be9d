package core

import (
	"context"
	"sync"
	"time"

	"tutti/internal/host/background"
	"tutti/internal/target"
)

// routingLag is how long kube-proxy, by default, may put off routing a Service to a pod that has become ready. A
// cluster does not tell when that is done.
const routingLag = time.Second

// awaitRouting keeps the first call of a consumer from being refused by a dependency that has only just come up.
func (x *executor) awaitRouting(n, dependency *node) error {
	if !x.rolls(dependency) || dependency.step.Order.Empty() || !n.step.Starts() || !dependency.state.Up() {
		return nil
	}
	if background.Sleep(x.halted, time.Until(dependency.upAt.Add(routingLag))) != nil {
		return errHalted
	}
	return nil
}

// rolls reports whether a step is a cluster's to carry out.
func (x *executor) rolls(n *node) bool { return x.stack.can.Workloads && !n.service.IsProvided() }

// announce gives a cluster the names of the services that have to wait for their turn. To name an endpoint implies
// no order, and a program such as nginx exits if a name does not resolve when it starts.
func (x *executor) announce(ctx context.Context, nodes []*node) {
	announcer, ok := x.stack.target.(target.Announcer)
	if !ok || x.deliveries != nil { // a commit brings all names at once
		return
	}
	var calls sync.WaitGroup
	for _, n := range nodes {
		if x.rolls(n) && n.step.Order.Apply && (n.late || len(x.dependenciesOf(n)) > 0) {
			calls.Go(func() { announcer.Announce(ctx, n.service) })
		}
	}
	calls.Wait()
}
