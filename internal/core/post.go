package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// courier returns nil unless someone else applies the stack's objects.
func (r *runner) courier() target.Courier {
	if !r.onCluster() { // whose target may not be open yet
		return nil
	}
	courier, _ := r.target.(target.Courier)
	return courier
}

// shipment is a parcel that has been sent, with a task for each leg of its way.
type shipment struct {
	target.Delivery
	tasks []*task
	// applied closes after the last leg, and never if one fails.
	applied chan struct{}
}

func (op *operation) ship(ctx context.Context, parcel target.Parcel) (*shipment, error) {
	t := op.addTask(stack.Task{Name: "commit", Parent: op.parentTask})
	parcel.Title = op.request.describe() + ": " + op.snapshot().Name + parcel.Title
	parcel.App, parcel.Timeout, parcel.Reporter = op.snapshot().App, cmp.Or(op.request.WaitTimeout, stack.DefaultDeadline), t.reporter()
	delivery, err := op.courier().Send(ctx, parcel)
	if t.settle(err, delivery.Summary) != nil {
		return nil, errors.New(stack.Advice(err))
	}
	s := &shipment{Delivery: delivery, tasks: []*task{t}, applied: make(chan struct{})}
	for _, leg := range delivery.Legs {
		s.tasks = append(s.tasks, op.addTask(stack.Task{Name: leg.Name, Parent: s.lastTask()}))
	}
	return s, nil
}

func (s *shipment) lastTask() int { return s.tasks[len(s.tasks)-1].snapshot().ID }

func (s *shipment) follow(ctx context.Context) error {
	for i, leg := range s.Legs {
		t := s.tasks[i+1]
		if outcome, err := leg.Await(ctx, t.progress); t.settle(err, outcome) != nil {
			return errors.New(stack.Advice(err))
		}
	}
	close(s.applied)
	return nil
}

// recall has a courier remove services, or scale them to 0, so that what is then ended does not come back.
func (op *operation) recall(ctx context.Context, services []string, action plan.Action, all bool) error {
	if op.courier() == nil || len(services) == 0 && !all {
		return nil
	}
	if err := op.persist(ctx); err != nil {
		op.warn(err.Error())
	}
	parcel, records := target.Parcel{All: all}, op.specs(op.view.All())
	for _, name := range slices.Sorted(slices.Values(services)) {
		step := plan.Step{Service: name, Action: action, Reason: "on request"}
		if action == plan.Scale {
			step.Reason, step.Order.Replicas = "it is stopped on request", new(0)
		}
		parcel.Changes = append(parcel.Changes, target.Change{Service: records[name].Spec, Step: step})
	}
	s, err := op.ship(ctx, parcel)
	if err != nil {
		return err
	}
	return s.follow(ctx)
}

// post follows the shipments of one plan, beside its services. Most plans have one.
type post struct {
	// sending lets one parcel go at a time.
	sending   sync.Mutex
	following sync.WaitGroup
	failing   sync.Once
	err       error
}

// wait returns when no shipment is on its way. p may be nil.
func (p *post) wait() error {
	if p == nil {
		return nil
	}
	p.following.Wait()
	return p.err
}

// goesAtOnce is false of a provider, which tutti runs itself, and of what has to wait for its outputs.
func (n *node) goesAtOnce() bool {
	return !n.late && (!n.service.IsProvided() || n.step.Action == plan.Remove)
}

// openPost sends all the steps that need not wait, if there is a courier.
func (c *convergence) openPost(ctx context.Context) error {
	if c.courier() == nil {
		return nil
	}
	if err := c.rescueData(ctx, c.rescues); err != nil {
		return err
	}
	c.post, c.rescues = &post{}, nil
	nodes := slices.DeleteFunc(slices.Clone(c.order), func(n *node) bool { return n.late })
	var changes []target.Change
	for _, n := range nodes {
		changes = append(changes, target.Change{Service: n.service, Step: n.step})
	}
	s, err := c.send(ctx, changes)
	if err != nil {
		return err
	}
	for _, n := range nodes {
		n.shipment = s
	}
	c.stepsParent = s.lastTask()
	return nil
}

func (c *convergence) send(ctx context.Context, changes []target.Change) (*shipment, error) {
	c.post.sending.Lock()
	defer c.post.sending.Unlock()
	parcel := target.Parcel{Changes: changes, Planned: !c.asItIs(), Deadline: c.deadline.at()}
	if c.revision != 0 {
		parcel.Title = fmt.Sprintf(", revision %d", c.revision)
	}
	s, err := c.ship(ctx, parcel)
	if err != nil {
		return nil, err
	}
	c.post.following.Go(func() {
		if err := s.follow(c.halted); err != nil && c.halted.Err() == nil {
			c.post.failing.Do(func() { c.post.err = err })
			c.halt()
		}
	})
	return s, nil
}

// awaitArrival returns when the cluster has a step's change, so that no earlier generation is taken for it. That may
// be before the last leg, which can itself be waiting for these very pods.
func (c *convergence) awaitArrival(ctx context.Context, n *node, change target.Change) (err error) {
	if c.post == nil || n.service.IsProvided() {
		return nil
	}
	if n.shipment == nil {
		if n.shipment, err = c.send(ctx, []target.Change{change}); err != nil {
			return err
		}
	}
	// Some watches are not among those that the last leg has caught up.
	var grace <-chan time.Time
	for name, applied := n.service.Name, n.shipment.applied; ; {
		changed := c.view.ServiceChanged(name)
		if n.shipment.Arrived(name, isClosed(n.shipment.applied)) {
			return nil
		}
		n.task.wait("waiting for Flux")
		select {
		case <-changed:
		case <-applied:
			applied, grace = nil, time.After(5*time.Second)
		case <-grace:
			return &stack.Failure{
				Reason: "Flux has applied the commit, but the cluster does not have it as that says", Transient: true,
				Next: "look for a .sourceignore, an ignore rule or a patch that leaves it out or changes it",
			}
		case <-c.halted.Done():
			return errHalted
		}
	}
}
