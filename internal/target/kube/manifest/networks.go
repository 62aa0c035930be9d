package manifest

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"tutti/internal/stack"
)

const noNetwork = "none"

// segmented reports whether the file keeps services apart. A cluster has one network, so that takes policies.
func (t *translation) segmented() bool { return len(t.Whole.Networks) > 1 }

func networkLabel(network string) string {
	if label := labelNetworkPrefix + network; asWord(label) == label {
		return label
	}
	return labelNetworkPrefix + shortDigest(network)
}

func (s *service) networkLabels() map[string]string {
	labels := map[string]string{}
	for network := range s.spec.Compose.Networks {
		if s.segmented() {
			labels[networkLabel(network)] = "true"
		}
	}
	return labels
}

// isInternal reports whether none of the service's networks has a way out.
func (s *service) isInternal() bool {
	names := sortedKeys(s.spec.Compose.Networks)
	return len(names) > 0 && !slices.ContainsFunc(names, func(name string) bool { return !s.spec.Networks[name].Internal })
}

func (s *service) addNetworkPolicy(exposed []port) {
	s.reviewNetworks()
	spec := networkingv1.NetworkPolicySpec{PodSelector: metav1.LabelSelector{MatchLabels: s.selector()}}
	if s.spec.Compose.NetworkMode == noNetwork {
		spec.PolicyTypes = []networkingv1.PolicyType{networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress}
	}
	if s.segmented() && len(s.spec.Compose.Networks) > 0 {
		spec.PolicyTypes, spec.Ingress = append(spec.PolicyTypes, networkingv1.PolicyTypeIngress), s.ingressRules(exposed)
	}
	if s.isInternal() {
		spec.PolicyTypes, spec.Egress = append(spec.PolicyTypes, networkingv1.PolicyTypeEgress), s.egressRules()
	}
	if len(spec.PolicyTypes) > 0 {
		s.own("networks", &networkingv1.NetworkPolicy{TypeMeta: typeMeta(KindNetworkPolicy), ObjectMeta: metav1.ObjectMeta{Name: s.spec.Name}, Spec: spec})
		s.noteTop(false, "networks", "they keep services apart only on a cluster whose network plugin enforces NetworkPolicies")
	}
}

// neighbours selects the stack's pods that share a network with the service.
func (s *service) neighbours() (peers []networkingv1.NetworkPolicyPeer) {
	own := map[string]string{LabelStack: asWord(s.Name)}
	if !s.segmented() {
		return []networkingv1.NetworkPolicyPeer{{PodSelector: &metav1.LabelSelector{MatchLabels: own}}}
	}
	for _, network := range sortedKeys(s.spec.Compose.Networks) {
		peers = append(peers, networkingv1.NetworkPolicyPeer{PodSelector: &metav1.LabelSelector{MatchLabels: merged(own, map[string]string{networkLabel(network): "true"})}})
	}
	return peers
}

// ingressRules admit the service's neighbours, and anyone to an exposed port. Policies add up, so a rule for anyone
// else would override the namespace's own default-deny.
func (s *service) ingressRules(exposed []port) []networkingv1.NetworkPolicyIngressRule {
	rules := []networkingv1.NetworkPolicyIngressRule{{From: s.neighbours()}}
	for _, p := range exposed {
		rules = append(rules, networkingv1.NetworkPolicyIngressRule{Ports: []networkingv1.NetworkPolicyPort{policyPort(p.protocol, p.number)}})
	}
	return rules
}

// egressRules let a service call its neighbours, DNS and the services of other stacks that it uses.
func (s *service) egressRules() []networkingv1.NetworkPolicyEgressRule {
	peers := s.neighbours()
	for _, alias := range sortedKeys(s.spec.Uses) {
		peers = append(peers, networkingv1.NetworkPolicyPeer{
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: s.peerNamespace(alias)}},
			PodSelector:       &metav1.LabelSelector{MatchLabels: Selector(s.spec.Uses[alias].Stack, s.spec.Uses[alias].Service)},
		})
	}
	return []networkingv1.NetworkPolicyEgressRule{{To: peers}, {Ports: []networkingv1.NetworkPolicyPort{policyPort(corev1.ProtocolUDP, 53), policyPort(corev1.ProtocolTCP, 53)}}}
}

func policyPort(protocol corev1.Protocol, number int32) networkingv1.NetworkPolicyPort {
	return networkingv1.NetworkPolicyPort{Protocol: &protocol, Port: new(intstr.FromInt32(number))}
}

func (s *service) reviewNetworks() {
	for _, name := range sortedKeys(s.spec.Compose.Networks) {
		for _, key := range stack.SetFields(stack.Value(s.spec.Compose.Networks[name])) {
			if key != "aliases" {
				s.warn("networks."+name+"."+key, "has no effect: a pod has one interface, whose address the cluster picks; call it by name")
			}
		}
		network := s.spec.Networks[name]
		unused := slices.DeleteFunc(stack.SetFields(network), func(key string) bool {
			return key == "name" || key == "internal" || key == "driver" && network.Driver == "bridge"
		})
		if len(unused) > 0 {
			s.noteTop(false, "networks."+name, "a cluster has one network for all pods, so these have no effect: %s", strings.Join(unused, ", "))
		}
	}
}
