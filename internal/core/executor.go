package core

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"tutti/internal/parallel"
	"tutti/internal/plan"
	"tutti/internal/readiness"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// executor carries out the steps of one plan, each as soon as its dependencies allow.
type executor struct {
	op                 *operation
	stack              *controller
	project            stack.Project
	noStart, rollsBack bool
	// waits is false where the steps are done once they are applied.
	waits bool
	// revision is the number that the steps are stored under, or 0.
	revision  int
	nodes     map[string]*node
	order     []*node
	unordered bool
	deadline  deadline
	// readyAt is when all was last seen to be up.
	began, readyAt time.Time
	// runsBefore holds when the instances that were there before had started.
	runsBefore map[string]time.Time
	// rootsStarted closes when the services that wait for nothing have started. The others are staged only
	// then, so that they do not slow down what all of them wait for.
	rootsStarted chan struct{}
	// bridged closes when the relays are there, or bridgeErr says why not.
	bridged   chan struct{}
	bridgeErr error
	// wanted, options and before are what the plan was made from, for the steps that are planned again.
	wanted  *stack.Stack
	options plan.Options
	before  map[string]stack.Record
	// rescues lists the pods whose data is copied to their claims just before they go.
	rescues []stack.Instance
	// post is set where a courier takes the steps, whose tasks then go beneath stepsParent.
	deliveries  *deliveries
	stepsParent int

	// halted ends with the first failure. What is under way then finishes, but nothing new begins.
	halted context.Context
	halt   func()

	failuresMu sync.Mutex
	failures   []*stack.Failure
	// waiting holds the services that gave up on another stack for now.
	waiting []*stack.Failure
}

// node is one service's step.
type node struct {
	step    plan.Step
	service *stack.Service
	task    *task
	// optional is set when others depend on it, and all of them can do without.
	optional bool
	// late is set on a step that is planned again at its turn, and recorded if it had been stored with its
	// revision by then. held is set on one that goes on by itself if this operation leaves it undone.
	late, recorded, held bool
	// bridged is set on containers, which may call a relay as soon as they start.
	bridged bool

	// shipment is the one that has taken its change, if a courier has.
	delivery *delivery
	wait     *readiness.Wait
	// failed is set once its failure has been taken down.
	failed atomic.Bool
	// parts holds the tasks of a chart's workloads.
	parts map[string]*task

	// Each channel closes when the fields below it are final.
	started chan struct{}
	ids     []string
	applied bool
	settled chan struct{}
	state   stack.State
	upAt    time.Time
}

// watchable reports whether the step has brought up something that can go down again.
func (n *node) watchable() bool { return n.state.Up() && !n.failed.Load() }

var errHalted = errors.New("another service failed")

func (op *operation) newExecutor(wanted *stack.Stack, p plan.Plan, options plan.Options) *executor {
	c := &executor{op: op, stack: op.stack, project: wanted.Project, noStart: options.NoStart, waits: !options.NoStart && op.request.Heal == "", nodes: map[string]*node{}, rootsStarted: make(chan struct{})}
	instances := op.stack.view.All()
	c.rollsBack, c.runsBefore = options.Rollback, map[string]time.Time{}
	for _, instance := range instances {
		c.runsBefore[instance.ID] = instance.StartedAt
	}
	records := op.stack.specs(instances)
	var names []string
	for _, step := range p.All() {
		if op.request.Kind == Release && step.Action == plan.Start {
			step.Reason = "it is given back"
		}
		service := cmp.Or(wanted.Services[step.Service], records[step.Service].Spec, &stack.Service{Name: step.Service})
		c.nodes[step.Service] = &node{step: step, service: service, bridged: !service.OnHost() && step.Action != plan.Remove, started: make(chan struct{}), settled: make(chan struct{})}
		names = append(names, step.Service)
	}
	slices.Sort(names)
	order, cycle := stack.Order(names, func(name string) []string { return c.nodes[name].dependencies() })
	if cycle != nil { // only specs of different revisions can form one
		order, c.unordered = names, true
	}
	required := map[string]bool{}
	for _, name := range order {
		n := c.nodes[name]
		c.order = append(c.order, n)
		for _, dependency := range c.dependenciesOf(n) {
			name := dependency.service.Name
			required[name] = required[name] || n.service.Compose.DependsOn[name].Required
			dependency.optional = !required[name]
		}
	}
	if prepared := wanted.Services[options.Prepare]; prepared != nil {
		for name, how := range prepared.Compose.DependsOn {
			if dependency := c.nodes[name]; dependency != nil {
				dependency.optional = !required[name] && !how.Required
			}
		}
	}
	return c
}

// addTasks hangs each service under the dependency that is likely to hold it up longest: the last in order.
func (x *executor) addTasks() {
	for _, n := range x.order {
		state := stack.Task{Name: n.service.Name, Service: n.service.Name, Parent: max(x.op.parentTask, x.stepsParent)}
		describeStep(&state, n.step)
		for _, dependency := range x.dependenciesOf(n) {
			state.Parent = max(state.Parent, dependency.task.state.ID)
		}
		n.task = x.op.addTask(state)
	}
}

func describeStep(task *stack.Task, step plan.Step) {
	task.Step, task.Action, task.Reason, task.Code = string(step.Action)+": "+step.Reason, string(step.Action), step.Reason, string(step.Code)
	if step.Action == plan.Keep {
		task.Step, task.Reason = "", ""
	}
}

func (x *executor) run(ctx context.Context) error {
	if x.began = time.Now(); x.op.request.WaitTimeout > 0 {
		x.deadline.end = x.began.Add(x.op.request.WaitTimeout)
	}
	for _, n := range x.order {
		n.wait = readiness.New(x.rules(n))
	}
	x.halted, x.halt = context.WithCancel(ctx)
	defer x.halt()
	if err := x.commitSteps(ctx); err != nil {
		return err
	}
	x.addTasks()
	// What is being removed may hold a port or a name that a new service needs.
	goesFirst := func(n *node) bool { return n.step.Action == plan.Remove && x.deliveries == nil }
	removals := slices.DeleteFunc(slices.Clone(x.order), func(n *node) bool { return !goesFirst(n) })
	_ = parallel.Range(len(removals), func(i int) error { return x.carryOut(ctx, removals[i]) }) // failures holds the errors

	guarding, stopGuarding := context.WithCancel(x.halted)
	var steps, guards sync.WaitGroup
	nodes := slices.DeleteFunc(slices.Clone(x.order), goesFirst)
	roots := slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool {
		return len(x.dependenciesOf(n)) > 0 || n.late || n.step.Provide || x.stack.can.Workloads
	})
	x.announce(ctx, nodes)
	x.bridged = make(chan struct{})
	steps.Go(func() {
		defer close(x.bridged)
		if x.bridgeErr = x.stack.bridge(ctx, true, x.op.warn); x.bridgeErr != nil && ctx.Err() == nil && !slices.ContainsFunc(nodes, func(n *node) bool { return n.bridged }) {
			x.op.warn(x.bridgeErr.Error())
		}
	})
	for _, n := range nodes {
		steps.Go(func() {
			if x.carryOut(ctx, n) == nil && x.waits && n.watchable() {
				guards.Go(func() { x.guard(guarding, n) })
			}
		})
	}
	for _, n := range roots {
		<-n.started
	}
	close(x.rootsStarted)
	steps.Wait()
	stopGuarding()
	guards.Wait()
	undelivered := x.deliveries.wait()
	if x.waits {
		x.confirm(nodes)
	}

	if err := context.Cause(ctx); err != nil || len(x.failures)+len(x.waiting) == 0 {
		if err = cmp.Or(err, undelivered); err == nil && x.waits {
			return x.rejoin(ctx)
		}
		return err
	}
	if undelivered != nil {
		x.op.warn(undelivered.Error())
	}
	failed := x.op.blame(x.failures, x.waiting...)
	failed.revision = x.revision
	// A service asks for it if it failed, or if its update was left half way by another that did.
	failed.wantsRollback = slices.ContainsFunc(nodes, func(n *node) bool {
		return n.step.Action != plan.Keep && n.step.Rollout.OnFailure == stack.RollBack && n.task.snapshot().Outcome != stack.OutcomeSucceeded
	})
	if slices.ContainsFunc(slices.Concat(x.failures, x.waiting), func(f *stack.Failure) bool { return !x.nodes[f.Service].optional }) {
		return failed
	}
	switch {
	case x.op.request.Plan.Prepare != "":
		x.op.notice(stack.Notice{Service: x.op.request.Plan.Prepare, Message: "it goes ahead although " + failed.Error()})
	case x.op.holds.Load(), x.op.request.RollbackOnFailure, failed.wantsRollback: // these ask for every service, as Compose's --wait does
		return failed
	}
	if undelivered != nil {
		return undelivered
	}
	return x.rejoin(ctx)
}

// carryOut takes one service through its step, and stores how that ended.
func (x *executor) carryOut(ctx context.Context, n *node) error {
	defer close(n.settled)
	err := x.act(ctx, n)
	close(n.started)
	if err == nil && x.waits && n.step.Action != plan.Remove {
		err = x.settle(n)
	}
	if err == nil && x.waits && n.step.Action != plan.Remove {
		if err = x.initServer(ctx, n); err != nil {
			n.state = ""
		}
	}
	if x.endParts(n, err); err == nil {
		err = x.store(n)
	}
	if err != nil {
		x.fail(n, err)
	}
	return err
}

// store notes a step as done, with the instances that fulfilled it.
func (x *executor) store(n *node) error {
	var instances []stack.InstanceRef
	for _, id := range n.ids {
		instance, _ := x.stack.view.Get(id)
		instances = append(instances, stack.InstanceRef{Name: instance.Name, ID: id})
	}
	err := x.stack.write(func(w *writer) {
		if n.step.Action == plan.Remove {
			w.putRecord(n.service.Name, stack.Record{})
		}
		if n.state == stack.Completed && len(n.ids) > 0 {
			w.changeRecord(n.service.Name, func(r *stack.Record) { r.Completed = cmp.Or(r.Digest, "unknown") })
		}
		if x.revision != 0 && (n.step.Action != plan.Keep || n.recorded) {
			w.PutStep(x.stack.id, x.revision, x.stack.applied(n.step, stack.OutcomeSucceeded, instances))
		}
	})
	if err == nil {
		n.task.end(stack.OutcomeSucceeded, x.describeEnd(n))
	}
	return err
}

func (x *executor) describeEnd(n *node) string {
	words := []string{string(n.state)}
	switch {
	case n.step.Action == plan.Remove:
		return "removed"
	case n.step.Intercepted:
		return "intercepted"
	case x.noStart && n.step.Action != plan.Keep && (n.service.Kind() == stack.Resource || n.service.Incomplete()):
		return "not started"
	case x.op.request.Heal != "":
		return "started"
	case x.noStart && n.step.Action == plan.Keep:
		return "unchanged"
	case x.noStart:
		return "created"
	case len(n.ids) == 0 && n.service.Replicas() == 0:
		return "scaled to 0"
	case len(n.ids) > 1:
		words = append(words, text.Count(len(n.ids), "instance"))
	}
	if n.step.Action == plan.Keep {
		words = append(words, "unchanged")
	}
	return strings.Join(words, ", ")
}

func (x *executor) fail(n *node, err error) {
	if errors.Is(err, errHalted) || x.op.ctx.Err() != nil {
		if !isClosed(n.settled) {
			n.task.end(stack.OutcomeSkipped, "")
		}
		return
	}
	n.failed.Store(true)
	if held, ok := errors.AsType[*heldError](err); ok {
		x.hold(n, held)
		return
	}
	if !n.optional {
		x.halt()
	}
	failure := failureOf(n.service.Name, x.stack.manager.home.Explain(err))
	// A call whose answer was lost may have done its work, which is then seen.
	failure.Transient = failure.Transient || isUnreachable(err)
	n.task.say(stack.OutcomeFailed, failure.Reason)
	x.failuresMu.Lock()
	defer x.failuresMu.Unlock()
	if !slices.ContainsFunc(x.failures, func(f *stack.Failure) bool { return f.Service == failure.Service }) {
		x.failures = append(x.failures, failure)
	}
	x.storeProgress(n, stack.OutcomeFailed)
}
