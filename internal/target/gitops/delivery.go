package gitops

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/gitops/flux"
	"tutti/internal/text"
)

// delivery follows a commit through Flux.
type delivery struct {
	*sending
	commit string
	// again is set where Flux has to apply anew even what it has applied.
	again bool
}

func (d *delivery) stages() []target.Stage {
	source, kustomization := d.site.sourceWatch, d.pipeline.kustomization
	return []target.Stage{
		{Name: "source " + source.String(), Await: func(ctx context.Context, progress target.Progress) (string, error) {
			commit, err := d.await(ctx, source, "fetch", false, progress)
			return fmt.Sprintf("has %.7s", commit), err
		}},
		{Name: "kustomization " + kustomization.String(), Await: func(ctx context.Context, progress target.Progress) (string, error) {
			commit, err := d.await(ctx, kustomization, "apply", d.again, progress)
			if err == nil {
				err = d.Refresh(ctx)
			}
			return fmt.Sprintf("applied %.7s", commit), err
		}},
	}
}

// sight returns an object with the commit that it has fetched or applied, or nil if it is gone.
func sight(w *watched) (judged, string) {
	switch o := w.get().(type) {
	case *flux.GitRepository:
		return o, flux.CommitOf(o.Status.Artifact.Revision)
	case *flux.Kustomization:
		return o, flux.CommitOf(o.Status.LastAppliedRevision)
	}
	return nil, ""
}

// await returns the commit, or its descendant, once an object has got that far. Until then it has asked it to reconcile.
func (d *delivery) await(ctx context.Context, w *watched, verb string, again bool, progress target.Progress) (string, error) {
	began, asked, compared, has := time.Now(), false, "", false
	for deadline := began.Add(d.Timeout); ; {
		changed := w.mirror.Changed()
		o, commit := sight(w)
		if o == nil {
			return "", failf("create it, then run the same command again", "the %s %s has been removed", w.kind.Name, w)
		}
		if commit != compared {
			var err error
			if has, err = d.clone.Contains(ctx, d.site.Remote, commit, d.commit); err != nil {
				return "", err
			}
			compared = commit
		}
		judgement := o.Judge()
		switch {
		case has && (!again || asked && o.Handled() && judgement.Ready):
			return commit, nil
		case judgement.Suspended, judgement.Halt != nil && asked:
			return "", failf(judgement.Halt.Next, "%s, so it does not %s the commit %.7s", judgement.Halt.Reason, verb, d.commit)
		case !asked:
			if err := d.ask(ctx, w, again); err != nil {
				return "", err
			}
			asked = true
			continue
		case w.mirror.Err() != nil:
			judgement.Detail = w.mirror.Err().Error()
		case judgement.Ready && o.Handled():
			judgement.Detail = fmt.Sprintf("it is still at %.7s", commit)
		case judgement.Checking && time.Since(began) < stack.LongDeadline:
			deadline = time.Now().Add(d.Timeout)
		}
		if !d.Deadline.IsZero() && d.Deadline.Before(deadline) {
			deadline = d.Deadline
		}
		if !time.Now().Before(deadline) {
			return "", failf("Flux goes on trying, and the same command follows it again", "%s did not %s the commit %.7s in %s: %s", o.Title(), verb, d.commit, text.Duration(time.Since(began)), judgement.Detail)
		}
		progress(judgement.Detail)
		select {
		case <-changed:
		case <-time.After(time.Until(deadline)):
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
}

// ask does without the right to, unless nothing else would show that Flux has been through again.
func (d *delivery) ask(ctx context.Context, w *watched, needed bool) error {
	err := w.mirror.Merge(ctx, w.kind, w.name, stamp(flux.AnnotationRequested))
	switch {
	case apierrors.IsForbidden(err) && needed:
		return failf(askForRole, "RBAC refuses the request that the %s %s reconcile", w.kind.Name, w)
	case apierrors.IsForbidden(err):
		d.Warn(fmt.Sprintf("you may not ask the %s %s to reconcile, so this waits for its interval; %s", w.kind.Name, w, askForRole))
		return nil
	}
	return d.Explain(err)
}

// stamp returns a patch that gives some annotations one value that is new.
func stamp(keys ...string) string {
	var meta metav1.PartialObjectMetadata
	now := time.Now().UTC().Format(time.RFC3339Nano)
	for _, key := range keys {
		metav1.SetMetaDataAnnotation(&meta.ObjectMeta, key, now)
	}
	patch, _ := json.Marshal(meta) // the API's types always marshal
	return string(patch)
}
