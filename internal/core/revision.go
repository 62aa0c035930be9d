package core

import (
	"cmp"
	"context"
	"slices"
	"time"

	"tutti/internal/plan"
	"tutti/internal/secret"
	"tutti/internal/stack"
)

// storeIntent writes the wanted specs and their revision in one transaction, before anything is done. It returns
// the number of the revision that the plan works on, or 0 if it only repeats one that has succeeded.
func (x *executor) storeIntent(wanted *stack.Stack, p plan.Plan, options plan.Options, revision *stack.Revision) (number int, err error) {
	op := x.op
	replicas, defined := stack.Replicas(op.stack.view.All()), set(slices.Concat(wanted.Names(), wanted.Unselected))
	records, specs, bystanders := op.stack.allRecords(), map[string]*stack.Service{}, map[string]stack.Record{}
	for _, step := range p.All() {
		if step.Action != plan.Remove {
			record := intend(records[step.Service], wanted.Services[step.Service], step, replicas[step.Service], options)
			record.Held = record.Pending && x.nodes[step.Service].held
			records[step.Service], specs[step.Service] = record, record.Spec.WithSupplied(nil)
		}
	}
	for name, record := range records {
		if !defined[name] && len(replicas[name]) == 0 && op.stack.view.Workload(name) == nil {
			// Another file's `once` job has had its effect on data that is still there.
			if !record.DoneForGood() || !hasOtherFile(op.stack.projectOf(name), wanted.Project) {
				records[name] = stack.Record{}
			}
		} else if defined[name] && specs[name] == nil {
			bystanders[name] = record
		}
	}
	// A record may hold a failed intent or a passing scale, neither of which belongs in another command's revision.
	base := cmp.Or(stack.Value(revision).RollbackOf, op.stack.servingRevision(latest(op.stack.allRevisions()).Number+1))
	unsettled := false
	if len(bystanders) > 0 && revision != nil {
		earlier, err := op.stack.manager.store.Specs(op.stack.id, base)
		if err != nil {
			return 0, err
		}
		for name, record := range bystanders {
			unsettled = unsettled || record.Failure != nil || record.Pending
			if earlier[name] != nil {
				specs[name] = earlier[name]
			}
		}
	}
	digest, downAt := stack.DigestOf(specs), op.stack.header().DownAt

	err = op.writeIntent(func(w *writer) {
		for name, record := range records {
			w.putRecord(name, record)
		}
		last := latest(w.revisions)
		repeatsBase := slices.ContainsFunc(w.revisions, func(r stack.Revision) bool { return r.Number == base && r.Digest == digest })
		switch {
		case revision == nil, len(p.All()) == 0:
			return
		case last.Digest == digest && last.Number > downAt && (last.Outcome == stack.OutcomeInterrupted || last.Outcome == stack.OutcomeCreated):
			number = last.Number
			w.changeRevision(number, func(r *stack.Revision) { r.Outcome, r.Operation = stack.OutcomeRunning, op.id })
		case repeatsBase && revision.RollbackOf == 0 && (last.Number == base || unsettled):
			if !slices.Equal(last.Requires, wanted.Requires) && last.Number == base {
				w.changeRevision(base, func(r *stack.Revision) { r.Requires = wanted.Requires })
			}
			return
		default:
			number = last.Number + 1
			revision.Number, revision.Outcome, revision.At, revision.Digest, revision.Operation = number, stack.OutcomeRunning, time.Now().UTC(), digest, op.id
			revision.Images, revision.Requires = movableImages(specs), wanted.Requires
			w.addRevision(*revision, specs)
			w.noteAnswers(*revision)
		}
		for _, step := range p.Steps {
			w.PutStep(op.stack.id, number, op.stack.applied(step, stack.OutcomePending, nil))
		}
	})
	current := latest(op.stack.allRevisions()).Number
	op.change(func(state *stack.Operation) { state.Revision = cmp.Or(state.Revision, current) })
	return number, err
}

// servingRevision returns the last good revision before a number, unless the stack has been down since, or 0.
func (c *controller) servingRevision(before int) int {
	if good := lastGood(c.allRevisions(), before); good > c.header().DownAt {
		return good
	}
	return 0
}

// intend returns a service's record as it is while its step is still to be done.
func intend(record stack.Record, service *stack.Service, step plan.Step, replicas []stack.Instance, options plan.Options) stack.Record {
	// Instances that stay as they were made keep the spec that they were made from.
	if step.Digest == "" && record.Spec != nil && record.Digest != "" && options.NoRecreate {
		service = record.Spec.WithReplicas(service.Replicas())
	}
	if record.Spec == nil || stack.DigestOf(record.Spec) != stack.DigestOf(service) {
		record.Spec = service
	}
	if step.Order.Apply || step.Action != plan.Keep && slices.ContainsFunc(step.Slots, func(s plan.Slot) bool { return s.Start || s.Keep == "" }) {
		record.Completed = ""
	}
	record.Digest, record.Failure, record.Pending = step.Digest, nil, step.Action != plan.Keep && (record.Pending || step.Starts())
	record.Idle = options.NoStart && !slices.ContainsFunc(replicas, stack.Instance.Live) && (service.Kind() != stack.Resource || step.Action != plan.Keep)
	if options.NoStart && step.Order.Replicas != nil {
		record.Idle = *step.Order.Replicas == 0
	}
	return record
}

func (c *controller) applied(step plan.Step, outcome stack.Outcome, instances []stack.InstanceRef) stack.AppliedStep {
	return stack.AppliedStep{
		Service: step.Service, Action: string(step.Action), Reason: step.Reason, Changes: secret.NewHider(c.header().App.AllSecrets()).Changes(stack.Mask(step.Changes)), Outcome: outcome, Instances: instances,
	}
}

// storeProgress notes which instances a step that is not done has started so far.
func (x *executor) storeProgress(n *node, outcome stack.Outcome) {
	if x.revision == 0 || n.step.Action == plan.Keep {
		return
	}
	var started []stack.InstanceRef
	for _, instance := range x.stack.view.Replicas(n.service.Name) {
		if instance.Digest == n.step.Digest && instance.Phase != stack.PhaseCreated {
			started = append(started, stack.InstanceRef{Name: instance.Name, ID: instance.ID})
		}
	}
	_ = x.stack.write(func(w *writer) { w.PutStep(x.stack.id, x.revision, x.stack.applied(n.step, outcome, started)) }) // the operation's end reports a store that fails
}

// keepForeign gives the first `up` on another tool's containers a way back, by storing them as a revision
// before it replaces any.
func (op *operation) keepForeign(ctx context.Context, wanted *stack.Stack, p plan.Plan) error {
	replaced := map[string]bool{}
	for _, step := range p.Steps {
		for _, slot := range step.Slots {
			for _, id := range slot.Retire {
				if instance, _ := op.stack.view.Get(id); instance.Digest == "" && instance.Live() {
					replaced[step.Service] = true
				}
			}
		}
	}
	if len(replaced) == 0 || op.stack.servingRevision(latest(op.stack.allRevisions()).Number+1) != 0 {
		return nil
	}
	described, notices, err := op.stack.describe(ctx, wanted.Project)
	if err != nil {
		return err
	}
	for name, spec := range described.Services {
		switch service := wanted.Services[name]; {
		case service == nil:
		case !replaced[name]:
			described.Services[name] = service.WithReplicas(spec.Replicas())
		default:
			// A container does not say what was copied into it; the file's are the best guess.
			spec.Files = slices.DeleteFunc(slices.Clone(service.Files), func(f stack.File) bool { return f.Path != "" })
		}
	}
	for _, notice := range notices {
		if replaced[notice.Service] {
			notice.Message = "for a rollback, " + notice.Message
			op.notice(notice)
		}
	}
	return op.stack.write(func(w *writer) { w.addImported(op.id, described.Services) })
}

// addImported stores what was found running as a revision that has succeeded.
func (w *writer) addImported(operation string, specs map[string]*stack.Service) {
	w.addRevision(stack.Revision{
		Number: latest(w.revisions).Number + 1, Outcome: stack.OutcomeSucceeded, At: time.Now().UTC(), Digest: stack.DigestOf(specs),
		Operation: operation, Images: movableImages(specs), Imported: true,
	}, specs)
}
