package core

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"syscall"

	"tutti/internal/host/proc"
	"tutti/internal/parallel"
	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// inReverse does something to the instances of each service once it has been done to its dependents, and
// parts with resources in the same order. A failure holds up nothing else.
func (op *operation) inReverse(ctx context.Context, e ending, partings map[string][]parting, done string, do func(target.Removal) error) error {
	records, groups := op.stack.specs(op.stack.view.All()), e.groups()
	if err := op.persist(ctx); err != nil {
		op.warn(err.Error()) // which must not stand in the way of what would free a quota
	}
	for name, parts := range partings {
		if _, listed := groups[name]; !listed {
			groups[name] = nil
		}
		if records[name].Spec == nil {
			records[name] = stack.Record{Spec: parts[0].spec}
		}
	}
	names, users := slices.Sorted(maps.Keys(groups)), dependents(records, always)
	order, cycle := stack.Order(names, users)
	if cycle != nil || op.request.Kind == Kill {
		order, users = names, func(string) []string { return nil }
	}
	finished, tasks := map[string]chan struct{}{}, map[string]*task{}
	for _, name := range order {
		finished[name], tasks[name] = make(chan struct{}), op.addTask(stack.Task{Name: name, Service: name})
	}
	return parallel.Range(len(order), func(i int) error {
		name := order[i]
		defer close(finished[name])
		for _, user := range users(name) {
			if event := finished[user]; event != nil && !isClosed(event) {
				tasks[name].wait("waiting for " + user)
				<-event
			}
		}
		if err := context.Cause(ctx); err != nil {
			return err
		}
		removal := e.removal(name, records, groups[name])
		removal.Grace, removal.Drop, removal.Reporter = op.request.Grace, op.listedData(), tasks[name].reporter()
		err := do(removal)
		for _, part := range partings[name] {
			// It is told at the end, so that it does not keep the rest of the stack from going.
			if err := part.do(tasks[name]); err != nil {
				op.partingFailed(tasks[name], failureOf(name, err))
			}
		}
		if tasks[name].settle(err, done) != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return nil
	})
}

// refreshPartly lists afresh, and returns apart the error of a runtime that cannot be asked, so that the
// operation can do what it can before it fails.
func (c *controller) refreshPartly(ctx context.Context, request Request) (unreachable, err error) {
	if err = c.refresh(ctx); isUnreachable(err) {
		return err, nil
	} else if err != nil || c.can.Workloads {
		return nil, err
	}
	choose := c.toStop
	if request.Kind == Down {
		choose = c.toTakeDown
	}
	for _, instance := range choose(request).instances {
		if instance.Unknown != "" {
			return &stack.UnreachableError{Message: instance.Name + " is left as it is: " + instance.Unknown}, nil
		}
	}
	return nil, nil
}

// markIdle stores that the user wants services not to run, before they are stopped.
func (op *operation) markIdle(services []string) error {
	if len(services) == 0 {
		op.stack.expected.Clear()
		services = slices.Collect(maps.Keys(op.stack.allRecords()))
	}
	return op.stack.write(func(w *writer) {
		for _, name := range services {
			w.changeRecord(name, rest)
		}
	})
}

// stop carries out `stop` and `kill`.
func (op *operation) stop(ctx context.Context) error {
	unreachable, err := op.stack.refreshPartly(ctx, op.request)
	if err != nil {
		return err
	}
	request := op.request
	e := op.stack.toStop(request)
	if request.Kind == Stop || isKill(request.Signal) {
		if err := op.checkEnding(ctx, e.instances); err != nil {
			return err
		}
	}
	if request.endsServices() {
		_ = op.markIdle(request.Services) // on a full disk, the instances themselves still show that they were stopped
	}
	if err := op.commitEnd(ctx, e.whole, plan.Scale, false); err != nil {
		return err
	}
	e.instances = op.stack.toStop(request).instances // a courier has ended some
	if request.Kind == Kill {
		err = op.inReverse(ctx, e, nil, "sent "+request.Signal, func(r target.Removal) error {
			r.Action, r.Signal = plan.Kill, request.Signal
			return op.stack.target.End(ctx, r)
		})
	} else {
		err = op.inReverse(ctx, e, op.partings(ctx, e), "stopped", func(r target.Removal) error { r.Action = plan.Stop; return op.stack.target.End(ctx, r) })
	}
	return cmp.Or(err, unreachable, op.stack.bridge(ctx, false, op.warn), op.partingError())
}

func isKill(name string) bool {
	signal, _ := proc.ParseSignal(name) // admit has checked it
	return signal == syscall.SIGKILL
}

func (op *operation) removeInstances(ctx context.Context, e ending, partings map[string][]parting) error {
	op.change(func(state *stack.Operation) {
		for _, instance := range e.instances {
			for _, mount := range instance.Mounts {
				if mount.Anonymous && !op.lists(plan.Volume, mount.Source) {
					state.KeptVolumes = append(state.KeptVolumes, fmt.Sprintf("%s (anonymous, from %s at %s)", mount.Source, instance.Name, mount.Target))
				}
			}
		}
	})
	return op.inReverse(ctx, e, partings, "removed", func(r target.Removal) error { r.Action = plan.Remove; return op.stack.target.End(ctx, r) })
}

// remove carries out `rm`.
func (op *operation) remove(ctx context.Context) error {
	if err := op.stack.refresh(ctx); err != nil {
		return err
	}
	if err := op.stack.checkEphemeral(ctx, op.request); err != nil {
		return err
	}
	e := op.stack.toRemove(op.request)
	if len(e.instances) == 0 {
		return nil
	}
	if err := cmp.Or(op.planDeletions(ctx, e, true), op.checkConfirmed(op.deletions)); err != nil {
		return err
	}
	all := stack.Replicas(op.stack.view.All())
	if err := op.stack.write(func(w *writer) {
		for name, removed := range stack.Replicas(e.instances) {
			if !op.stack.replaces(e, name) {
				w.changeRecord(name, func(r *stack.Record) { shrink(r, all[name], removed) })
			}
		}
	}); err != nil {
		return err
	}
	if err := op.commitEnd(ctx, e.whole, plan.Remove, false); err != nil {
		return err
	}
	return cmp.Or(op.removeInstances(ctx, e, nil), op.stack.bridge(ctx, false, op.warn))
}
