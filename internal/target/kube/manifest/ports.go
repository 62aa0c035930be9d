package manifest

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"tutti/internal/stack"
)

// maxPorts bounds the ports of one Service, each of which costs every node a rule.
const maxPorts = 1000

// port is one that a container is known to listen on.
type port struct {
	number   int32
	protocol corev1.Protocol
	// name is empty unless the file gives one.
	name, appProtocol string
	// published is the port that callers use on a single machine, or 0.
	published int32
}

// knownPorts gathers `endpoints`, `ports` and `expose`.
func (s *service) knownPorts() []port {
	var ports []port
	add := func(field string, p port) {
		p.protocol = corev1.Protocol(strings.ToUpper(cmp.Or(string(p.protocol), "tcp")))
		i := slices.IndexFunc(ports, func(other port) bool { return other.number == p.number && other.protocol == p.protocol })
		switch {
		case p.number < 1 || p.number > 65535 || !slices.Contains([]corev1.Protocol{corev1.ProtocolTCP, corev1.ProtocolUDP, corev1.ProtocolSCTP}, p.protocol):
			s.refuse(field, "that is no port; write a number from 1 to 65535, for tcp, udp or sctp")
		case i >= 0:
			known := &ports[i]
			known.name, known.appProtocol, known.published = cmp.Or(known.name, p.name), cmp.Or(known.appProtocol, p.appProtocol), cmp.Or(known.published, p.published)
		case len(ports) == maxPorts:
			s.refuse(field, "a Service cannot carry more than %d ports; list fewer, or none to have every port reachable by name", maxPorts)
		default:
			ports = append(ports, p)
		}
	}
	for _, name := range s.spec.EndpointNames() {
		endpoint := s.spec.Tutti.Endpoints[name]
		p := port{number: int32(endpoint.ContainerPort()), name: name, published: int32(endpoint.Publish)}
		if endpoint.Protocol == stack.HTTP {
			p.appProtocol = "http"
		}
		add("x-tutti.endpoints."+name, p)
	}
	for _, written := range s.spec.Compose.Ports {
		p := port{number: int32(written.Target), protocol: corev1.Protocol(written.Protocol), name: written.Name, published: portNumber(written.Published)}
		if len(validation.IsQualifiedName(written.AppProtocol)) == 0 {
			p.appProtocol = written.AppProtocol
		}
		add("ports", p)
	}
	for _, written := range s.spec.Compose.Expose {
		numbers, protocol, _ := strings.Cut(written, "/")
		first, last, _ := strings.Cut(numbers, "-")
		from := portNumber(first)
		for n := from; n <= min(max(from, portNumber(last)), from+maxPorts); n++ {
			add("expose", port{number: n, protocol: corev1.Protocol(protocol)})
		}
	}
	slices.SortFunc(ports, func(a, b port) int {
		return cmp.Or(cmp.Compare(a.number, b.number), cmp.Compare(a.protocol, b.protocol))
	})
	return ports
}

// portNumber returns 0 for what is not one port.
func portNumber(written string) int32 {
	n, err := strconv.ParseUint(written, 10, 16)
	if err != nil {
		return 0
	}
	return int32(n)
}

func (p port) String() string {
	return strings.ToLower(string(p.protocol)) + "-" + strconv.Itoa(int(p.number))
}

// servicePort gives a port a name that none of the earlier ones of its Service has.
func (p port) servicePort(earlier []corev1.ServicePort) corev1.ServicePort {
	out := corev1.ServicePort{Name: p.String(), Port: p.number, Protocol: p.protocol, TargetPort: intstr.FromInt32(p.number)}
	if p.name != "" {
		out.Name = fold(p.name)
	}
	for slices.ContainsFunc(earlier, func(other corev1.ServicePort) bool { return other.Name == out.Name }) {
		out.Name = withSuffix(out.Name, p.String())
	}
	if p.appProtocol != "" {
		out.AppProtocol = &p.appProtocol
	}
	return out
}
