package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target/kube/cluster"
	"tutti/internal/target/kube/manifest"
)

// An object that the stack has made can come to be needed by more than its file declares. It then stays.

func claimsOf(pod corev1.PodSpec) (names []string) {
	for _, volume := range pod.Volumes {
		if volume.PersistentVolumeClaim != nil {
			names = append(names, volume.PersistentVolumeClaim.ClaimName)
		}
	}
	return names
}

// namedBy lists the claims, Secrets and ConfigMaps that a pod needs.
func namedBy(pod corev1.PodSpec) (refs []manifest.Ref) {
	add := func(kind, name string) {
		if name != "" {
			refs = append(refs, manifest.Ref{Kind: kind, Name: name})
		}
	}
	for _, name := range claimsOf(pod) {
		add(manifest.KindClaim, name)
	}
	manifest.EachReference(&pod, func(kind string, name *string) { add(kind, *name) })
	return refs
}

// borrowedBy returns what the services' pods need and their objects do not include, as with an `external` secret.
func borrowedBy(services []*stack.Service) map[manifest.Ref]bool {
	borrowed := map[manifest.Ref]bool{}
	var made []cluster.Object
	for _, service := range services {
		if service.Rendering == nil {
			continue
		}
		workload, others, err := objectsOf(service)
		if err != nil { // a chart has no pod of tutti's
			continue
		}
		for _, ref := range namedBy(manifest.TemplateOf(workload).Spec) {
			borrowed[ref] = true
		}
		made = append(made, others...)
	}
	for _, o := range made {
		delete(borrowed, refOf(o))
	}
	return borrowed
}

// disown keeps an object from ever being removed, unless the file declares it again and so takes it over.
func (t *Target) disown(ctx context.Context, o cluster.Object) error {
	if err := t.fence(ctx); err != nil {
		return err
	}
	patch := fmt.Sprintf(`{"metadata":{"uid":%q,"annotations":{%q:null}}}`, o.GetUID(), annotationObject)
	return refusal(refOf(o), t.mirror.Merge(ctx, cluster.KindOf(o), o.GetName(), patch))
}

// claimHolds returns the claims that someone else's pods have mounted, by name.
func (t *Target) claimHolds(ctx context.Context) (map[string]plan.Hold, error) {
	pods, _, err := t.client.List(ctx, cluster.Pods, cluster.Selector{})
	holds := map[string]plan.Hold{}
	for _, o := range pods {
		_, ours := t.view.Get(string(o.GetUID())) // a release's may not have been told to go yet
		if pod := o.(*corev1.Pod); !ours && pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			for _, name := range claimsOf(pod.Spec) {
				holds[name] = plan.Hold{
					Reason: "the pod " + pod.Name + ", outside this stack, has it mounted",
					Notice: fmt.Sprintf("the claim %s stays, since the pod %s has it mounted; remove that, then run `tutti down -v`", name, pod.Name),
				}
			}
		}
	}
	return holds, err
}
