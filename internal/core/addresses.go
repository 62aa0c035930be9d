package core

import (
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"tutti/internal/stack"
	"tutti/internal/target"
)

// webPorts are the container ports that are shown as links.
var webPorts = []int{80, 3000, 4200, 5000, 5173, 8000, 8080, 8081, 8888, 9000, 9090}

// Reachable lists the service's endpoints, and the ports that Docker publishes for it. What is no address to call
// is in brackets.
func (s ServiceStatus) Reachable(engineHost string) []string {
	var addresses []string
	remote, onServer := "", false
	if host, err := url.Parse(engineHost); err == nil {
		remote, onServer = host.Hostname(), host.Scheme == "ssh"
	}
	if s.State == stack.Completed {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(s.Endpoints)) {
		if s.PortClosed {
			addresses = append(addresses, "(nothing listens at "+s.Endpoints[name].URL+", its PORT)")
		} else {
			addresses = append(addresses, describeAddress(s.Endpoints[name])...)
		}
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
	for i, address := range addresses {
		if onServer && strings.Contains(address, "127.0.0.1:") && address[0] != '(' {
			addresses[i] = "(" + address + " on the server)"
		}
	}
	return addresses
}

func describeAddress(address stack.Address) []string {
	switch address.Pending {
	case stack.Ingress:
		return []string{"(nothing is known to serve " + address.URL + ": its Ingress has no address)"}
	case stack.LoadBalancer:
		return slices.DeleteFunc([]string{address.URL, "(its load balancer has no address)"}, func(s string) bool { return s == "" })
	}
	return []string{address.URL}
}

// noticeUnserved names the ways into a cluster that no controller has taken up. It does not wait for one: that can
// take minutes, and some serve an Ingress without ever saying so.
func (op *operation) noticeUnserved(wanted *stack.Stack) {
	for _, service := range wanted.Names() {
		addresses := op.stack.target.Addresses(service)
		for _, name := range slices.Sorted(maps.Keys(addresses)) {
			switch address := addresses[name]; address.Pending {
			case stack.Ingress:
				op.journal.Notice(stack.Notice{Service: service, Message: "as far as the cluster tells, nothing serves " + address.URL +
					" yet: no ingress controller has given its Ingress an address; if `tutti ps` still says so in a few minutes, check that the cluster has one for the Ingress's class"})
			case stack.LoadBalancer:
				op.journal.Notice(stack.Notice{Service: service, Message: "nothing serves its load balancer yet: no controller has given that an address; " +
					"if `tutti ps` still says so in a few minutes, check that the cluster provides load balancers"})
			}
		}
	}
}

// ignoresItsPort is for a process that counts as running once it has had its time to listen, as a Procfile's `web` may.
func (c *controller) ignoresItsPort(replicas []stack.Instance) bool {
	sampler, ok := c.target.(target.Sampler)
	return ok && slices.ContainsFunc(replicas, func(i stack.Instance) bool {
		return i.Checks.Listens && i.Checks.Ready == nil && i.Phase == stack.PhaseRunning && !sampler.Listening(c.manager.lifetime, i).Any
	})
}
