package local

import (
	"cmp"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"tutti/internal/host/gateway"
	"tutti/internal/host/gateway/certs"
	"tutti/internal/stack"
)

// named is what the gateway serves by host name for one endpoint, or for one port of a container.
type named struct {
	// Local is the host name under localhost, if it has one.
	Local string       `json:"local,omitempty"`
	Sites []servedSite `json:"sites,omitempty"`
	// Former lists the endpoints and ports that these names have led to, for the instances that have only those.
	Former []string `json:"former,omitempty"`
	// Route ends the name of a port's route. It stays when the port changes, since a route takes its requests along.
	Route string `json:"route,omitempty"`
}

// servedSite is a site with the content of its `acme.ca`.
type servedSite struct {
	stack.Site
	DirectoryCA string `json:"directory_ca,omitempty"`
	// service is set only while the site is placed.
	service string
}

// ports lists the public ones that the site needs.
func (s servedSite) ports() []int {
	if !s.Secure() {
		return []int{s.Listen.HTTPPort()}
	}
	return []int{s.Listen.HTTPPort(), s.Listen.HTTPSPort()}
}

func (s servedSite) forGateway() gateway.Site {
	source := certs.Source{Mode: certs.Off}
	switch s.TLS.Mode {
	case stack.TLSByACME:
		source = certs.Source{Mode: certs.ACME, Directory: cmp.Or(s.ACME.Directory, certs.LetsEncrypt), DirectoryCA: s.DirectoryCA, Email: s.ACME.Email}
	case stack.TLSFromFile:
		source = certs.Source{Mode: certs.Files, CertFile: s.TLS.Cert, KeyFile: s.TLS.Key}
	}
	ports := gateway.Ports{HTTP: s.Listen.HTTPPort(), HTTPS: s.Listen.HTTPSPort()}
	return gateway.Site{Host: s.Host, Path: strings.TrimSuffix(s.Path, "/"), Public: &gateway.Public{Ports: ports, TLS: source, RecordBodies: s.RecordBodies}}
}

func (n named) places() (places []string) {
	if n.Local != "" {
		places = append(places, n.Local)
	}
	for _, site := range n.Sites {
		places = append(places, site.Place())
	}
	return places
}

func (n named) forGateway() (sites []gateway.Site) {
	if n.Local != "" {
		sites = append(sites, gateway.Site{Host: n.Local})
	}
	for _, site := range n.Sites {
		sites = append(sites, site.forGateway())
	}
	return sites
}

// declaredBy reports whether every instance of a service shows that it has the endpoint or port, so that one which does
// not is an earlier revision's. A site with neither leads to the image's port.
func (n named) declaredBy(service *stack.Service, key string) bool {
	port, isPort := portOf(key, service.Tutti.Endpoints)
	return !isPort || service.Publishes(port) || slices.Contains(service.Compose.Expose, key) ||
		slices.ContainsFunc(n.Sites, func(site servedSite) bool { return site.Port == 0 })
}

// portOf tells the key of a port from that of an endpoint.
func portOf[T any](key string, endpoints map[string]T) (port int, isPort bool) {
	_, isEndpoint := endpoints[key]
	port, err := strconv.Atoi(key)
	return port, err == nil && !isEndpoint
}

func (p *placement) setNames(stackID string, names map[string]named, routable bool) {
	if p.Stack, p.Named, p.Routable = stackID, names, routable; len(names) == 0 {
		p.Stack, p.Named, p.Routable, p.Broken = "", nil, false, nil
	}
}

// sites lists the service's, ordered by their URLs.
func (p placement) sites() (sites []servedSite) {
	for _, n := range p.Named {
		sites = append(sites, n.Sites...)
	}
	slices.SortFunc(sites, func(a, b servedSite) int { return cmp.Compare(a.Place(), b.Place()) })
	return sites
}

// keyOf returns the endpoint or port that a site leads to.
func (p placement) keyOf(site servedSite) string {
	for key, n := range p.Named {
		if slices.Contains(n.places(), site.Place()) {
			return key
		}
	}
	return ""
}

// keysOf lists the endpoints and ports, but for one, that some names lead or have led to.
func (p placement) keysOf(places []string, except string) (keys []string) {
	for key, n := range p.Named {
		if slices.ContainsFunc(n.places(), func(place string) bool { return slices.Contains(places, place) }) {
			keys = append(append(keys, key), n.Former...)
		}
	}
	slices.Sort(keys)
	return slices.DeleteFunc(slices.Compact(keys), func(key string) bool { return key == except })
}

// freeRoute chooses named.Route for a port: the one that its names have had, or else "http", which an endpoint is most
// likely to be called if the port becomes one.
func (p placement) freeRoute(key string, before placement) string {
	var choices []string
	for _, former := range append([]string{key}, before.keysOf(p.Named[key].places(), key)...) {
		choices = append(choices, before.Named[former].Route)
	}
	if len(p.Named) == 1 {
		choices = append(choices, string(stack.HTTP))
	}
	for _, route := range choices {
		_, taken := p.Endpoints[route]
		for other, n := range p.Named {
			taken = taken || other != key && (other == route || n.Route == route)
		}
		if route != "" && !taken {
			return route
		}
	}
	return key
}

// without returns the service's names but for some.
func (p placement) without(places []string) map[string]named {
	left := map[string]named{}
	for key, n := range p.Named {
		if slices.Contains(places, n.Local) {
			n.Local = ""
		}
		n.Sites = slices.DeleteFunc(slices.Clone(n.Sites), func(site servedSite) bool { return slices.Contains(places, site.Place()) })
		if len(n.places()) > 0 {
			left[key] = n
		}
	}
	return left
}

// backendsOf adds to an instance's backends those of the ports that have names. owner is the instance whose network
// it lives in, which is mostly itself.
func (p placement) backendsOf(instance, owner stack.Instance) map[string]string {
	if len(p.Named) == 0 || instance.Phase != stack.PhaseRunning || instance.OneOff {
		return instance.Backends
	}
	has := func(key string) bool {
		port, isPort := portOf(key, instance.Backends)
		return instance.Backends[key] != "" || isPort && slices.Contains(instance.TCPPorts(), port)
	}
	backends := map[string]string{}
	maps.Copy(backends, instance.Backends)
	for key, n := range p.Named {
		to := key
		if i := slices.IndexFunc(n.Former, has); i >= 0 && !has(key) {
			to = n.Former[i]
		}
		address := instance.Backends[to]
		if port, isPort := portOf(to, instance.Backends); isPort && instance.Kind == stack.Container {
			address = p.addressOf(owner, port)
		}
		if address != "" {
			backends[key] = address
		}
	}
	return backends
}

// addressOf says where this machine reaches a container's port. Its own address is best: the engine's port proxy is
// slower, and accepts connections that nothing will answer.
func (p placement) addressOf(instance stack.Instance, port int) string {
	host := instance.DirectHost
	if i := slices.IndexFunc(instance.Addresses, isIPv4); host == "" && i >= 0 && p.Routable {
		host = instance.Addresses[i]
	}
	if host != "" {
		return net.JoinHostPort(host, strconv.Itoa(port))
	}
	return instance.PublishedAddress(port)
}

func isIPv4(address string) bool {
	parsed, err := netip.ParseAddr(address)
	return err == nil && parsed.Is4()
}

// LocalPorts implements target.Namer.
func (t *Target) LocalPorts() (map[string]int, error) {
	ports, err := gateway.LocalPorts(t.routes.home)
	if err != nil {
		return nil, err
	}
	return map[string]int{string(gateway.HTTP): ports.HTTP, string(gateway.HTTPS): ports.HTTPS}, nil
}

// Names implements target.Namer.
func (t *Target) Names(service string) (names []stack.Name) {
	p := t.routes.placement(service)
	for _, key := range slices.Sorted(maps.Keys(p.Named)) {
		host := p.Named[key].Local
		if host == "" || t.routes.refusal(host) != nil {
			continue
		}
		ports, _ := t.LocalPorts() // without them no name is served
		for _, scheme := range slices.Sorted(maps.Keys(ports)) {
			names = append(names, stack.Name{URL: scheme + "://" + net.JoinHostPort(host, strconv.Itoa(ports[scheme]))})
		}
	}
	for _, site := range p.sites() {
		names = append(names, stack.Name{URL: site.URL(), Public: true})
	}
	return names
}
