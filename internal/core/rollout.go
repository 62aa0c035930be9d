package core

import (
	"context"
	"sync"
	"time"

	"tutti/internal/host/background"
)

// routingLag is how long kube-proxy, by default, may put off routing a Service to a pod that has become ready. A
// cluster does not tell when that is done.
const routingLag = time.Second

// awaitRouting keeps the first call of a consumer from being refused by a dependency that has only just come up.
func (c *convergence) awaitRouting(n, dependency *node) error {
	if !c.rolls(dependency) || dependency.step.Order.Empty() || !n.step.Starts() || !dependency.state.Up() {
		return nil
	}
	if background.Sleep(c.halted, time.Until(dependency.upAt.Add(routingLag))) != nil {
		return errHalted
	}
	return nil
}

// rolls reports whether a step is a cluster's to carry out.
func (c *convergence) rolls(n *node) bool { return c.onCluster() && !n.service.IsProvided() }

// announce gives a cluster the names of the services that have to wait for their turn. To name an endpoint implies
// no order, and a program such as nginx exits if a name does not resolve when it starts.
func (c *convergence) announce(ctx context.Context, nodes []*node) {
	var calls sync.WaitGroup
	for _, n := range nodes {
		if c.rolls(n) && n.step.Order.Apply && (n.late || len(c.dependenciesOf(n)) > 0) {
			calls.Go(func() { c.orchestrator().Announce(ctx, n.service) })
		}
	}
	calls.Wait()
}
