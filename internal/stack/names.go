package stack

import "slices"

// NamePorts gives local names to the containers that have `ports` and no endpoint, as `x-tutti.names` asks.
func (s *Stack) NamePorts() {
	for _, service := range s.Services {
		service.NamesPorts = len(service.nameablePorts()) > 0
	}
}

// HTTPEndpoints lists the service's `http` endpoints in alphabetical order.
func (s *Service) HTTPEndpoints() []string {
	return slices.DeleteFunc(s.EndpointNames(), func(name string) bool { return s.Tutti.Endpoints[name].Protocol != HTTP })
}

// nameablePorts lists the container's ports that `ports` publishes and that may speak HTTP.
func (s *Service) nameablePorts() (ports []int) {
	if s.Kind() != Container || s.Provider != nil || s.IsJob() || len(s.HTTPEndpoints()) > 0 {
		return nil
	}
	for _, port := range s.Compose.Ports {
		web := port.AppProtocol == "http" || port.AppProtocol == "" && MayBeHTTP(int(port.Target))
		if web && (port.Protocol == "" || port.Protocol == "tcp") {
			ports = append(ports, int(port.Target))
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}
