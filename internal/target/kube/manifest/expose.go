package manifest

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tutti/internal/stack"
	"tutti/internal/text"
)

var badPath = regexp.MustCompile(`//|%2[fF]|/\.\.?(?:/|$)`)

// addExposures opens the ports that the target lists, and returns them. A load balancer and node ports get a
// Service apart, so that the service's other ports stay inside.
func (s *service) addExposures(ports []port) (exposed []port) {
	outer := map[stack.ExposureType]*corev1.Service{}
	for _, key := range sortedKeys(s.Target.Expose) {
		name, which, _ := strings.Cut(key, ".")
		if name != s.spec.Name {
			continue
		}
		field, e := s.Target.Field("expose."+key), s.Target.Expose[key]
		chosen := s.choosePorts(field, which, e, ports)
		if exposed = append(exposed, chosen...); len(chosen) == 0 {
			continue
		}
		if e.Type == stack.Ingress {
			if e.TLSSecret != "" {
				s.expect(Ref{KindSecret, e.TLSSecret}, "in "+field+".tls_secret")
			}
			if e.TLS.Mode == stack.TLSFromFile {
				e.TLSSecret = s.addCertificate(field, fold(key), e.TLS)
			}
			if e.RecordBodies {
				s.noteTop(false, field+".record_bodies", "has no effect on a cluster, where tutti records no traffic")
			}
			if badPath.MatchString(e.Path) {
				s.noteTop(true, field+".path", "an Ingress takes no //, %%2F, . or .. in a path; write it as in /shop")
			}
			s.own("", s.ingress(fold(key), e, chosen[0]))
			continue
		}
		if outer[e.Type] == nil {
			suffix := map[stack.ExposureType]string{stack.LoadBalancer: "load-balancer", stack.NodePort: "node-port"}[e.Type]
			outer[e.Type] = s.clusterService(withSuffix(name, suffix), name, nil)
			outer[e.Type].Spec.Type, outer[e.Type].Spec.ClusterIP = corev1.ServiceType(e.Type), ""
			s.own("", outer[e.Type])
		}
		for _, p := range chosen {
			s.openPort(field, outer[e.Type], e, p)
		}
	}
	s.warnOfUnexposed(exposed)
	return exposed
}

// addCertificate makes the Secret of an Ingress from a pair of files, and returns its name.
func (s *service) addCertificate(field, ingress string, files stack.TLS) string {
	secret := newSecret(withSuffix(ingress, "tls"))
	secret.Type = corev1.SecretTypeTLS
	for _, part := range []struct{ field, key, path string }{{"cert", corev1.TLSCertKey, files.Cert}, {"key", corev1.TLSPrivateKeyKey, files.Key}} {
		if copied := s.Copies[part.path]; copied.Folder || len(copied.Files) != 1 {
			s.noteTop(true, field+".tls."+part.field, "cannot send a copy of %s; give the path of a PEM file", cmp.Or(copied.Problem, part.path))
		} else {
			secret.Data[part.key] = slices.Clone(copied.Files[0].Content)
		}
	}
	s.own("", secret)
	s.certificates = append(s.certificates, RefOf(secret))
	return secret.Name
}

// isCertificate is true of the Secret of an Ingress, which no pod is given.
func (s *service) isCertificate(o Object) bool { return slices.Contains(s.certificates, RefOf(o)) }

// choosePorts returns the ports that an entry means: one number, though perhaps under several protocols.
func (s *service) choosePorts(field, which string, e stack.Exposure, ports []port) []port {
	if endpoint, named := s.spec.Tutti.Endpoints[which]; named {
		ports = slices.DeleteFunc(slices.Clone(ports), func(p port) bool { return p.protocol != corev1.ProtocolTCP })
		which = strconv.Itoa(endpoint.ContainerPort())
	}
	var chosen []port
	var choices []string
	for _, p := range ports {
		if e.Type == stack.Ingress && p.protocol != corev1.ProtocolTCP {
			continue
		}
		number := strconv.Itoa(int(p.number))
		if choices = append(choices, cmp.Or(p.name, number)); which == "" || which == number || which == p.name {
			chosen = append(chosen, p)
		}
	}
	switch choices = slices.Compact(choices); {
	case len(choices) == 0:
		s.noteTop(true, field, "%s has no known port that fits; declare one under its x-tutti.endpoints, as in {http: {port: 8080}}", s.spec.Name)
	case len(chosen) == 0:
		s.noteTop(true, field, "%s has no endpoint or port %q%s", s.spec.Name, which, text.Suggest(which, choices))
	case chosen[0].number != chosen[len(chosen)-1].number:
		s.noteTop(true, field, "%s has the ports %s; name one, as in %s.%s", s.spec.Name, text.List(choices), s.spec.Name, choices[0])
	default:
		return chosen
	}
	return nil
}

func (s *service) openPort(field string, outer *corev1.Service, e stack.Exposure, p port) {
	opened := p.servicePort(outer.Spec.Ports)
	if e.Type == stack.NodePort {
		if opened.NodePort = int32(e.Port); e.Port != 0 && (e.Port < 30000 || e.Port > 32767) {
			s.noteTop(false, field+".port", "most clusters take only node ports from 30000 to 32767")
		}
		if taken := s.nodePorts[opened.NodePort]; taken != "" && taken != s.spec.Name {
			s.noteTop(true, field+".port", "%s has that node port too; give each its own", taken)
		} else if e.Port != 0 {
			s.nodePorts[opened.NodePort] = s.spec.Name
		}
	} else {
		opened.Port = cmp.Or(int32(e.Port), p.published, p.number)
	}
	if slices.ContainsFunc(outer.Spec.Ports, func(other corev1.ServicePort) bool {
		return other.Protocol == opened.Protocol && (other.Port == opened.Port || other.NodePort != 0 && other.NodePort == opened.NodePort)
	}) {
		s.noteTop(true, field, "another entry opens the same port of %s; keep one, or give each its own `port`", s.spec.Name)
	}
	outer.Spec.Ports = append(outer.Spec.Ports, opened)
}

func (s *service) ingress(name string, e stack.Exposure, p port) *networkingv1.Ingress {
	backend := &networkingv1.IngressServiceBackend{Name: s.spec.Name, Port: networkingv1.ServiceBackendPort{Number: p.number}}
	route := networkingv1.HTTPIngressPath{Path: cmp.Or(e.Path, "/"), PathType: new(networkingv1.PathTypePrefix), Backend: networkingv1.IngressBackend{Service: backend}}
	var spec networkingv1.IngressSpec
	for _, host := range e.Hosts {
		paths := &networkingv1.HTTPIngressRuleValue{Paths: []networkingv1.HTTPIngressPath{route}}
		spec.Rules = append(spec.Rules, networkingv1.IngressRule{Host: host, IngressRuleValue: networkingv1.IngressRuleValue{HTTP: paths}})
	}
	if e.Class != "" {
		spec.IngressClassName = &e.Class
	}
	if e.TLSSecret != "" {
		spec.TLS = []networkingv1.IngressTLS{{Hosts: e.Hosts, SecretName: e.TLSSecret}}
	}
	return &networkingv1.Ingress{TypeMeta: typeMeta(KindIngress), ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
}

// warnOfUnexposed covers `ports`, which on a single machine are open to its network. An endpoint never is.
func (s *service) warnOfUnexposed(exposed []port) {
	var inside []string
	for _, written := range s.spec.Compose.Ports {
		number := strconv.Itoa(int(written.Target))
		if !slices.ContainsFunc(exposed, func(p port) bool { return p.number == int32(written.Target) }) && !slices.Contains(inside, number) {
			inside = append(inside, number)
		}
	}
	if len(inside) > 0 && s.spec.Compose.NetworkMode != hostMode {
		s.warn("ports", "%s can be reached only inside the cluster; to open a port, list it under %s", text.List(inside), s.Target.Field("expose"))
	}
}
