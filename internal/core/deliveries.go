package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"tutti/internal/core/journal"
	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// delivery is a commit that has been sent, with a task for each stage of its way.
type delivery struct {
	target.Delivery
	tasks []*journal.Task
	// applied closes after the last stage, and never if one fails.
	applied chan struct{}
}

func (op *operation) commit(ctx context.Context, commit target.Commit) (*delivery, error) {
	t := op.journal.Add(stack.Task{Name: "commit", Parent: op.parentTask})
	commit.Title = op.request.describe() + ": " + op.stack.header().Name + commit.Title
	commit.App, commit.Timeout, commit.Reporter = op.stack.header().App, cmp.Or(op.request.WaitTimeout, stack.DefaultDeadline), t.Reporter()
	sent, err := op.stack.applier().Send(ctx, commit)
	if t.Settle(err, sent.Summary) != nil {
		return nil, errors.New(stack.Advice(err))
	}
	s := &delivery{Delivery: sent, tasks: []*journal.Task{t}, applied: make(chan struct{})}
	for _, stage := range sent.Stages {
		s.tasks = append(s.tasks, op.journal.Add(stack.Task{Name: stage.Name, Parent: s.lastTask()}))
	}
	return s, nil
}

func (s *delivery) lastTask() int { return s.tasks[len(s.tasks)-1].State().ID }

func (s *delivery) follow(ctx context.Context) error {
	for i, stage := range s.Stages {
		t := s.tasks[i+1]
		if outcome, err := stage.Await(ctx, t.Progress); t.Settle(err, outcome) != nil {
			return errors.New(stack.Advice(err))
		}
	}
	close(s.applied)
	return nil
}

// commitEnd removes services from the repository, or scales them to 0 there, so that what is then ended does not come back.
func (x *executor) commitEnd(ctx context.Context) error {
	p := x.plan
	commit := target.Commit{All: p.Goal == plan.GoalDown && p.Ending.EndsStack()}
	for _, name := range slices.Sorted(slices.Values(p.Ending.Whole)) {
		step := plan.Step{Service: name, Action: plan.Remove, Reason: "on request"}
		if x.nodes[name].step.End.Action != plan.Remove {
			step.Action, step.Reason, step.Order.Replicas = plan.Scale, "it is stopped on request", new(0)
		}
		commit.Changes = append(commit.Changes, target.Change{Service: x.nodes[name].service, Step: step})
	}
	if len(commit.Changes) == 0 && !commit.All {
		return nil
	}
	s, err := x.op.commit(ctx, commit)
	if err != nil {
		return err
	}
	return s.follow(ctx)
}

// deliveries follows the deliveries of one plan, beside its services. Most plans have one.
type deliveries struct {
	// sending lets one commit go at a time.
	sending   sync.Mutex
	following sync.WaitGroup
	failing   sync.Once
	err       error
}

// wait returns when no delivery is on its way. p may be nil.
func (p *deliveries) wait() error {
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

// commitSteps sends all the steps that need not wait, if there is an applier.
func (x *executor) commitSteps(ctx context.Context) error {
	if x.stack.applier() == nil {
		return nil
	} else if x.plan.Goal.Ends() {
		return x.commitEnd(ctx)
	}
	if err := x.op.rescueData(ctx, x.rescues); err != nil {
		return err
	}
	x.deliveries, x.rescues = &deliveries{}, nil
	nodes := slices.DeleteFunc(slices.Clone(x.order), func(n *node) bool { return n.late })
	var changes []target.Change
	for _, n := range nodes {
		changes = append(changes, target.Change{Service: n.service, Step: n.step})
	}
	s, err := x.send(ctx, changes)
	if err != nil {
		return err
	}
	for _, n := range nodes {
		n.delivery = s
	}
	x.stepsParent = s.lastTask()
	return nil
}

func (x *executor) send(ctx context.Context, changes []target.Change) (*delivery, error) {
	x.deliveries.sending.Lock()
	defer x.deliveries.sending.Unlock()
	commit := target.Commit{Changes: changes, Planned: !x.asItIs(), Deadline: x.deadline.at()}
	if x.revision != 0 {
		commit.Title = fmt.Sprintf(", revision %d", x.revision)
	}
	s, err := x.op.commit(ctx, commit)
	if err != nil {
		return nil, err
	}
	x.deliveries.following.Go(func() {
		if err := s.follow(x.halted); err != nil && x.halted.Err() == nil {
			x.deliveries.failing.Do(func() { x.deliveries.err = err })
			x.halt()
		}
	})
	return s, nil
}

// awaitArrival returns when the cluster has a step's change, so that no earlier generation is taken for it. That may
// be before the last stage, which can itself be waiting for these very pods.
func (x *executor) awaitArrival(ctx context.Context, n *node, change target.Change) (err error) {
	if x.deliveries == nil || n.service.IsProvided() {
		return nil
	}
	if n.delivery == nil {
		if n.delivery, err = x.send(ctx, []target.Change{change}); err != nil {
			return err
		}
	}
	// Some watches are not among those that the last stage has caught up.
	var grace <-chan time.Time
	for name, applied := n.service.Name, n.delivery.applied; ; {
		changed := x.stack.view.ServiceChanged(name)
		if n.delivery.Arrived(name, isClosed(n.delivery.applied)) {
			return nil
		}
		n.task.Wait("waiting for " + n.delivery.Applier)
		select {
		case <-changed:
		case <-applied:
			applied, grace = nil, time.After(5*time.Second)
		case <-grace:
			return new(n.delivery.Mismatch)
		case <-x.halted.Done():
			return errHalted
		}
	}
}
