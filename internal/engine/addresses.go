package engine

import (
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"

	"tutti/internal/stack"
)

// webPorts are the container ports that are shown as links.
var webPorts = []int{80, 3000, 4200, 5000, 5173, 8000, 8080, 8081, 8888, 9000, 9090}

// Reachable lists the service's endpoints, and the ports that Docker publishes for it.
func (s ServiceStatus) Reachable(engineHost string) []string {
	var addresses []string
	remote := ""
	if host, err := url.Parse(engineHost); err == nil {
		remote = host.Hostname()
	}
	if s.State == stack.Completed {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(s.Endpoints)) {
		addresses = append(addresses, s.Endpoints[name].URL)
	}
	for _, instance := range s.Instances {
		for _, port := range instance.Ports {
			if instance.Kind != stack.Container || port.Published == 0 || port.Internal {
				continue
			}
			address := port.Address()
			if remote != "" && port.Everywhere() {
				address = net.JoinHostPort(remote, strconv.Itoa(port.Published))
			}
			switch {
			case port.Protocol != "tcp":
				address += "/" + port.Protocol
			case port.Target == 443 || port.Target == 8443:
				address = "https://" + address
			case slices.Contains(webPorts, port.Target):
				address = "http://" + address
			}
			if !slices.Contains(addresses, address) {
				addresses = append(addresses, address)
			}
		}
	}
	return addresses
}
