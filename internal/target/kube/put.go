package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tutti/internal/host/background"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/kube/cluster"
	"tutti/internal/target/kube/manifest"
	"tutti/internal/target/kube/observe"
	"tutti/internal/text"
)

// put applies one object. It waits out a quota, which may be raised or freed.
func (t *Target) put(ctx context.Context, wanted cluster.Object, change target.Change) error {
	const mostConflicts = 8
	ref, began := refOf(wanted), time.Now()
	for live, conflicts := t.live(ref), 0; ; {
		err := t.putOver(ctx, live, wanted.DeepCopyObject().(cluster.Object), change)
		switch {
		case err == nil:
			return nil
		case isOverQuota(err) && time.Since(began) < change.Timeout:
			change.Progress(stack.Reason(refusal(ref, err)))
			if err := background.Sleep(ctx, time.Second); err != nil {
				return err
			}
		case (apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || live != nil && apierrors.IsNotFound(err)) && conflicts < mostConflicts:
			conflicts++
		default:
			return refusal(ref, err)
		}
		if live, err = t.client.Get(ctx, cluster.KindOf(wanted), ref.Name); err != nil {
			return refusal(ref, err)
		} else if live != nil && !t.isOurs(live) {
			return &stack.Failure{Reason: t.foreignError(ref)}
		}
	}
}

// putOver fails with a conflict if what the cluster has is not live, so that no one else's object is taken.
func (t *Target) putOver(ctx context.Context, live, wanted cluster.Object, change target.Change) error {
	if live != nil && mustGo(live, wanted) {
		if err := t.replace(ctx, live, change); err != nil {
			return err
		}
		live = nil
	}
	if err := t.fence(ctx); err != nil {
		return err
	}
	if live == nil {
		wanted.SetResourceVersion("1") // which no object has, and a creation ignores
	} else {
		if err := t.takeBack(ctx, live); err != nil {
			return err
		}
		wanted.SetUID(live.GetUID())
		keepFixed(live, wanted)
	}
	applied, err := t.client.Apply(ctx, wanted)
	if claim, grows := wanted.(*corev1.PersistentVolumeClaim); grows && live != nil && apierrors.IsForbidden(err) && strings.Contains(err.Error(), "resize") {
		change.Warn(fmt.Sprintf("the claim %s stays as it is: %s", claim.Name, text.OneLine(err.Error())))
		return nil
	}
	if apierrors.IsInvalid(err) && strings.Contains(err.Error(), "metadata.uid") {
		return apierrors.NewConflict(corev1.Resource(cluster.KindOf(wanted).Plural), wanted.GetName(), err)
	}
	if err == nil {
		t.mirror.Put(applied)
	}
	return err
}

// mustGo reports whether an object has to be gone before the wanted one can take its name.
func mustGo(live, wanted cluster.Object) bool {
	if live.GetDeletionTimestamp() != nil {
		return true
	}
	switch live := live.(type) {
	case *corev1.Service:
		return (live.Spec.ClusterIP == corev1.ClusterIPNone) != (wanted.(*corev1.Service).Spec.ClusterIP == corev1.ClusterIPNone)
	case *corev1.PersistentVolumeClaim:
		return holdsNothing(live) && fitClaim(wanted.(*corev1.PersistentVolumeClaim).DeepCopy(), live)
	}
	return false
}

func (t *Target) replace(ctx context.Context, live cluster.Object, change target.Change) error {
	change.Progress("waiting for the old " + refOf(live).String() + " to go")
	// A claim may be bound at any moment, and then holds data.
	if err := t.client.DeleteUnchanged(ctx, live); err != nil {
		return err
	}
	now, err := t.client.Get(ctx, cluster.KindOf(live), live.GetName())
	switch {
	case err != nil:
		return err
	case now == nil:
		t.mirror.Drop(live)
		return nil
	case now.GetDeletionTimestamp() == nil:
		return apierrors.NewConflict(corev1.Resource(cluster.KindOf(live).Plural), live.GetName(), errors.New("it has changed"))
	}
	return t.awaitGone(ctx, now)
}

// keepFixed gives the wanted object those values of the live one that are not tutti's to change.
func keepFixed(live, wanted cluster.Object) {
	switch wanted := wanted.(type) {
	case *corev1.PersistentVolumeClaim:
		fitClaim(wanted, live.(*corev1.PersistentVolumeClaim))
	case *appsv1.Deployment:
		// To leave out a field that only tutti has ever set would reset it, under the autoscaler's feet.
		if wanted.Spec.Replicas == nil && slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
			applies := entry.Manager == cluster.Manager && entry.Operation == metav1.ManagedFieldsOperationApply
			return (applies || isByHand(entry)) && slices.Contains(managedPaths(entry), "spec.replicas")
		}) {
			wanted.Spec.Replicas = live.(*appsv1.Deployment).Spec.Replicas
		}
	}
}

func isOverQuota(err error) bool {
	return apierrors.IsForbidden(err) && (strings.Contains(err.Error(), "exceeded quota") || strings.Contains(err.Error(), "status unknown for quota"))
}

func deniesRights(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), " cannot ") && strings.Contains(err.Error(), "in API group")
}

// refusal words why the server has not taken an object.
func refusal(ref manifest.Ref, err error) error {
	if _, refused := errors.AsType[*apierrors.StatusError](err); !refused {
		return err
	}
	message := text.OneLine(err.Error())
	switch {
	case isOverQuota(err):
		return &stack.Failure{Reason: fmt.Sprintf("a quota leaves no room for %s: %s", ref, message), Next: "raise the quota or free some of it" + observe.ThenUp}
	case deniesRights(err):
		return &stack.Failure{Reason: fmt.Sprintf("RBAC refuses %s: %s", ref, message), Next: "ask for the Role in tutti's manual" + observe.ThenUp}
	case apierrors.IsInvalid(err) && !strings.Contains(message, "denied request"):
		return &stack.Failure{Reason: fmt.Sprintf("the cluster finds %s invalid: %s", ref, message), Next: "fix that" + observe.ThenUp}
	}
	return &stack.Failure{Reason: fmt.Sprintf("admission refuses %s: %s", ref, message), Next: "change the service, or add a patch to the target" + observe.ThenUp}
}
