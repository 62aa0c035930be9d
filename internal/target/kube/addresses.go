package kube

import (
	"cmp"
	"net"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"tutti/internal/stack"
	"tutti/internal/target/kube/cluster"
	"tutti/internal/target/kube/manifest"
)

// Addresses gives each endpoint the way in that the target has opened, or else its address inside the cluster. A
// port that is no endpoint is listed only if it is exposed.
func (t *Target) Addresses(service string) map[string]stack.Address {
	addresses := map[string]stack.Address{}
	own, ok := t.live(manifest.Ref{Kind: manifest.KindService, Name: service}).(*corev1.Service)
	if !ok {
		return addresses
	}
	for _, port := range own.Spec.Ports {
		scheme := strings.ToLower(string(port.Protocol))
		isEndpoint := port.Name != scheme+"-"+strconv.Itoa(int(port.Port))
		if stack.Value(port.AppProtocol) == "http" {
			scheme = "http"
		}
		address := cmp.Or(t.throughIngress(service, port), t.throughService(service, port, scheme))
		if pending := address.Pending; address.URL == "" && isEndpoint {
			address = addressOf(scheme, service+"."+t.client.Namespace+".svc", port.Port)
			address.Pending = pending
		}
		if address != (stack.Address{}) {
			addresses[port.Name] = address
		}
	}
	return addresses
}

func addressOf(scheme, host string, port int32) stack.Address {
	if host == "" {
		return stack.Address{}
	}
	return stack.Address{URL: scheme + "://" + net.JoinHostPort(host, strconv.Itoa(int(port))), Host: host, Port: int(port)}
}

func (t *Target) throughIngress(service string, port corev1.ServicePort) stack.Address {
	for _, ingress := range cluster.All[*networkingv1.Ingress](t.mirror, cluster.Ingresses) {
		for _, rule := range ingress.Spec.Rules {
			for _, route := range stack.Value(rule.HTTP).Paths {
				if backend := stack.Value(route.Backend.Service); !isOwned(ingress) || backend.Name != service || backend.Port.Number != port.Port {
					continue
				}
				var pending stack.ExposureType
				if len(ingress.Status.LoadBalancer.Ingress) == 0 {
					pending = stack.Ingress
				}
				if place := rule.Host + strings.TrimSuffix(route.Path, "/"); len(ingress.Spec.TLS) > 0 {
					return stack.Address{URL: "https://" + place, Host: rule.Host, Port: 443, Pending: pending}
				} else if rule.Host != "" {
					return stack.Address{URL: "http://" + place, Host: rule.Host, Port: 80, Pending: pending}
				}
			}
		}
	}
	return stack.Address{}
}

// throughService falls back on the node port of a load balancer that has no address yet.
func (t *Target) throughService(service string, port corev1.ServicePort, scheme string) (address stack.Address) {
	var pending stack.ExposureType
	for _, outer := range cluster.All[*corev1.Service](t.mirror, cluster.Services) {
		for _, opened := range outer.Spec.Ports {
			if serviceOf(outer) != service || !isOwned(outer) || opened.TargetPort != port.TargetPort || opened.Protocol != port.Protocol {
				continue
			}
			if ways := outer.Status.LoadBalancer.Ingress; len(ways) > 0 {
				return addressOf(scheme, cmp.Or(ways[0].Hostname, ways[0].IP), opened.Port)
			}
			if outer.Spec.Type == corev1.ServiceTypeLoadBalancer {
				pending = stack.LoadBalancer
			}
			if opened.NodePort != 0 {
				address = addressOf(scheme, t.nodeAddress(service), opened.NodePort)
			}
		}
	}
	address.Pending = pending
	return address
}

// nodeAddress comes from a pod, since rights to one namespace do not show the nodes.
func (t *Target) nodeAddress(service string) string {
	for _, instance := range t.view.Replicas(service) {
		if pod := t.podOf(instance); pod != nil && pod.Status.HostIP != "" {
			return pod.Status.HostIP
		}
	}
	return ""
}
