package intent

import (
	"context"
	"encoding/json"

	"tutti/internal/core"
	"tutti/internal/stack"
)

// ShownPlan is a plan that a later request can insist on.
type ShownPlan struct {
	core.PlanResult
	Digest  string    `json:"digest" doc:"Pass it as plan, to have this plan carried out or nothing."`
	Consent []Consent `json:"consent,omitempty" doc:"What apps may do only if the request says yes."`

	showsValues bool
}

// ErrPlanChanged refuses a request whose plan is no longer the one that was confirmed.
var ErrPlanChanged = stack.Invalidf("the plan has changed since it was shown, so nothing was done; look at it again")

// Plan says what the request would do.
func (w *Wanted) Plan(ctx context.Context, showValues bool) (ShownPlan, error) {
	result, err := w.caller.Daemon.Plan(ctx, w.Ref, w.Request, showValues)
	if err != nil {
		return ShownPlan{}, w.Explain(err)
	}
	parts := []any{w.Salt, result.Revision, result.Deletes, w.essence}
	for _, step := range result.Steps {
		parts = append(parts, step.Service, step.Action, step.Instances, step.Data)
		for _, change := range step.Changes {
			parts = append(parts, change.Field)
		}
	}
	for _, step := range result.Resources {
		parts = append(parts, step.Kind, step.Name, step.Action)
	}
	for _, consent := range w.Unapproved() {
		for _, privilege := range consent.Privileges {
			parts = append(parts, consent.App, privilege.Service, privilege.What)
		}
	}
	data, err := json.Marshal(parts)
	w.shown = &ShownPlan{result, stack.DigestOf(string(data)), w.Unapproved(), showValues}
	return *w.shown, err
}

// Bind ties the request to the plan with a digest, or returns ErrPlanChanged if its plan is another by now.
func (w *Wanted) Bind(ctx context.Context, digest string) error {
	now, err := w.Plan(ctx, stack.Value(w.shown).showsValues)
	if err != nil {
		return err
	}
	if now.Digest != digest {
		return ErrPlanChanged
	}
	// The stack may change again while the operation waits for its turn, or for a cluster's lock.
	w.Request.Confirmed = now.Confirm()
	return nil
}

// Confirm is Bind for a user who has said yes to the last plan that Plan returned. With none, it does nothing.
func (w *Wanted) Confirm(ctx context.Context) error {
	if w.shown == nil {
		return nil
	}
	// An `rm` is then about the listed instances only, so another that has stopped meanwhile neither goes nor objects.
	w.Request.Confirmed = w.shown.Confirm()
	if w.Request.Kind == core.Remove && w.Ref.Cluster != nil { // its question has the data that goes with pods
		w.Request.Yes = true
	}
	return w.Bind(ctx, w.shown.Digest)
}
