package kube

import (
	"context"
	"time"

	"tutti/internal/plan"
	"tutti/internal/target/kube/helm"
)

// OrderedRelease is a release that a controller makes for the stack. Its Secrets lack the stack's labels.
type OrderedRelease struct {
	t    *Target
	name string
	// revision has no Secret if helm has stored none.
	revision helm.Revision
}

// OrderedRelease reads what helm has stored of one.
func (t *Target) OrderedRelease(ctx context.Context, name string) (OrderedRelease, error) {
	revision, err := t.storedRevision(ctx, name)
	if err == nil && !t.charts.listed.Load() {
		err = t.charts.refresh(ctx)
	}
	return OrderedRelease{t, name, revision}, t.Explain(err)
}

func (r OrderedRelease) content() helm.Content {
	if r.revision.Secret == nil { // the controller may be about to install it
		return helm.Content{HoldsData: true}
	}
	content, _ := r.revision.Content() // one that cannot be read counts as holding data
	return content
}

// HoldsData is true unless it is plain that uninstalling loses nothing.
func (r OrderedRelease) HoldsData() bool { return r.content().HoldsData }

// Describe returns its entry for an inventory.
func (r OrderedRelease) Describe() plan.HelmRelease { return r.t.describeRelease(r.name, r.content()) }

// Halt takes its pods away, if Wake will know how many to give back.
func (r OrderedRelease) Halt(ctx context.Context, grace *time.Duration) error {
	if r.revision.Secret == nil {
		return nil
	}
	return r.t.Explain(r.t.halt(ctx, r.name, grace))
}

// Wake undoes Halt.
func (r OrderedRelease) Wake(ctx context.Context) error {
	return r.t.Explain(r.t.patchRelease(ctx, r.name, r.content().WakePatch))
}

// WakeForHooks is Wake for a release that is about to be uninstalled, whose hooks may call it.
func (r OrderedRelease) WakeForHooks(ctx context.Context) error {
	if !r.content().SeesOff {
		return nil
	}
	return r.Wake(ctx)
}
