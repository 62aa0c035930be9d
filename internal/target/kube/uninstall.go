package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target/kube/cluster"
	"tutti/internal/target/kube/helm"
	"tutti/internal/target/kube/manifest"
)

// halt takes a release's pods away, and leaves its Jobs to finish, and an operator's pods to that.
func (t *Target) halt(ctx context.Context, release string, grace *time.Duration) error {
	if err := t.patchRelease(ctx, release, helm.HaltPatch); err != nil {
		return err
	}
	servers := t.charts.servers(release)
	return t.awaitEnd(ctx, release, grace, func() []stack.Instance {
		return slices.DeleteFunc(t.view.Replicas(release), func(i stack.Instance) bool {
			return i.Labels[batchv1.JobNameLabel] != "" || t.mirrorOf(i.Labels) == t.mirror ||
				!slices.ContainsFunc(servers, func(o cluster.Object) bool { return helm.Selects(o, i.Labels) })
		})
	})
}

// retire uninstalls a service's release, if it has one. One that may hold data is only halted.
func (t *Target) retire(ctx context.Context, service string, grace *time.Duration) error {
	revision, exists := t.releases()[service]
	if !exists {
		return nil
	}
	if content, _ := revision.Content(); content.HoldsData { // one that cannot be read counts as holding some
		return t.halt(ctx, service, grace)
	}
	return t.uninstall(ctx, revision, grace)
}

func (t *Target) uninstall(ctx context.Context, revision helm.Revision, grace *time.Duration) error {
	name := revision.Release()
	program, err := t.findHelm()
	if err != nil {
		return err
	}
	content, _ := revision.Content() // helm names one that cannot be read
	if content.SeesOff {             // its hooks may call it
		err = t.wake(ctx, name)
	}
	if err = cmp.Or(err, t.fence(ctx)); err != nil {
		return err
	}
	if err := program.Uninstall(ctx, name); err != nil {
		return err
	}
	if err := t.Refresh(ctx); err != nil {
		return err
	}
	for _, job := range cluster.All[*batchv1.Job](t.charts.mirror, cluster.Jobs) { // helm leaves these
		if helm.IsHook(job) && !helm.IsKept(job.Annotations) && slices.Contains(content.Hooks, helm.Ref(refOf(job))) {
			if err := t.client.Delete(ctx, job, nil); err != nil {
				return refusal(refOf(job), err)
			}
		}
	}
	if content.HoldsData { // the chart may have asked for a workload to be kept
		return nil
	}
	return t.awaitEnd(ctx, name, grace, func() []stack.Instance {
		return slices.DeleteFunc(t.view.Replicas(name), func(i stack.Instance) bool { return t.mirrorOf(i.Labels) == t.mirror })
	})
}

// describeRelease lists the claims that go by uninstalling alone.
func (t *Target) describeRelease(name string, content helm.Content) plan.HelmRelease {
	release := plan.HelmRelease{HoldsData: content.HoldsData}
	release.Data = plan.Data{Deletion: plan.Deletion{Kind: plan.Release, Name: name}, Service: name}
	for _, claim := range cluster.All[*corev1.PersistentVolumeClaim](t.charts.mirror, cluster.Claims) {
		if content.TakesAlong(claim) {
			release.Deleted = append(release.Deleted, releaseClaim(name, claim))
		}
	}
	return release
}

func releaseClaim(release string, claim cluster.Object) plan.Item {
	return plan.Item{Data: plan.Data{Deletion: plan.Deletion{Kind: plan.Claim, Name: claim.GetName()}, Service: release}, ID: string(claim.GetUID())}
}

// removeRelease uninstalls one whatever it holds.
func (t *Target) removeRelease(ctx context.Context, name string) error {
	revision, exists := t.releases()[name]
	if !exists {
		return nil
	}
	if err := t.adoptClaims(ctx, name); err != nil {
		return err
	}
	return t.uninstall(ctx, revision, nil)
}

// claimsOfRelease lists those of its StatefulSets, which helm leaves, unless the chart asks for them to be kept.
func (t *Target) claimsOfRelease(release string) (claims []cluster.Object) {
	for _, set := range t.charts.statefulSets(release) {
		for _, claim := range cluster.All[*corev1.PersistentVolumeClaim](t.charts.mirror, cluster.Claims) {
			if helm.IsClaimOf(set, claim) && !helm.IsKept(claim.Annotations) && !helm.IsKept(set.Annotations) {
				claims = append(claims, claim)
			}
		}
	}
	return claims
}

// adoptClaims marks a release's as the stack's data, while there is still proof of that.
func (t *Target) adoptClaims(ctx context.Context, release string) error {
	for _, claim := range t.claimsOfRelease(release) {
		meta := metav1.ObjectMeta{UID: claim.GetUID(), Labels: manifest.Owner(t.stack), Annotations: map[string]string{annotationObject: refOf(claim).String()}}
		meta.Labels[manifest.LabelData] = "true"
		patch, _ := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: meta}) // the API's types always marshal
		if _, err := t.client.Patch(ctx, cluster.Claims, claim.GetName(), types.MergePatchType, patch); err != nil {
			return refusal(refOf(claim), err)
		}
	}
	return nil
}
