package manifest

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// host is a pod, or with no namespace an address outside the cluster.
type host struct {
	namespace string
	labels    map[string]string
}

// policies judges connections by the rules in the Kubernetes documentation of NetworkPolicy, since the lab's
// network plugin enforces none.
type policies []*networkingv1.NetworkPolicy

// allow needs the consent of both ends.
func (all policies) allow(from, to host, port int32) bool {
	return all.consents(from, networkingv1.PolicyTypeEgress, to, port) && all.consents(to, networkingv1.PolicyTypeIngress, from, port)
}

// consents holds for a pod that no policy isolates in a direction, and otherwise if any rule of any policy matches.
func (all policies) consents(own host, direction networkingv1.PolicyType, other host, port int32) bool {
	isolated := false
	for _, policy := range all {
		if policy.Namespace != own.namespace || !selects(&policy.Spec.PodSelector, own.labels) || !slices.Contains(policy.Spec.PolicyTypes, direction) {
			continue
		}
		isolated = true
		rules := policy.Spec.Ingress
		if direction == networkingv1.PolicyTypeEgress {
			rules = nil
			for _, rule := range policy.Spec.Egress {
				rules = append(rules, networkingv1.NetworkPolicyIngressRule{From: rule.To, Ports: rule.Ports})
			}
		}
		for _, rule := range rules {
			if emptyOrAny(rule.From, func(peer networkingv1.NetworkPolicyPeer) bool { return other.isPeer(peer, policy.Namespace) }) &&
				emptyOrAny(rule.Ports, func(p networkingv1.NetworkPolicyPort) bool {
					return (p.Protocol == nil || *p.Protocol == corev1.ProtocolTCP) && (p.Port == nil || p.Port.IntVal == port)
				}) {
				return true
			}
		}
	}
	return !isolated
}

func emptyOrAny[T any](list []T, matches func(T) bool) bool {
	return len(list) == 0 || slices.ContainsFunc(list, matches)
}

func (h host) isPeer(peer networkingv1.NetworkPolicyPeer, policyNamespace string) bool {
	switch {
	case peer.IPBlock != nil:
		return h.namespace == "" && netip.MustParsePrefix(peer.IPBlock.CIDR).Contains(netip.MustParseAddr("203.0.113.7"))
	case h.namespace == "", peer.PodSelector != nil && !selects(peer.PodSelector, h.labels):
		return false
	case peer.NamespaceSelector == nil:
		return h.namespace == policyNamespace
	}
	return selects(peer.NamespaceSelector, map[string]string{corev1.LabelMetadataName: h.namespace})
}

func selects(selector *metav1.LabelSelector, set map[string]string) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(labels.Set(set))
}

func TestPoliciesOpenOnlyWhatTheFileOpens(t *testing.T) {
	m := translated(t, load(t, `
services:
  front: {image: nginx, networks: [public], expose: [80, 9000]}
  api: {image: nginx, networks: [public, back], ports: ["8080:80"]}
  db: {image: postgres, networks: [back]}
  batch: {image: busybox, network_mode: none}
networks: {public: {}, back: {internal: true}}
`+onTarget("expose: {front.80: {host: shop.example.com}}")))
	hosts := map[string]host{"outside": {}, "a stranger": {namespace: "shop"}, "another namespace": {namespace: "other"}}
	services := []string{"front", "api", "db", "batch"}
	for _, name := range services {
		hosts[name] = host{"shop", podOf(t, m, name).Labels}
	}
	hosts["a copy in another namespace"] = host{"other", hosts["api"].labels}
	hosts["another stack with these networks"] = host{"shop", merged(hosts["api"].labels, Owner("other"))}
	var own policies
	for _, o := range m.Objects() {
		if policy, ok := o.(*networkingv1.NetworkPolicy); ok {
			own = append(own, policy)
		}
	}
	denyAll := &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: "shop"}, Spec: networkingv1.NetworkPolicySpec{
		PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress},
	}}
	neighbours := []string{"front front", "front api", "api front", "api api", "api db", "db api", "db db"}
	for what, all := range map[string]policies{"alone": own, "beside a default-deny": append(own, denyAll)} {
		for caller, from := range hosts {
			for _, callee := range services {
				for _, port := range []int32{80, 9000} {
					exposed := callee == "front" && port == 80 && caller != "db" && caller != "batch"
					equal(t, fmt.Sprintf("%s: %s calls %s:%d", what, caller, callee, port), all.allow(from, hosts[callee], port), exposed || slices.Contains(neighbours, caller+" "+callee))
				}
			}
		}
	}
	for caller, mayLeave := range map[string]bool{"front": true, "api": true, "db": false, "batch": false} {
		for _, callee := range []string{"outside", "another namespace", "a stranger"} {
			equal(t, caller+" calls "+callee, own.allow(hosts[caller], hosts[callee], 443), mayLeave)
		}
	}
	equal(t, "db looks up a name", own.allow(hosts["db"], host{namespace: "kube-system"}, 53), true)
}
