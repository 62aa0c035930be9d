package gitops

import (
	"context"
	"fmt"

	"tutti/internal/parallel"
	"tutti/internal/target"
	"tutti/internal/target/gitops/flux"
	"tutti/internal/target/kube"
	"tutti/internal/target/kube/cluster"
)

// helm-controller uninstalls a release when its HelmRelease goes, and with a custom resource go the claims that it
// owns. So Flux never prunes a HelmRelease. tutti deletes it, or keeps it on the cluster, suspended and out of Git.

// annotationKept marks a HelmRelease that is only there for its data.
const annotationKept = "tutti.kept"

func isKept(release *flux.HelmRelease) bool { return release.Annotations[annotationKept] != "" }

func (r *releases) all() []*flux.HelmRelease {
	return cluster.All[*flux.HelmRelease](r.mirror, flux.HelmReleases)
}

// patch changes the very HelmRelease that was seen. annotations and spec are the members of JSON objects.
func (r *releases) patch(ctx context.Context, release *flux.HelmRelease, annotations, spec string) error {
	body := fmt.Sprintf(`{"metadata":{"uid":%q,"annotations":{%s}},"spec":{%s}}`, release.UID, annotations, spec)
	return r.mirror.Merge(ctx, flux.HelmReleases, release.Name, body)
}

// protect comes before each commit, for the HelmReleases that were committed without the annotation. Flux reads it
// from the live object.
func (r *releases) protect(ctx context.Context) error {
	return parallel.Each(r.all(), func(release *flux.HelmRelease) error {
		if release.Annotations[flux.AnnotationPrune] == flux.Disabled {
			return nil
		}
		return r.patch(ctx, release, fmt.Sprintf(`%q:%q`, flux.AnnotationPrune, flux.Disabled), "")
	})
}

// suspend keeps the controller from upgrading a release, which would start its pods again.
func (r *releases) suspend(ctx context.Context, release *flux.HelmRelease) error {
	return r.patch(ctx, release, fmt.Sprintf(`%q:"true"`, annotationKept), `"suspend":true`)
}

func (r *releases) resume(ctx context.Context, release *flux.HelmRelease) error {
	return r.patch(ctx, release, fmt.Sprintf(`%q:null`, annotationKept), `"suspend":null`)
}

// retire uninstalls a release that has left the repository. One that may hold data is only halted.
func (t *Target) retire(ctx context.Context, removal target.Removal) error {
	name := removal.Service.Name
	release := t.releases.get(name)
	if release == nil || release.DeletionTimestamp != nil {
		return t.Explain(t.releases.remove(ctx, name))
	}
	if isKept(release) {
		return nil
	}
	ordered, err := t.OrderedRelease(ctx, name)
	if err != nil {
		return err
	}
	if !ordered.HoldsData() {
		removal.Progress("waiting for helm-controller to uninstall it")
		return t.uninstall(ctx, release, ordered)
	}
	removal.Progress("stopping")
	if err := ordered.Halt(ctx, removal.Grace); err != nil {
		return err
	}
	if err := t.releases.suspend(ctx, release); err != nil {
		return t.Explain(err)
	}
	return t.Explain(t.releases.delete(ctx, flux.HelmRepositories, name))
}

func (t *Target) uninstall(ctx context.Context, release *flux.HelmRelease, ordered kube.OrderedRelease) error {
	if err := t.Fence(ctx); err != nil {
		return err
	}
	if err := ordered.WakeForHooks(ctx); err != nil {
		return err
	}
	if release.Spec.Suspend { // the controller would let it go without uninstalling
		if err := t.releases.resume(ctx, release); err != nil {
			return t.Explain(err)
		}
	}
	return t.Explain(t.releases.remove(ctx, release.Name))
}

// revive undoes retire, also where that was cut short.
func (t *Target) revive(ctx context.Context, release *flux.HelmRelease) error {
	ordered, err := t.OrderedRelease(ctx, release.Name)
	if err == nil {
		err = ordered.Wake(ctx)
	}
	if err != nil || !isKept(release) {
		return err
	}
	return t.Explain(t.releases.resume(ctx, release))
}
