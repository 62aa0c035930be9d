package kube

import (
	"testing"

	networkingv1 "k8s.io/api/networking/v1"

	"tutti/internal/stack"
)

func TestAStoredPolicyNoLongerAdmitsEveryone(t *testing.T) {
	const stored = `[{"kind":"Deployment"},{"kind":"NetworkPolicy","metadata":{"name":"db","labels":{"tutti.stack":"shop"}},"spec":{"ingress":[{"from":[
		{"podSelector":{"matchLabels":{"tutti.network.back":"true"}}},
		{"podSelector":{"matchExpressions":[{"key":"tutti.stack","operator":"NotIn","values":["shop"]}]}},
		{"namespaceSelector":{"matchExpressions":[{"key":"kubernetes.io/metadata.name","operator":"NotIn","values":["shop"]}]}}]}]}}]`
	_, others, err := objectsOf(&stack.Service{Rendering: &stack.Rendering{Objects: stored}})
	if err != nil {
		t.Fatal(err)
	}
	if peers := others[0].(*networkingv1.NetworkPolicy).Spec.Ingress[0].From; len(peers) != 1 || peers[0].PodSelector.MatchLabels["tutti.stack"] != "shop" {
		t.Fatalf("the peers are %+v", peers)
	}
}
