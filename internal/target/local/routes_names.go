package local

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"runtime"
	"slices"
	"sync"

	"tutti/internal/host/gateway"
	"tutti/internal/stack"
)

// addNames gives a service's routes their sites. What has no HTTP route of its own gets one with no port.
func (r *router) addNames(service string, p placement, routes map[string]gateway.Route) {
	for key, n := range p.Named {
		name := p.routeName(service, key)
		route, exists := routes[name]
		if !exists {
			route = gateway.Route{Name: name, Protocol: stack.HTTP}
		}
		if !exists || n.Route != "" { // a port has taken over the route of a former endpoint
			if route.Backends, _ = r.backends(service, key); p.Diverted {
				route.Backends = onLoopback(p.Detours[key])
			}
		}
		route.Sites = n.forGateway()
		routes[name] = route
	}
}

// heldPaths returns routes with no backend for the paths of a service that is stopped. Without them its requests, with
// their credentials, would go to whoever has a shorter path of that host.
func (p placement) heldPaths(service string) map[string]gateway.Route {
	routes := map[string]gateway.Route{}
	for key, n := range p.Named {
		if sites := slices.DeleteFunc(n.forGateway(), func(site gateway.Site) bool { return site.Public == nil || site.Path == "" }); len(sites) > 0 {
			name := p.routeName(service, key)
			routes[name] = gateway.Route{Name: name, Protocol: stack.HTTP, Sites: sites}
		}
	}
	return routes
}

// routeName names the route that has the sites of an endpoint or a port. An endpoint's own may only pass bytes on.
func (p placement) routeName(service, key string) string {
	key = cmp.Or(p.Named[key].Route, key)
	if a, isEndpoint := p.all()[key]; isEndpoint && (a.Protocol != stack.HTTP || a.Direct && p.Bridged[key].Own) {
		key += ".http"
	}
	return service + "/" + key
}

// put sends a route, without the sites that the gateway refuses, and returns it as it is served. Those must not cost
// an endpoint its own port. The check of the sites reports them.
func (r *router) put(ctx context.Context, route gateway.Route) (gateway.Route, error) {
	wanted, refusals, moved := route.Sites, map[string]error{}, false
	for {
		err := r.gateway.Put(ctx, route)
		if port, ok := errors.AsType[*gateway.PortError](err); ok && port.Use == gateway.ForLocalNames && !moved {
			if moved = true; r.moveLocalPorts(port.Port) == nil {
				continue
			}
		}
		left := slices.DeleteFunc(slices.Clone(route.Sites), func(site gateway.Site) bool {
			if refuses(err, site) {
				refusals[placeOf(site)] = err
			}
			return refuses(err, site)
		})
		if len(left) == len(route.Sites) {
			r.noteRefusals(wanted, refusals)
			return route, err
		}
		if route.Sites = left; len(left) == 0 && route.Port == 0 && route.Socket == "" {
			r.noteRefusals(wanted, refusals)
			return route, r.gateway.Delete(ctx, route.Name)
		}
	}
}

// placeOf is the key of a site among named.places.
func placeOf(site gateway.Site) string {
	if site.Public != nil && site.Path == "" {
		return site.Host + "/"
	}
	return site.String()
}

// refuses reports whether an error of the gateway is about a site.
func refuses(err error, site gateway.Site) bool {
	if taken, ok := errors.AsType[*gateway.SiteTakenError](err); ok {
		return taken.Site.String() == site.String()
	}
	port, ok := errors.AsType[*gateway.PortError](err)
	switch {
	case !ok:
		return false
	case site.Public == nil:
		return port.Use == gateway.ForLocalNames
	}
	return port.Use == gateway.ForPublicSites && (port.Port == site.Public.Ports.HTTP || port.Port == site.Public.Ports.HTTPS)
}

// refusedSite finds the first of some sites that an error of the gateway is about.
func refusedSite(sites []servedSite, err error) (servedSite, *stack.SiteProblem) {
	for _, site := range sites {
		if !refuses(err, site.forGateway()) {
			continue
		}
		problem := &stack.SiteProblem{Site: site.Site}
		if taken, ok := errors.AsType[*gateway.SiteTakenError](err); ok {
			problem.Cause, problem.Holder = stack.SiteTaken, "the stack "+taken.Owner.StackName()
		} else if port, _ := errors.AsType[*gateway.PortError](err); port.Denied {
			problem.Cause, problem.Port, problem.Sysctl = stack.PortDenied, port.Port, runtime.GOOS == "linux"
		} else {
			problem.Cause, problem.Port, problem.Holder = stack.PortTaken, port.Port, hostHolder(port.Port)
		}
		return site, problem
	}
	return servedSite{}, nil
}

func (r *router) noteRefusals(sites []gateway.Site, refusals map[string]error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, site := range sites {
		if err := refusals[placeOf(site)]; err != nil {
			r.refusals[placeOf(site)] = err
		} else {
			delete(r.refusals, placeOf(site))
		}
	}
}

// refusal returns why the gateway would not take a local name or a site when it was last asked, or nil.
func (r *router) refusal(place string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.refusals[place]
}

// moving keeps stacks that meet one taken port from each choosing others.
var moving sync.Mutex

// moveLocalPorts gives the local names other ports, unless that has been done since one was found to be taken.
func (r *router) moveLocalPorts(taken int) error {
	moving.Lock()
	defer moving.Unlock()
	ports, err := gateway.LocalPorts(r.home)
	if err != nil || ports.HTTP != taken && ports.HTTPS != taken {
		return err
	}
	if ports, err = gateway.MoveLocalPorts(r.home); err == nil {
		slog.Warn("a port of the local names is taken, so they have moved", "taken", taken, "http", ports.HTTP, "https", ports.HTTPS)
	}
	return err
}
