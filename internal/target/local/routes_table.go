package local

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"tutti/internal/host/gateway"
	"tutti/internal/stack"
)

// routesOf works out the routes that the gateway should have for a service, by their names.
func (r *router) routesOf(service string) map[string]gateway.Route {
	p, routes := r.placement(service), map[string]gateway.Route{}
	socket := func(endpoint string) string {
		return filepath.Join(socketDir(r.dir, service), endpoint+".sock")
	}
	// pass adds a route that hands bytes on to one port of this machine.
	pass := func(route gateway.Route, to int) {
		route.Protocol, route.Backends = stack.TCP, onLoopback(to)
		routes[route.Name] = route
	}

	all, byPort := p.all(), map[int]gateway.Route{}
	// A former endpoint whose port has gone to a present one lends that its instances.
	for _, endpoint := range slices.Concat(slices.Sorted(maps.Keys(p.Endpoints)), slices.Sorted(maps.Keys(p.Former))) {
		a, name := all[endpoint], service+"/"+endpoint
		backends, offered := r.backends(service, endpoint)
		if _, present := p.Endpoints[endpoint]; !p.Open || !present && !offered {
			continue
		}
		if detour := p.Detours[endpoint]; p.Diverted {
			backends, a.Direct = onLoopback(detour), a.Direct && (detour == 0 || detour == a.Port)
		}
		if a.Direct {
			if p.Bridged[endpoint].Own {
				pass(gateway.Route{Name: name, Socket: socket(endpoint)}, a.Port)
			}
			continue
		}
		route, exists := byPort[a.Port]
		if !exists {
			route = gateway.Route{Name: name, Port: a.Port, Protocol: a.Protocol}
			if p.Relayed || p.Bridged[endpoint].Own {
				route.Socket = socket(endpoint)
			}
		}
		route.Backends = append(route.Backends, backends...)
		byPort[a.Port] = route
	}
	for _, route := range byPort {
		routes[route.Name] = route
	}
	for endpoint, f := range p.Bridged {
		if f.LocalNames {
			name := service + "/" + endpoint
			routes[name] = gateway.Route{Name: name, Socket: socket(endpoint), LocalNames: gateway.Scheme(endpoint), Hosts: f.Hosts}
		} else if !f.Own {
			pass(gateway.Route{Name: service + "/" + endpoint, Socket: socket(endpoint)}, f.To)
		}
	}
	for published, to := range p.Borrowed {
		pass(gateway.Route{Name: fmt.Sprintf("%s/ports.%d", service, published), Port: published}, to)
	}
	if p.Open {
		r.addNames(service, p, routes)
	} else {
		maps.Copy(routes, p.heldPaths(service))
	}
	for name, route := range routes {
		r.describe(service, &route)
		routes[name] = route
	}
	return routes
}

// onLoopback is the list of backends for a port of this machine, which is empty while that is not known.
func onLoopback(port int) []string {
	if port == 0 {
		return nil
	}
	return []string{stack.Loopback(port)}
}
