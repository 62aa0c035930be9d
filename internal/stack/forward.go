package stack

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// Forward is a port of a service on a cluster that `forward` brings to this machine.
type Forward struct {
	// Name is the endpoint's, or else one such as tcp-5432.
	Name     string   `json:"name"`
	Port     int      `json:"port"`
	Protocol Protocol `json:"protocol"`
	// Publish is the port that the file asks for on this machine, or 0.
	Publish int `json:"publish,omitempty"`
}

// PortName names a port that is no endpoint.
func PortName(protocol string, port int) string { return protocol + "-" + strconv.Itoa(port) }

// Forwards lists the endpoints, and the TCP entries of `ports` that are not among them.
func (s *Service) Forwards() []Forward {
	var forwards []Forward
	for _, name := range s.EndpointNames() {
		endpoint := s.Tutti.Endpoints[name]
		forwards = append(forwards, Forward{name, endpoint.ContainerPort(), endpoint.Protocol, endpoint.Publish})
	}
	for _, written := range s.Compose.Ports {
		first, _, _ := strings.Cut(written.Published, "-")
		publish, _ := strconv.Atoi(first) // with none, tutti picks
		port := int(written.Target)
		covered := func(f Forward) bool { return f.Port == port && (publish == 0 || f.Publish == publish) }
		if cmp.Or(written.Protocol, "tcp") != "tcp" || slices.ContainsFunc(forwards, covered) {
			continue
		}
		name := cmp.Or(written.Name, PortName("tcp", port))
		if slices.ContainsFunc(forwards, func(f Forward) bool { return f.Name == name }) {
			name += "-" + strconv.Itoa(publish)
		}
		forwards = append(forwards, Forward{name, port, TCP, publish})
	}
	return forwards
}
