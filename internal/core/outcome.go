package core

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"tutti/internal/stack"
	"tutti/internal/text"
)

// conclude stores how the revision has ended, and passes err on.
func (x *executor) conclude(ctx context.Context, err error) error {
	if x.stack.manager.lifetime.Err() != nil || x.revision == 0 {
		return err
	}
	var causes []stack.Failure
	if outcomeOf(ctx, err) == stack.OutcomeFailed {
		for _, failure := range x.failures {
			causes = append(causes, *failure)
		}
		x.stack.keepFailedLogs(ctx, x.revision, causes)
	}
	watched := x.newInstances()
	return cmp.Or(x.stack.write(func(w *writer) {
		w.changeRevision(x.revision, func(r *stack.Revision) {
			if r.Outcome, r.Watched, r.Causes = outcomeOf(ctx, err), watched, causes; err != nil {
				r.Error = cmp.Or(context.Cause(ctx), err).Error()
			} else if x.plan.NoStart {
				r.Outcome = stack.OutcomeCreated
			} else {
				r.ReadyAt = x.readyAt.UTC()
			}
		})
		// The list is dead weight on an earlier revision that did not succeed or is no longer watched.
		for _, earlier := range slices.Clone(w.revisions) {
			if earlier.Number < x.revision && len(earlier.Watched) > 0 && (earlier.Outcome != stack.OutcomeSucceeded || !watchesAt(earlier, time.Now())) {
				w.changeRevision(earlier.Number, func(r *stack.Revision) { r.Watched = nil })
			}
		}
	}), err)
}

func watchesAt(revision stack.Revision, moment time.Time) bool {
	return moment.After(revision.ReadyAt) && moment.Sub(revision.ReadyAt) <= stack.RevisionWatch
}

// newInstances lists those that the operation has started, and those that it keeps of a revision which has not proved itself.
func (x *executor) newInstances() (ids []string) {
	unproven := map[string]bool{}
	for _, revision := range x.stack.allRevisions() {
		if revision.Number < x.revision && (revision.Outcome != stack.OutcomeSucceeded || watchesAt(revision, x.began)) {
			for _, id := range revision.Watched {
				unproven[id] = true
			}
		}
	}
	for _, n := range x.order {
		if n.service.IsJob() || n.optional && n.failed.Load() {
			continue
		}
		for _, instance := range x.stack.view.Replicas(n.service.Name) {
			if x.hasStarted(instance) || unproven[instance.ID] {
				ids = append(ids, instance.ID)
			}
		}
	}
	return ids
}

// noteLateCrashes fails the revisions whose new instances have crashed soon after they were up. It goes by the times of
// the crashes, so it comes to the same end when no daemon was there to see them.
func (c *controller) noteLateCrashes(ctx context.Context) {
	for _, revision := range c.state().revisions {
		if revision.Outcome != stack.OutcomeSucceeded {
			continue
		}
		causes := c.lateCrashes(ctx, revision)
		if len(causes) == 0 {
			continue
		}
		c.keepFailedLogs(ctx, revision.Number, causes)
		if err := c.write(func(w *writer) {
			w.changeRevision(revision.Number, func(r *stack.Revision) {
				r.Outcome, r.Causes, r.Error = stack.OutcomeFailed, causes, causes[0].Service+" failed: "+causes[0].Reason
			})
		}); err != nil {
			slog.Warn("cannot store that a revision has failed", "stack", c.id, "error", err)
		}
	}
}

// lateCrashes has one failure for each service.
func (c *controller) lateCrashes(ctx context.Context, revision stack.Revision) (causes []stack.Failure) {
	if !c.vitals.Crashed.Load() {
		return nil
	}
	for _, id := range revision.Watched {
		instance, _ := c.view.Get(id)
		crashes, _ := instance.Runs.Since(revision.ReadyAt)
		if len(crashes) == 0 || !watchesAt(revision, crashes[0].At) || slices.ContainsFunc(causes, func(f stack.Failure) bool { return f.Service == instance.Service }) {
			continue
		}
		causes = append(causes, stack.Failure{
			Service: instance.Service, Instance: instance.Name, Lines: c.lastLines(ctx, instance, true),
			Reason: fmt.Sprintf("%s, %s after the revision was up", crashes[0].Reason, text.Duration(crashes[0].At.Sub(revision.ReadyAt))),
		})
	}
	return causes
}
