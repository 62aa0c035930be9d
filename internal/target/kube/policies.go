package kube

import (
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tutti/internal/stack"
	"tutti/internal/target/kube/manifest"
)

// Earlier releases ended a policy's first rule with two peers, for all other stacks and all other namespaces. Such
// policies are still in stored revisions and on clusters.

func excludes(selector *metav1.LabelSelector) bool {
	return slices.ContainsFunc(stack.Value(selector).MatchExpressions, func(r metav1.LabelSelectorRequirement) bool { return r.Operator == metav1.LabelSelectorOpNotIn })
}

func admitsEveryone(policy *networkingv1.NetworkPolicy) bool {
	if len(policy.Spec.Ingress) == 0 {
		return false
	}
	peers := policy.Spec.Ingress[0].From
	return len(peers) > 2 && excludes(peers[len(peers)-2].PodSelector) && excludes(peers[len(peers)-1].NamespaceSelector) &&
		stack.Value(peers[0].PodSelector).MatchLabels[manifest.LabelStack] == ""
}

// narrowPolicy keeps a rollback from opening the namespace again.
func narrowPolicy(o manifest.Object) {
	policy, ok := o.(*networkingv1.NetworkPolicy)
	if !ok || !admitsEveryone(policy) {
		return
	}
	rule := &policy.Spec.Ingress[0]
	rule.From = rule.From[:len(rule.From)-2]
	for _, peer := range rule.From {
		if labels := stack.Value(peer.PodSelector).MatchLabels; labels != nil {
			labels[manifest.LabelStack] = policy.Labels[manifest.LabelStack]
		}
	}
}

// keepJobsPolicy keeps a job that has not changed from running again for its policy alone. Its next run gets a narrow one.
func (t *Target) keepJobsPolicy(made *manifest.Service) {
	for _, o := range made.Objects {
		policy, isPolicy := o.(*networkingv1.NetworkPolicy)
		if live, exists := t.live(refOf(o)).(*networkingv1.NetworkPolicy); isPolicy && exists && admitsEveryone(live) && t.runsAsTranslated(made) {
			policy.Spec = live.Spec
		}
	}
}
