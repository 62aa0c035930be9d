package core

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"tutti/internal/core/journal"
	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// heldError ends a step that goes on by itself when another stack's service is there.
type heldError struct{ blocker }

func (e *heldError) Error() string { return "waiting for " + e.String() }

// markLate says whether a step is planned again when its turn comes, because what is supplied to it may differ by then.
func (x *executor) markLate(n *node) {
	kind := x.op.request.Kind
	if n.step.Action == plan.Remove || n.step.Intercepted || x.keepsValues(n) {
		return
	}
	_, blocked := x.stack.blockerOf(n.service)
	n.late = x.awaitsValues(n.service) || x.awaitsFiles(n)
	for _, dependency := range n.after {
		n.late = n.late || n.mayChangeWith(dependency)
		blocked = blocked || dependency.held
	}
	// What tutti has begun by itself, it also finishes if a command gets in between.
	n.held = !x.plan.NoStart && (blocked || kind == Rewire || kind == Release)
}

// keepsValues is true of a step that takes a service with the values that it has.
func (x *executor) keepsValues(n *node) bool {
	return n.step.Bystander != nil || x.plan.OnlyNew || x.op.request.Heal != ""
}

// mayChangeWith reports whether a dependency's step can still change what this one has to do.
func (n *node) mayChangeWith(dependency *node) bool {
	follows := dependency.service.Kind() == stack.Resource || n.service.Compose.DependsOn[dependency.service.Name].Restart
	return dependency.step.Provide || dependency.late && follows
}

func (x *executor) awaitsValues(service *stack.Service) bool {
	return service.Incomplete() || len(service.Uses) > 0 || x.asItIs() && len(service.Supplied) > 0
}

// consumesLate is false of a step that is late only because it follows another.
func (x *executor) consumesLate(n *node) bool {
	if x.keepsValues(n) {
		return false
	}
	return len(n.step.Follows) == 0 || x.awaitsValues(n.service) || x.awaitsFiles(n) || slices.ContainsFunc(x.declaredDependencies(n), func(dependency *node) bool {
		return dependency.service.Kind() == stack.Resource || n.mayChangeWith(dependency)
	})
}

// asItIs is true of `start` and `restart`, which change a service only if what it consumes has changed.
func (x *executor) asItIs() bool { return x.plan.Goal != plan.GoalUp }

// bind waits for what a late step consumes, and plans it again with the values and addresses that there are now.
func (x *executor) bind(ctx context.Context, n *node) (*stack.Service, error) {
	service, step := n.service, n.step
	if x.consumesLate(n) {
		var err error
		if service, err = x.bindValues(ctx, n); err != nil {
			return nil, err
		}
	}
	return service, x.follow(n, step)
}

func (x *executor) bindValues(ctx context.Context, n *node) (*stack.Service, error) {
	name := n.service.Name
	h, blocked := x.stack.blockerOf(n.service)
	switch {
	case !blocked, x.plan.NoStart:
	case x.op.stackStarts[h.Stack] == nil && n.step.Action == plan.Keep && (!h.absent || x.asItIs()): // it runs as it should
	case x.op.stackStarts[h.Stack] == nil && x.asItIs() && !h.Wait: // its last values will do
	default:
		if err := x.op.awaitUses(x.halted, n.service, n.task); err != nil {
			return nil, err
		}
	}
	values, err := x.stack.newWiring(ctx, x.plan.Wanted).Supply(n.service, false)
	if err != nil {
		return nil, errors.New(err.Error()) // too late to be an error of the input that changed nothing
	}
	service := x.withCurrentFiles(n, n.service.WithSupplied(values))
	if x.asItIs() && (service.Incomplete() || maps.Equal(values, n.service.Supplied)) {
		return n.service, nil
	}
	if service.Incomplete() {
		return service, nil
	}
	x.noteOverridden(n, service)
	if service.Kind() == stack.Resource {
		return service, x.bindResource(n, service)
	}

	d, observed := x.plan.desired, plan.Observed{Records: x.plan.observed.Records}
	d.Wanted, d.Resupplied, d.RemoveOrphans, d.Prepare = x.stack.stackOf(map[string]*stack.Service{name: service}), nil, false, ""
	if x.asItIs() && !maps.Equal(values, observed.Records[name].Spec.Supplied) {
		d.Resupplied = []string{name}
	}
	restarts := false
	for _, dependency := range x.declaredDependencies(n) {
		if restarts = restarts || dependency.late; dependency.step.Bounces {
			observed.Bounced = append(observed.Bounced, dependency.service.Name)
		}
	}
	if maps.Equal(values, n.service.Supplied) && slices.Equal(service.Files, n.service.Files) && !restarts {
		return n.service, nil
	}
	p, err := x.op.planFrom(ctx, d, observed)
	if err == nil {
		err = x.op.checkAgreed(p)
	}
	if err != nil {
		return nil, err
	}
	n.replan(p.All()[0])
	record := p.intent(observed.Records)[name]
	record.Hold(n.held)
	return service, x.op.writeIntent(func(w *writer) { w.putRecord(name, record) })
}

// noteOverridden warns where a plugin's variable takes the place of the file's, which no other resource's does.
func (x *executor) noteOverridden(n *node, service *stack.Service) {
	isPlugin := func(d *node) bool { return d.service.Provider != nil && d.service.Provider.Kind == stack.Plugin }
	if !slices.ContainsFunc(x.declaredDependencies(n), isPlugin) {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(service.Supplied)) {
		written, declared := service.Compose.Environment[key]
		if _, meant := service.Tutti.Environment[key]; declared && !meant && stack.Value(written) != service.Supplied[key] {
			x.op.journal.Notice(stack.Notice{Service: service.Name, Field: "environment." + key, Message: "a provider overrides environment variable " + key})
		}
	}
}

// bindResource runs a provider for what it consumes only if that has really changed.
func (x *executor) bindResource(n *node, service *stack.Service) error {
	switch anew := x.stack.consumesAnew(service, x.op.request) && !x.plan.NoStart; {
	case anew && !n.step.Provide:
		n.replan(plan.Step{Service: service.Name, Action: consumedChange.Action, Code: plan.Consumes, Reason: consumedChange.Reason, Provide: true})
	case !anew && n.step.Code == plan.Consumes:
		n.replan(plan.Step{Service: service.Name, Action: plan.Keep})
	}
	return x.stack.write(func(w *writer) { w.changeRecord(service.Name, func(r *stack.Record) { r.Spec = service }) })
}

func (n *node) replan(step plan.Step) {
	step.Follows, step.KeepsAddress, step.Alongside = n.step.Follows, n.step.KeepsAddress, n.step.Alongside
	n.recorded, n.step = n.recorded || n.step.Action != plan.Keep, step
	n.task.Change(func(state *stack.Task) { describeStep(state, step) })
}

// hold leaves a step for later. It is no failure of the service, and stops none but its dependents.
func (x *executor) hold(n *node, held *heldError) {
	n.task.Say(stack.OutcomeFailed, held.Error())
	x.failuresMu.Lock()
	defer x.failuresMu.Unlock()
	x.waiting = append(x.waiting, &stack.Failure{Service: n.service.Name, Reason: held.Error()})
}

func unprovided(service *stack.Service) error {
	if file, unmade := service.UnmadeFile(); unmade {
		return &stack.Failure{Reason: file.Field() + ": " + text.Escape(file.Path) + " does not exist, and no job has made it", Next: "create it, or correct the path"}
	}
	var variables []string
	for _, key := range slices.Sorted(maps.Keys(service.Supplied)) {
		if service.Supplied[key] == stack.Later {
			variables = append(variables, key)
		}
	}
	return &stack.Failure{Reason: "no value is known for " + text.List(variables) + ", since what supplies it has not been started", Next: "tutti up"}
}

// awaitUses waits until nothing in another stack blocks a consumer. While that stack is at work on the very
// service, its own deadlines stand in for the default one.
func (op *operation) awaitUses(ctx context.Context, consumer *stack.Service, t *journal.Task) error {
	began, limit := time.Now(), cmp.Or(op.request.WaitTimeout, consumer.Tutti.ReadyTimeout)
	for {
		changedAny := op.stack.manager.anyChange.Wait()
		h, blocked := op.stack.blockerOf(consumer)
		if !blocked {
			return nil
		}
		other, allowed := op.stack.other(h.Stack), cmp.Or(limit, stack.DefaultDeadline)
		atWork := other.converging() != nil && other.record(h.Service).Spec != nil
		var starting <-chan struct{}
		if s := op.stackStarts[h.Stack]; s != nil && !isClosed(s.done) {
			starting, atWork = s.done, atWork || other.converging() == nil || other.header().Down
		} else if s != nil && s.err != nil && !atWork {
			allowed = 0
		}
		if atWork {
			allowed = cmp.Or(limit, stack.LongDeadline)
		} else if h.State == stack.Failed {
			allowed = 0
		}
		left := allowed - time.Since(began)
		if left <= 0 {
			return &heldError{h}
		}
		if t.Wait("waiting for " + h.String()); h.State == stack.Starting {
			left = min(left, stack.SettleTime) // one with no check comes up by time alone
		}
		select {
		case <-changedAny:
		case <-starting:
		case <-time.After(left):
		case <-ctx.Done():
			return errHalted
		}
	}
}
