package catalog

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"tutti/internal/source/composefile"
	"tutti/internal/stack"
	"tutti/internal/target/local/driver"
)

// Coolify puts a proxy before a service that declares SERVICE_URL_NAME or SERVICE_FQDN_NAME, with or without a
// port at the end. Here that service gets an endpoint, and the variables hold its address.

const (
	urlPrefix  = "SERVICE_URL_"
	hostPrefix = "SERVICE_FQDN_"
)

var addressName = regexp.MustCompile(`^SERVICE_(?:URL|FQDN)_(.+?)(?:_(\d{1,5}))?$`)

func parseAddress(variable string) (name string, port int, ok bool) {
	match := addressName.FindStringSubmatch(variable)
	if match == nil {
		return "", 0, false
	}
	port, _ = strconv.Atoi(match[2])
	return match[1], port, true
}

// site is one port under one NAME. The first of a name is what that means with no port.
type site struct {
	name, path        string
	service, endpoint string
	port              int
	// publish is its port on this machine, if the file has fixed that.
	publish int
	// sure is set if its service spells out the port, which is otherwise a guess.
	sure bool
}

func (s *site) key() string { return s.service + "." + s.endpoint }

func (t *template) site(name string, port int) *site {
	if i := slices.IndexFunc(t.sites, func(s *site) bool { return s.name == name && (port == 0 || s.port == port) }); i >= 0 {
		return t.sites[i]
	}
	return nil
}

func (t *template) findSites(app *composefile.App, usualPort int) {
	if len(t.services) == 0 {
		return
	}
	services := mapping(app.Model["services"])
	var mentioned []string
	for _, v := range app.Variables {
		mentioned = append(mentioned, v.Name)
	}
	owners, paths := map[string]string{}, map[string]string{}
	var declared []string
	for _, service := range t.services {
		variables := environmentOf(mapping(services[service]))
		for _, variable := range slices.Sorted(maps.Keys(variables)) {
			if name, _, ok := parseAddress(variable); ok {
				owners[name], declared = cmp.Or(owners[name], service), append(declared, variable)
				if strings.HasPrefix(variables[variable], "/") {
					paths[name] = strings.TrimSuffix(variables[variable], "/")
				}
			}
		}
	}
	slices.SortStableFunc(declared, func(a, b string) int { return strings.Index(app.Text, a) - strings.Index(app.Text, b) })
	for _, withPort := range []bool{true, false} {
		for _, variable := range slices.Concat(declared, mentioned) {
			if name, port, ok := parseAddress(variable); ok && withPort == (port != 0) && t.site(name, port) == nil {
				service := cmp.Or(owners[name], t.serviceNames()["SERVICE_NAME_"+name], t.services[0])
				_, own := environmentOf(mapping(services[service]))[variable]
				t.addSite(&site{name: name, path: paths[name], service: service, port: port, sure: own && withPort}, mapping(services[service]), usualPort)
			}
		}
	}
	if main := mapping(services[t.services[0]]); len(t.sites) == 0 && usualPort != 0 && main["ports"] == nil {
		t.addSite(&site{service: t.services[0]}, main, usualPort)
	}
}

// addSite settles which endpoint a site is: one that the service has, or a new one.
func (t *template) addSite(s *site, service composefile.Model, usualPort int) {
	defer func() { t.sites = append(t.sites, s) }()
	endpoints := mapping(mapping(service["x-tutti"])["endpoints"])
	for _, name := range slices.Sorted(maps.Keys(endpoints)) {
		if port, _ := mapping(endpoints[name])["port"].(int); s.port == 0 || s.port == port {
			s.endpoint, s.port = name, cmp.Or(port, stack.Endpoint{}.ContainerPort())
			s.publish, _ = mapping(endpoints[name])["publish"].(int)
			return
		}
	}
	if len(t.sites) > 0 && t.sites[0].service != s.service {
		usualPort = 0
	}
	exposed := 0
	if ports := list(service["expose"]); len(ports) > 0 {
		exposed, _ = strconv.Atoi(fmt.Sprint(ports[0])) // a range gives none
	}
	s.port, s.endpoint = cmp.Or(s.port, usualPort, exposed, 80), string(stack.HTTP)
	if service["network_mode"] == "host" {
		s.endpoint, s.publish = "", s.port
		return
	}
	taken := endpoints[s.endpoint] != nil
	for _, other := range t.sites {
		if other.service == s.service && other.port == s.port {
			s.endpoint = other.endpoint
			return
		}
		taken = taken || other.service == s.service
	}
	if taken {
		s.endpoint += "-" + strconv.Itoa(s.port)
	}
}

// choosePorts gives each site a port of this machine: the one that it had, unless something else has taken that.
func (t *template) choosePorts(instance Instance) (map[string]int, error) {
	ports, earlier := map[string]int{}, stack.Value(instance.App).Ports
	for _, s := range t.sites {
		if instance.away() || s.publish != 0 || ports[s.key()] != 0 {
			continue
		}
		port := earlier[s.key()]
		if port == 0 || instance.Down && driver.PortTaken("127.0.0.1", port, "tcp") {
			var err error
			if port, err = driver.FreePort(func(n int) bool { return slices.Contains(slices.Collect(maps.Values(earlier)), n) }); err != nil {
				return nil, err
			}
		}
		ports[s.key()] = port
	}
	return ports, nil
}

// address is where a site is reached if the user gives no URL.
func (s *site) address(instance Instance, ports map[string]int) string {
	for _, key := range []string{s.key(), s.service + "." + strconv.Itoa(s.port), s.service} {
		e := instance.Target.Expose[key]
		if host := e.Hosts.First(); host != "" && !instance.away() {
			return stack.Site{Host: host, Path: "/", TLS: e.TLS, Listen: instance.Target.Listen}.URL()
		} else if host != "" && e.TLSSecret != "" {
			return "https://" + host
		} else if host != "" {
			return "http://" + host
		}
	}
	if !instance.away() {
		return "http://" + stack.Loopback(cmp.Or(s.publish, ports[s.key()]))
	}
	return fmt.Sprintf("http://%s:%d", s.service, s.port)
}

// supply adds the variables that tutti fills in.
func (t *template) supply(variables map[string]string, instance Instance, ports map[string]int, errs *InputsError) {
	if !t.coolify {
		return
	}
	maps.Copy(variables, t.serviceNames())
	for _, s := range t.sites {
		address, suffixes := s.address(instance, ports)+s.path, []string{s.name + "_" + strconv.Itoa(s.port)}
		if t.site(s.name, 0) == s {
			address, suffixes = cmp.Or(variables[urlPrefix+s.name], address), append(suffixes, s.name)
		}
		if parsed, err := url.Parse(address); err != nil || parsed.Host == "" {
			errs.addf(urlPrefix+s.name, "must be a URL, as in https://app.example.com")
		}
		for _, suffix := range suffixes {
			_, host, _ := strings.Cut(address, "://")
			variables[urlPrefix+suffix], variables[hostPrefix+suffix] = address, host
		}
	}
}

// awaitSite keeps a service with no check from counting as up while its address still refuses.
func (t *template) awaitSite(name string, service composefile.Model) {
	i := slices.IndexFunc(t.sites, func(s *site) bool { return s.service == name && s.sure && s.endpoint != "" })
	if i >= 0 && service["healthcheck"] == nil && mapping(service["x-tutti"])["ready"] == nil {
		section(service, "x-tutti")["ready"] = composefile.Model{"tcp": true, "endpoint": t.sites[i].endpoint}
	}
}

// addEndpoints gives the services their sites.
func (t *template) addEndpoints(services composefile.Model, ports map[string]int) {
	for _, s := range t.sites {
		service := mapping(services[s.service])
		if service == nil || s.endpoint == "" {
			continue
		}
		endpoint := section(section(section(service, "x-tutti"), "endpoints"), s.endpoint)
		if len(endpoint) == 0 {
			endpoint["port"], endpoint["protocol"] = s.port, string(stack.HTTP)
		}
		if port := ports[s.key()]; port != 0 && endpoint["publish"] == nil {
			if endpoint["port"] == nil && mapping(service["x-tutti"])["process"] == nil {
				endpoint["port"] = s.port
			}
			endpoint["publish"] = port
		}
	}
}
