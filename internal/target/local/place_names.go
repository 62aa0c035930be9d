package local

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"

	"tutti/internal/host/gateway"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// placeNames works out what the gateway serves by name for the wanted services. It refuses a site that another stack
// has or whose port cannot be had. A local name that is taken is only left out, since nobody has asked for it.
func (p *placer) placeNames(ctx context.Context, wanted *stack.Stack, placements map[string]placement) error {
	var owners map[string]string
	var sites []servedSite
	for _, name := range wanted.Names() {
		service, next := wanted.Services[name], placements[name]
		service.Published = nil
		local := service.LocalNames(p.stack)
		if len(local)+len(service.Sites) == 0 || service.Kind() == stack.Container && !p.docker().Local() {
			continue
		}
		if owners == nil {
			owners = p.ownersBeside(wanted)
		}
		next.Named = map[string]named{}
		for _, key := range slices.Sorted(maps.Keys(local)) {
			if host := local[key]; owners[host] != "" {
				p.notices = append(p.notices, stack.Notice{Service: name, Message: fmt.Sprintf("it does not get the name %s, which %s has; rename one of them", host, owners[host])})
			} else {
				next.Named[key], owners[host] = named{Local: host}, "the service "+name
			}
		}
		for _, key := range service.SiteKeys() {
			site, to, err := p.placeSite(ctx, service, key)
			if err != nil {
				return err
			}
			if holder := owners[site.Place()]; holder != "" && !p.options.Lenient {
				return stack.SiteProblem{Cause: stack.SiteTaken, Site: site.Site, Holder: holder}.Failure(name)
			}
			for _, mode := range []stack.TLSMode{stack.TLSByACME, stack.TLSOff, stack.TLSFromFile} {
				if holder := owners[securedAs(site.Host, mode)]; holder != "" && mode != site.TLS.Mode && !p.options.Lenient {
					return &stack.Failure{
						Service: name, Code: stack.SiteTaken, Reason: fmt.Sprintf("%s serves %s with another `tls` (%s), and a host has only one", holder, site.Host, mode),
						Next: "give both the same `tls`, or take that stack down",
					}
				}
			}
			if sites = append(sites, site); to != "" {
				n := next.Named[to]
				n.Sites = append(n.Sites, site)
				next.Named[to] = n
			}
		}
		if err := p.reach(ctx, service, &next); err != nil {
			return err
		}
		placements[name] = next
	}
	if p.options.Lenient {
		return nil
	}
	return p.checkSites(ctx, sites)
}

// securedAs is the key among the owners of how a host is secured.
func securedAs(host string, mode stack.TLSMode) string { return "tls " + string(mode) + " " + host }

// ownersBeside describes who has each local name and site, of other stacks and of the services that are not wanted.
// It goes by what is stored, so a stack keeps its names while it is stopped.
func (p *placer) ownersBeside(wanted *stack.Stack) map[string]string {
	owners := map[string]string{}
	stored, _ := p.notes.LoadEveryones(placementPrefix) // without them the gateway still refuses a clash
	for _, data := range stored {
		var other placement
		if json.Unmarshal(data, &other) != nil || other.Stack == p.routes.id {
			continue
		}
		for _, n := range other.Named {
			places := n.places()
			for _, site := range n.Sites {
				places = append(places, securedAs(site.Host, site.TLS.Mode))
			}
			for _, place := range places {
				owners[place] = "the stack " + gateway.Owner{Stack: other.Stack}.StackName()
			}
		}
	}
	// Within the stack a site goes to the service that the file now gives it to, as when that has been renamed.
	for _, service := range wanted.Unselected {
		for _, n := range p.routes.placement(service).Named {
			owners[n.Local] = "the service " + service
		}
	}
	return owners
}

// placeSite also returns the key of the endpoint or port that the site leads to. That is "" until the image is there.
func (p *placer) placeSite(ctx context.Context, service *stack.Service, key string) (site servedSite, to string, _ error) {
	site = servedSite{Site: service.Sites[key], service: service.Name}
	if site.ACME.CA != "" {
		content, err := os.ReadFile(site.ACME.CA)
		if err != nil {
			return site, "", &stack.Failure{Service: service.Name, Reason: "acme.ca cannot be read: " + err.Error(), Next: "put that file back, then run `tutti up`"}
		}
		site.DirectoryCA = string(content)
	}
	if site.Endpoint != "" || site.Port != 0 {
		return site, cmp.Or(site.Endpoint, strconv.Itoa(site.Port)), nil
	}
	if service.ImageID == "" {
		return site, "", nil
	}
	declared, err := p.docker().ImagePorts(ctx, service.ImageID)
	switch likely := stack.LikelyHTTP(declared); {
	case err != nil && p.options.DryRun: // the image may be still to come
		return site, "", nil
	case err != nil:
		return site, "", err
	case len(likely) == 1:
		return site, strconv.Itoa(likely[0]), nil
	}
	failure := &stack.Failure{
		Service: service.Name, Reason: "it is exposed, but neither the file nor its image declares a port",
		Next: fmt.Sprintf("name the port in the key under `expose`, as in %s.%d", service.Name, append(stack.LikelyHTTP(declared), 8080)[0]),
	}
	if len(declared) > 0 {
		failure.Reason = "it is exposed, but its image declares the ports " + text.Numbers(declared)
	}
	return site, "", failure
}

// reach sees to it that the gateway gets to the ports that are no endpoints, on the old instances and on the new.
func (p *placer) reach(ctx context.Context, service *stack.Service, next *placement) error {
	before := p.routes.placement(service.Name)
	for _, key := range slices.Sorted(maps.Keys(next.Named)) {
		n := next.Named[key]
		port, isPort := portOf(key, service.Tutti.Endpoints)
		if n.declaredBy(service, key) {
			n.Former = before.keysOf(n.places(), key)
		}
		if isPort {
			n.Route = next.freeRoute(key, before)
		}
		if next.Named[key] = n; !isPort {
			continue
		}
		facts, err := p.docker().Facts(ctx)
		if err != nil {
			return err
		}
		if next.Routable = facts.RoutesToContainers(); !next.Routable && !service.SharesNetwork() && !service.Publishes(port) {
			service.Published = append(service.Published, port)
		}
	}
	return nil
}

// checkSites finds out whether the gateway could serve some sites, and changes nothing.
func (p *placer) checkSites(ctx context.Context, sites []servedSite) error {
	var asked []gateway.Site
	for _, site := range sites {
		for _, port := range site.ports() {
			if claims := p.claimed[port]; slices.ContainsFunc(claims, func(c claim) bool { return c.port.Protocol == "tcp" }) {
				holder := "the service " + claims[0].service + " of this stack, which publishes it"
				return stack.SiteProblem{Cause: stack.PortTaken, Site: site.Site, Port: port, Holder: holder}.Failure(site.service)
			}
		}
		// A port that one of the stack's instances has is free once that is replaced.
		if !slices.ContainsFunc(site.ports(), func(port int) bool { return p.own[port] }) {
			asked = append(asked, site.forGateway())
		}
	}
	if len(asked) == 0 {
		return nil
	}
	err := p.routes.gateway.CheckSites(ctx, asked)
	site, problem := refusedSite(sites, err)
	if problem == nil {
		return err
	}
	if port, ok := errors.AsType[*gateway.PortError](err); ok && !port.Denied {
		problem.Holder = cmp.Or(p.holder(stack.Port{Published: port.Port, Protocol: "tcp"}, stack.Process), problem.Holder)
	}
	return problem.Failure(site.service)
}

// storeNames remembers the names of the wanted services, and takes them from any other service of the stack.
func (t *Target) storeNames(ctx context.Context, placements map[string]placement) error {
	var taken, hosts []string
	for service, next := range placements {
		before := t.routes.placement(service)
		for _, site := range before.sites() {
			if site.Secure() && before.Open {
				hosts = append(hosts, site.Host)
			}
		}
		for _, n := range next.Named {
			taken = append(taken, n.places()...)
		}
		if err := t.routes.change(service, func(p *placement) { p.setNames(t.routes.id, next.Named, next.Routable) }); err != nil {
			return err
		}
		if !t.routes.placement(service).equal(before) {
			t.republish(service)
		}
	}
	for service, other := range t.routes.all() {
		if _, wanted := placements[service]; !wanted && len(other.Named) > 0 {
			if err := t.routes.change(service, func(p *placement) { p.setNames(t.routes.id, p.without(taken), p.Routable) }); err != nil {
				return err
			}
			t.routes.touch(service)
		}
	}
	// Whoever runs `up` again may have fixed what an order failed on, or replaced a certificate's file.
	for _, host := range slices.Compact(slices.Sorted(slices.Values(hosts))) {
		_, _ = t.routes.gateway.RetryCertificate(ctx, host) // the check of the site tells how it stands
	}
	return nil
}
