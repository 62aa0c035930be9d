package core

import (
	"cmp"
	"context"
	"slices"
	"time"

	"tutti/internal/core/journal"
	"tutti/internal/core/store"
	"tutti/internal/plan"
	"tutti/internal/resource"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/text"
)

// hasDataElsewhere is true of a resource whose data, if it has any, is in no volume of its stack.
func (p provision) hasDataElsewhere() bool { return p.Begun && !p.Spec.Provider.OwnServer() }

// isCalledAt reports whether an ending calls the provider. As in Compose, a plugin hears of every `stop`, and of every
// `down` of its file; any other resource keeps its data until `down -v`.
func (p provision) isCalledAt(e ending) bool {
	if !p.hasDataElsewhere() || !e.Covers(p.Spec.Name) {
		return false
	}
	request, plugin := e.request, p.Spec.Provider.Kind == stack.Plugin
	return request.Kind == Stop && plugin || request.Kind == Down && e.scope.owns(p.Spec.Name) && (plugin || request.Volumes)
}

// deprovisioned lists the resources that an ending calls on. A renamed service leaves a second record of its bucket,
// which goes with the first.
func (c *controller) deprovisioned(e ending) []provision {
	all := c.allProvisions()
	return slices.DeleteFunc(slices.Clone(all), func(p provision) bool {
		sameBucket := func(other provision) bool {
			return other.Site != nil && other.Site.String() == p.Site.String() && other.isCalledAt(e)
		}
		return !p.isCalledAt(e) && (p.Site == nil || !e.Covers(p.Spec.Name) || !slices.ContainsFunc(all, sameBucket))
	})
}

// planResourceData covers the resources whose data is in no volume of the stack's, and reports whether any stays.
func (c *controller) planResourceData(e ending, buckets bucketDeletions) (steps []plan.ResourceStep, keeps bool) {
	for _, p := range c.allProvisions() {
		if !p.hasDataElsewhere() || !e.Covers(p.Spec.Name) {
			continue
		}
		key := c.manager.provisionKey(p.Spec)
		step := plan.ResourceStep{Kind: plan.Provided, Name: p.Spec.Name, Action: plan.Remove, Reason: "its provider " + p.Spec.Provider.Type + " is told to remove it, with its data"}
		step.Deletes = &plan.Deletion{Kind: plan.Provided, Name: key}
		if !slices.ContainsFunc(e.deprovisioned, func(other provision) bool { return other.Spec == p.Spec }) {
			keeps, step.Action, step.Reason = true, plan.Keep, plan.KeepsData
		} else if p.Spec.Provider.Shared {
			step.Reason = "its data on the shared server " + p.Server + " is deleted"
		} else if bucket, found := buckets[key]; found {
			step.Action, step.Reason = bucket.fate()
			keeps = keeps || bucket.err != nil
		}
		steps = append(steps, step)
	}
	return steps, keeps
}

// deprovision calls the providers of one service. A failure is reported at the operation's end, so that it does not
// keep the rest of the stack from going.
func (op *operation) deprovision(ctx context.Context, called []provision, service string, t *journal.Task) {
	for _, p := range called {
		var err error
		switch {
		case p.Spec.Name != service:
		case op.request.Kind == Down:
			err = op.drop(ctx, p, t)
		default:
			_, err = op.callProvider(ctx, resource.Stop, p.Spec, t)
		}
		if err != nil {
			op.deprovisionFailed(t, failureOf(service, err))
		}
	}
}

// needyProviders names the resources whose providers are about to hear `down -v`, and lack what they depend on.
func (c *controller) needyProviders(e ending) (needy []string) {
	for _, p := range e.deprovisioned {
		_, blocked := c.blockerOf(p.Spec)
		lacks := slices.ContainsFunc(p.Spec.Dependencies(), func(name string) bool { return !c.verdict(name).State.OK() })
		if p.Spec.Provider.Kind == stack.Declared && (lacks || blocked || len(p.Spec.Uses) > 0 && c.record(p.Spec.Name).Idle) {
			needy = append(needy, p.Spec.Name)
		}
	}
	return needy
}

// revivalTimeout is short, since `down -v` is what people run on a stack that does not come up.
const revivalTimeout = 20 * time.Second

// reviveForProviders starts what the providers that are about to hear `down -v` depend on, as the last revision
// had it, except for jobs. They are called even if that fails, since they may not need it.
func (op *operation) reviveForProviders(ctx context.Context, needy []string) error {
	t := op.journal.Add(stack.Task{Name: "what " + text.List(needy) + " may need"})
	op.parentTask = t.State().ID
	t.Progress("starting")
	last, err := op.stack.asAt(latest(op.stack.allRevisions()).Number)
	if err == nil {
		needed := last.Only(needy)
		last = needed.Filter(func(name string) bool { return !needed.Services[name].IsJob() })
		err = cmp.Or(op.stack.write(func(w *writer) { w.changeHeader(func(header *store.Stack) { header.Down = false }) }), op.place(ctx, last))
	}
	if err == nil {
		op.request.WaitTimeout = revivalTimeout
		op.startStacks(ctx, last.Uses(), op.stack.revivable(last.Uses()))
		if err = op.awaitSupport(ctx, last.Name); err == nil {
			err = op.apply(ctx, towards(last, plan.Options{NoRecreate: true}))
		}
		err, op.cancelStackStarts = op.awaitStacks(err), nil
	}
	if op.parentTask = 0; t.Settle(err, "started") != nil {
		op.journal.Change(func(state *stack.Operation) { state.Diagnosis = nil })
	}
	return context.Cause(ctx)
}

// drop ends a resource for good. One that cannot be dropped is remembered, so that the next `down` tries again.
func (op *operation) drop(ctx context.Context, p provision, t *journal.Task) (err error) {
	spec := new(*p.Spec)
	if op.keepsData.Load() && spec.Provider.Kind != stack.Plugin {
		t.End(stack.OutcomeSkipped, "kept")
		return nil
	}
	if !op.lists(plan.Provided, op.stack.manager.provisionKey(spec)) {
		if p.Site != nil { // the plan spares one that is someone else's by now
			op.journal.Notice(stack.Notice{Service: spec.Name, Message: notOurs(p.Site)})
			return op.stack.forget(spec)
		}
		t.End(stack.OutcomeSkipped, "kept")
		return nil
	}
	defer func() {
		if err != nil && op.request.Volumes && len(spec.Compose.DependsOn) > 0 && !op.keepsData.Swap(true) {
			op.journal.Warn("the remaining data is kept, since the provider of " + spec.Name + " may need it to try again")
		}
	}()
	if spec.IsCloudBucket() {
		return op.dropBucket(ctx, p, t)
	}
	if spec.Provider.Shared {
		server, instance, err := op.startSharedServer(ctx, spec, t)
		if err != nil {
			return err
		}
		t.Progress("dropping its database")
		if err := server.administer(ctx, instance, *p.Account, p.Account.Evict(spec.Provider.Type)); err != nil {
			return err
		}
		return op.stack.forget(spec)
	}

	// The options say what was made, but the provider is the file's as it is now, which may have been fixed.
	if now := op.resourceInFile(spec.Name); now != nil && op.stack.manager.provisionKey(now) == op.stack.manager.provisionKey(spec) {
		spec.Provider, spec.Image, spec.Rendering = new(*now.Provider), now.Image, now.Rendering
		spec.Provider.Options = p.Spec.Provider.Options
	}
	if values, err := op.stack.newWiring(ctx, nil).Supply(spec, false); err == nil && !spec.WithSupplied(values).Incomplete() {
		spec.Supplied = values
	}
	// What is half dropped has to be provided again.
	if err := op.stack.changeProvision(spec, func(p *provision) { p.Done = "" }); err != nil {
		return err
	}
	if err := op.persist(ctx); err != nil {
		op.journal.Warn(err.Error()) // which must not stand in the way of what would free a quota
	}
	if spec.Image != "" {
		if spec.ImageID, err = op.stack.target.ResolveImage(ctx, op.stack.header().Project, spec, target.ImageOptions{Env: op.request.Env, Progress: t.Progress}); err != nil {
			return err
		}
	}
	if _, err := op.callProvider(ctx, resource.Down, spec, t); err != nil {
		return err
	}
	return op.stack.forget(spec)
}

// resourceInFile returns nil if the request has no file, or one that the target refuses.
func (op *operation) resourceInFile(name string) *stack.Service {
	if !op.stack.can.Workloads {
		return op.request.Resources[name]
	}
	if op.request.Stack == nil || op.request.Stack.Services[name] == nil {
		return nil
	}
	file := cloneStack(op.request.Stack)
	if op.stack.render(file) != nil {
		return nil
	}
	return file.Services[name]
}

func (c *controller) forget(spec *stack.Service) error {
	return c.changeProvision(spec, func(p *provision) { *p = provision{} })
}

// settleProvisions ends `down`. With -v it forgets the credentials whose data has gone with the volumes, and
// without, it says what is kept. It reports whether any data is left.
func (op *operation) settleProvisions(e ending, left target.Leftovers) (kept bool, err error) {
	for _, p := range op.stack.allProvisions() {
		switch own := p.Spec.Provider.OwnServer(); {
		case !e.Covers(p.Spec.Name):
		case own && slices.Contains(slices.Concat(left.Volumes, left.Held), op.stack.volumeOf(p)):
		case op.dropsData() && e.scope.owns(p.Spec.Name) && (own || !p.Begun):
			err = cmp.Or(err, op.stack.forget(p.Spec))
		case p.hasDataElsewhere():
			kept = true
			op.journal.Change(func(state *stack.Operation) { state.KeptResources = append(state.KeptResources, p.Spec.Name) })
		}
	}
	return kept, err
}

func (c *controller) volumeOf(p provision) string {
	return resource.VolumeName(c.header().Name, p.Spec.Name, p.Spec.Provider.Type)
}

func (op *operation) deprovisionFailed(t *journal.Task, failure *stack.Failure) {
	t.Say(stack.OutcomeFailed, failure.Reason)
	if !slices.ContainsFunc(op.stack.allProvisions(), func(p provision) bool { return p.Site != nil && p.Spec.Name == failure.Service }) || failure.Next == "" {
		failure.Next = "fix that, then run the same command again" // a cloud's error has its own hint
	}
	op.journal.Change(func(state *stack.Operation) {
		state.Diagnosis = &stack.Diagnosis{Causes: append(stack.Value(state.Diagnosis).Causes, stack.Cause{State: stack.Failed, Failure: *failure})}
	})
}

// deprovisionError reports the calls of providers that have failed.
func (op *operation) deprovisionError() error {
	diagnosis := op.journal.Diagnosis()
	if diagnosis == nil {
		return nil
	}
	failed := &failedError{}
	for _, cause := range diagnosis.Causes {
		failed.failures = append(failed.failures, &cause.Failure)
	}
	return failed
}
