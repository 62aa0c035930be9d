package flux

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tutti/internal/stack"
	"tutti/internal/text"
)

// Judgement is what an object's status says of its present generation.
type Judgement struct {
	Ready bool
	// Detail says what is going on, or what is in the way.
	Detail string
	// Halt is set where nothing will happen until someone acts.
	Halt      *stack.Failure
	Suspended bool
	// Checking is set while a Kustomization waits for the health of what it has applied, within its own timeout.
	Checking bool
}

// Title names an object for people.
func (b *Base) Title() string { return fmt.Sprintf("the %s %s/%s", b.Kind, b.Namespace, b.Name) }

// condition returns one that is about the present generation. A controller leaves the others until they change.
func (b *Base) condition(kind string) metav1.Condition {
	found := stack.Value(meta.FindStatusCondition(b.Status.Conditions, kind))
	if cmp.Or(found.ObservedGeneration, b.Status.ObservedGeneration) != b.Generation {
		return metav1.Condition{}
	}
	found.Message = text.OneLine(found.Message)
	return found
}

// Handled reports whether the controller has answered the last request to reconcile.
func (b *Base) Handled() bool {
	return b.Annotations[AnnotationRequested] == "" || b.Annotations[AnnotationRequested] == b.Status.LastHandledReconcileAt
}

// judge takes the word that the flux program has for the kind.
func (b *Base) judge(suspended bool, word, controller string) Judgement {
	ready, stalled, reconciling := b.condition("Ready"), b.condition("Stalled"), b.condition("Reconciling")
	s := Judgement{
		Ready:    ready.Status == metav1.ConditionTrue && b.Status.ObservedGeneration == b.Generation,
		Checking: reconciling.Reason == "Progressing" && b.condition("Healthy").Status == metav1.ConditionUnknown,
	}
	switch {
	case suspended:
		s.Suspended, s.Halt = true, &stack.Failure{Reason: b.Title() + " is suspended", Next: fmt.Sprintf("flux resume %s %s --namespace %s", word, b.Name, b.Namespace)}
	case stalled.Status == metav1.ConditionTrue && b.Handled():
		s.Ready, s.Halt = false, &stack.Failure{Reason: b.Title() + " has stalled: " + stalled.Message, Next: "fix that, then run `tutti up`"}
		if ready.Status == metav1.ConditionFalse && ready.Message != stalled.Message {
			s.Halt.Reason += ": " + ready.Message
		}
	case ready.Status == metav1.ConditionFalse:
		s.Detail = strings.TrimPrefix(ready.Reason+": "+ready.Message, ": ")
	case reconciling.Status == metav1.ConditionTrue:
		s.Detail = reconciling.Message
	default:
		s.Detail = "waiting for " + controller
	}
	if s.Halt != nil {
		s.Detail = s.Halt.Reason
	}
	return s
}

// Judge reads the status.
func (o *GitRepository) Judge() Judgement {
	return o.judge(o.Spec.Suspend, "source git", "source-controller")
}

// Judge reads the status.
func (o *Kustomization) Judge() Judgement {
	return o.judge(o.Spec.Suspend, "kustomization", "kustomize-controller")
}

// Judge reads the status.
func (o *HelmRelease) Judge() Judgement {
	return o.judge(o.Spec.Suspend, "helmrelease", "helm-controller")
}

// CommitOf returns the commit in a revision such as main@sha1:ID.
func CommitOf(revision string) string { return revision[strings.LastIndexAny(revision, ":/")+1:] }

// Branch returns the one that the source follows, or else words for what it is held to.
func (o *GitRepository) Branch() (branch, pinned string) {
	ref := o.Spec.Ref
	named, isBranch := strings.CutPrefix(ref.Name, "refs/heads/")
	switch {
	case ref.Commit != "":
		return "", "the commit " + ref.Commit
	case isBranch:
		return named, ""
	case ref.Name != "":
		return "", ref.Name
	case ref.SemVer != "" || ref.Tag != "":
		return "", "the tag " + cmp.Or(ref.SemVer, ref.Tag)
	}
	return cmp.Or(ref.Branch, "master"), ""
}
