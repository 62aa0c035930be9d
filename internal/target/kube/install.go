package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"tutti/internal/host/background"
	"tutti/internal/parallel"
	"tutti/internal/resource"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/kube/cluster"
	"tutti/internal/target/kube/helm"
	"tutti/internal/target/kube/manifest"
)

// applyChart carries out an order on a release. Whatever the order, its workloads run afterwards.
func (t *Target) applyChart(ctx context.Context, change target.Change) error {
	name, order := change.Service.Name, change.Step.Order
	err := t.wake(ctx, name)
	if err == nil && order.Apply {
		err = t.install(ctx, change)
	}
	if err == nil && order.Renew {
		err = t.patchRelease(ctx, name, func(cluster.Object) string { return renewal() })
	}
	if err != nil {
		return err
	}
	return t.deletePods(ctx, name, order.Delete, change.Grace)
}

// install returns no error for a revision that has failed, since the view then says why.
func (t *Target) install(ctx context.Context, change target.Change) error {
	name := change.Service.Name
	options, err := resource.ChartOf(change.Service.Provider)
	if err != nil {
		return err
	}
	program, err := t.findHelm()
	if err != nil {
		return err
	}
	if err := t.makeWayFor(ctx, change); err != nil {
		return err
	}
	number := t.releases()[name].Number() + 1
	change.Progress("running helm")
	failed := program.Install(ctx, helm.Upgrade{
		ChartOptions: options, Release: name, Dir: change.Project.Dir, Labels: manifest.Owner(t.stack), Digest: change.Service.Digest(), Revision: number,
	})
	// A helm that has been ended leaves its release locked, for everyone.
	afterwards, stop := background.Outlasting(ctx, 5*time.Second)
	defer stop()
	if err := t.Refresh(afterwards); err != nil {
		return cmp.Or(failed, err)
	}
	if made := t.releases()[name]; failed != nil && (ctx.Err() != nil || made.Number() != number || made.Status() != helm.Failed) {
		_ = t.unlock(afterwards, made) // the next install tries again
		return failed
	}
	return t.unblock(ctx, name)
}

// makeWayFor removes what would keep helm from making a revision, or that from coming up.
func (t *Target) makeWayFor(ctx context.Context, change target.Change) error {
	name := change.Service.Name
	if err := cmp.Or(t.ValidateRelease(ctx, name), t.charts.refresh(ctx)); err != nil {
		return err
	}
	if len(t.workloadsOf(name)) > 0 { // it used to be a container
		if err := t.removeOwn(ctx, name, change.Grace); err != nil {
			return err
		}
	}
	for _, part := range stack.Value(t.view.Workload(name)).Parts {
		for _, job := range cluster.All[*batchv1.Job](t.charts.mirror, cluster.Jobs) {
			if refOf(job).String() == part.Service && part.State == stack.Failed {
				if err := t.client.Delete(ctx, job, nil); err != nil {
					return refusal(refOf(job), err)
				}
			}
		}
	}
	if err := t.protectClaims(ctx, name); err != nil {
		return err
	}
	return t.unlock(ctx, t.releases()[name])
}

// protectClaims keeps an upgrade from deleting a claim that has left the chart, which no plan can foresee. An upgrade
// reads the annotation from the live object, and an uninstall from the chart.
func (t *Target) protectClaims(ctx context.Context, release string) error {
	return parallel.Each(cluster.All[cluster.Object](t.charts.mirror, cluster.Claims), func(claim cluster.Object) error {
		if helm.ReleaseOf(claim) != release || helm.IsKept(claim.GetAnnotations()) {
			return nil
		}
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"keep"}}}`, helm.AnnotationPolicy)
		_, err := t.client.Patch(ctx, cluster.Claims, claim.GetName(), types.MergePatchType, patch)
		return refusal(refOf(claim), err)
	})
}

// unlock marks a revision as failed that tutti's helm has left unfinished. With the stack's lock held, none is at work on it.
func (t *Target) unlock(ctx context.Context, r helm.Revision) error {
	if !r.Abandonable() {
		return nil
	}
	secret, err := r.Abandoned()
	if err = cmp.Or(err, t.fence(ctx)); err != nil {
		return err
	}
	updated, err := t.client.Update(ctx, secret)
	if err == nil {
		t.mirror.Put(updated)
	}
	return err
}

// unblock removes the pods that would keep a release's StatefulSets from ever taking up a fixed revision.
func (t *Target) unblock(ctx context.Context, release string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, stack.DefaultDeadline, errors.New("the cluster has not taken up its StatefulSets"))
	defer cancel()
	if err := t.charts.mirror.Await(ctx, func() bool {
		return !slices.ContainsFunc(t.charts.statefulSets(release), func(set *appsv1.StatefulSet) bool { return set.Status.ObservedGeneration < set.Generation })
	}); err != nil {
		return err
	}
	var ids []string
	for _, set := range t.charts.statefulSets(release) {
		for _, pod := range cluster.All[*corev1.Pod](t.charts.mirror, cluster.Pods) {
			if helm.HoldsUp(set, pod) {
				ids = append(ids, string(pod.UID))
			}
		}
	}
	t.observe()
	return t.deletePods(ctx, release, ids, nil)
}

// wake gives a release that has been stopped its pods back.
func (t *Target) wake(ctx context.Context, release string) error {
	revision, exists := t.releases()[release]
	if !exists {
		return nil
	}
	content, err := revision.Content()
	if err != nil {
		return err
	}
	return t.patchRelease(ctx, release, content.WakePatch)
}

// patchRelease changes the spec of each workload for which patch returns anything.
func (t *Target) patchRelease(ctx context.Context, release string, patch func(cluster.Object) string) error {
	if err := t.fence(ctx); err != nil {
		return err
	}
	return parallel.Each(t.charts.servers(release), func(o cluster.Object) error {
		spec := patch(o)
		if spec == "" {
			return nil
		}
		return patchSpec(ctx, t.charts.mirror, o, spec)
	})
}
