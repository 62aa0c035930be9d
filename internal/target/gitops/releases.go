package gitops

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"tutti/internal/parallel"
	"tutti/internal/stack"
	"tutti/internal/target/gitops/flux"
	"tutti/internal/target/kube/cluster"
	"tutti/internal/target/kube/manifest"
	"tutti/internal/text"
)

// releases is the stack's HelmReleases on the cluster. It implements kube.Releaser.
type releases struct {
	client *cluster.Client
	mirror *cluster.Mirror
}

func newReleases(client *cluster.Client, stackName string) *releases {
	own := cluster.Selector{Labels: labels.Set(manifest.Owner(stackName)).String()}
	return &releases{client, cluster.NewMirror(client,
		cluster.Source{Kind: flux.HelmReleases, Selector: own, Optional: true},
		cluster.Source{Kind: flux.HelmRepositories, Selector: own, Optional: true, Unwatched: true},
	)}
}

func (r *releases) get(name string) *flux.HelmRelease {
	release, _ := r.mirror.Get(flux.HelmReleases, name).(*flux.HelmRelease)
	return release
}

func (r *releases) Changed() <-chan struct{} { return r.mirror.Changed() }

func (r *releases) Releases() map[string]stack.Workload {
	words := map[string]stack.Workload{}
	for _, release := range slices.DeleteFunc(r.all(), isKept) {
		judgement := release.Judge()
		w := stack.Workload{Service: release.Name, Digest: digestOf(release), Verdict: stack.Verdict{State: stack.Starting, Reason: judgement.Detail}}
		switch {
		case release.DeletionTimestamp != nil:
			w.Verdict = stack.Verdict{State: stack.Stopping}
		case judgement.Halt != nil:
			w.Cause, w.Hopeless, w.Unfinished = judgement.Halt, true, !judgement.Suspended
		case judgement.Ready:
			w.Verdict = stack.Verdict{State: stack.IsReady}
		}
		words[release.Name] = w
	}
	return words
}

// validateReleases refuses a chart whose name others use. Flux would take over what they have, and remove it at `down`.
func (t *Target) validateReleases(ctx context.Context, wanted *stack.Stack) error {
	return parallel.Each(wanted.Names(), func(name string) error {
		if !wanted.Services[name].IsChart() || t.releases.get(name) != nil {
			return nil
		}
		for _, kind := range []*cluster.Kind{flux.HelmReleases, flux.HelmRepositories} {
			// The Role for Flux has no `get`. The dry run names a kind that the cluster lacks.
			found, _, err := t.client.List(ctx, kind, cluster.Selector{Fields: "metadata.name=" + name})
			if err != nil && !apierrors.IsNotFound(err) {
				return t.Explain(err)
			}
			if len(found) > 0 && !labels.SelectorFromSet(manifest.Owner(t.stack)).Matches(labels.Set(found[0].GetLabels())) {
				return t.Foreign(manifest.Ref{Kind: kind.Name, Name: name})
			}
		}
		err := t.ValidateRelease(ctx, name)
		if _, taken := errors.AsType[*stack.Failure](err); taken {
			return stack.Invalidf("%s: %s", name, stack.Advice(err))
		}
		return t.Explain(err)
	})
}

// retry has a release that has run out of tries begin again.
func (r *releases) retry(ctx context.Context, release *flux.HelmRelease) error {
	return r.mirror.Merge(ctx, flux.HelmReleases, release.Name, stamp(flux.AnnotationRequested, flux.AnnotationReset, flux.AnnotationForce))
}

func (r *releases) delete(ctx context.Context, kind *cluster.Kind, name string) error {
	if o := r.mirror.Get(kind, name); o != nil && o.GetDeletionTimestamp() == nil {
		return r.client.Delete(ctx, o, nil)
	}
	return nil
}

// remove returns when a release has been uninstalled.
func (r *releases) remove(ctx context.Context, name string) error {
	for _, kind := range []*cluster.Kind{flux.HelmReleases, flux.HelmRepositories} {
		if err := r.delete(ctx, kind, name); err != nil {
			return err
		}
	}
	bounded, cancel := context.WithTimeout(ctx, stack.DefaultDeadline)
	defer cancel()
	err := r.mirror.Await(bounded, func() bool { return r.get(name) == nil })
	if release := r.get(name); err != nil && ctx.Err() == nil && release != nil {
		return fmt.Errorf("%s is still there after %s: %s", release.Title(), text.Duration(stack.DefaultDeadline), release.Judge().Detail)
	}
	return context.Cause(ctx)
}
