package composefile

import (
	"cmp"
	"net"
	"net/mail"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"tutti/internal/stack"
)

// settleExposures checks a target's `expose`, `acme` and `listen`, and makes their paths absolute.
func (l *Loaded) settleExposures(t *stack.Target) error {
	for key, e := range sorted(t.Expose) {
		at := targetPath(t.Name).to("expose", key)
		service, _, _ := strings.Cut(key, ".")
		if _, defined := l.project.Services[service]; !defined && !l.lendsTarget {
			return l.noSuchService(at, service)
		}
		if len(e.Hosts) > 0 {
			e.Type = cmp.Or(e.Type, stack.Ingress)
		}
		if e.TLS.Mode == stack.TLSFromFile {
			e.TLS.Cert, e.TLS.Key = userPath(l.identity.Dir, e.TLS.Cert), userPath(l.identity.Dir, e.TLS.Key)
		}
		check := l.checkClusterExposure
		if t.Type.HasGateway() {
			check = l.checkGatewayExposure
		}
		if err := check(at, service, e); err != nil {
			return err
		}
		t.Expose[key] = e
	}
	if err := l.shareTLS(*t); err != nil || !t.Type.HasGateway() {
		return err
	}
	return cmp.Or(l.checkSites(*t), l.settleACME(t))
}

func (l *Loaded) checkClusterExposure(at path, service string, e stack.Exposure) error {
	ingressKeys := slices.DeleteFunc(stack.SetFields(e), func(key string) bool { return key == "type" || key == "port" })
	address := slices.IndexFunc(e.Hosts, func(host string) bool { return net.ParseIP(host) != nil })
	switch ingress := e.Type == stack.Ingress; {
	case e.Type == "":
		return l.origins.errorf(at, "how is it reached? Set host for an Ingress, or type to LoadBalancer or NodePort")
	case ingress && len(e.Hosts) == 0:
		return l.origins.errorf(at, "an Ingress needs a host name; set host")
	case ingress && address >= 0:
		return l.origins.errorf(at.to("host", entry(e.Hosts[address])), "an Ingress takes a name, not an address; write it as in shop.example.com")
	case ingress && e.Port != 0:
		return l.origins.errorf(at.to("port"), "an Ingress listens where its controller does; to choose the service's port, name this entry %s.%d", service, e.Port)
	case !ingress && len(ingressKeys) > 0:
		return l.origins.errorf(at.to(ingressKeys[0]), "is for an Ingress, not a %s; remove it", e.Type)
	case e.TLS.Mode != "" && e.TLSSecret != "":
		return l.origins.errorf(at.to("tls"), "tls_secret names the certificate already; keep one of the two")
	case e.TLS.Mode == stack.TLSByACME:
		return l.origins.errorf(at.to("tls"), "tutti orders no certificates on a cluster; give {cert: FILE, key: FILE}, or name a Secret with tls_secret")
	}
	return nil
}

var badSitePath = regexp.MustCompile(`//|/\.\.?(?:/|$)|[%?#;*\\\s[:cntrl:]]`)

func (l *Loaded) checkGatewayExposure(at path, service string, e stack.Exposure) error {
	switch {
	case e.Type != "" && e.Type != stack.Ingress:
		return l.origins.errorf(at.to("type"), "a %s is for a cluster; set host to serve HTTP under a name, or publish the port with the service's `ports`", e.Type)
	case len(e.Hosts) == 0:
		return l.origins.errorf(at, "under which name is it reached? Set host, as in shop.example.com")
	case e.Port != 0:
		return l.origins.errorf(at.to("port"), "the target's `listen` sets the ports that callers use; to choose the service's port, name this entry %s.%d", service, e.Port)
	case e.Class != "":
		return l.origins.errorf(at.to("class"), "is for a target on a cluster; remove it")
	case e.TLSSecret != "":
		return l.origins.errorf(at.to("tls_secret"), "is for a target on a cluster; write tls: {cert: FILE, key: FILE}, or remove it for a certificate by ACME")
	case badSitePath.MatchString(e.Path):
		return l.origins.errorf(at.to("path"), "must be a plain prefix, with no //, . or .., pattern, escape or query; write it as in /api")
	}
	var found faults
	for _, host := range e.Hosts {
		found.add(l.checkPublicHost(at.to("host", entry(host)), host))
	}
	return found.err()
}

func (l *Loaded) checkPublicHost(at path, host string) error {
	switch {
	case net.ParseIP(host) != nil:
		return l.origins.errorf(at, "must be a name, not an address; write it as in shop.example.com")
	case len(host) > 253 || slices.ContainsFunc(strings.Split(host, "."), func(label string) bool { return len(label) > 63 }):
		return l.origins.errorf(at, "is too long for DNS; keep it within 253 characters, and 63 between dots")
	case strings.HasPrefix(host, "*."):
		return l.origins.errorf(at, "a wildcard is for a cluster; list each name, as in [example.com, www.example.com]")
	case strings.HasSuffix("."+host, stack.LocalDomain):
		return l.origins.errorf(at, "a name under localhost cannot be public; remove this, and set x-tutti.names to give each service one")
	}
	return nil
}

// shareTLS gives the entries of one host the `tls` that any of them has, since a handshake knows no path. An entry passes
// that on to its other hosts.
func (l *Loaded) shareTLS(t stack.Target) error {
	stated := map[string]string{}
	for passed := true; passed; {
		passed = false
		for _, key := range sortedKeys(t.Expose) {
			e := t.Expose[key]
			for _, host := range e.Hosts {
				switch first, known := stated[host]; {
				case !known && e.TLS.Mode != "":
					stated[host], passed = key, true
				case known && e.TLS.Mode == "" && e.TLSSecret == "":
					e.TLS, passed = t.Expose[first].TLS, true
					t.Expose[key] = e
				case known && e.TLS.Mode != "" && e.TLS != t.Expose[first].TLS:
					return l.origins.errorf(targetPath(t.Name).to("expose", key, "tls"), "differs from that of %s, which has the host %s too; give both the same", first, host)
				}
			}
		}
	}
	return nil
}

// yieldHosts has a later file's `host` replace an earlier one's list, as it does a single name.
func yieldHosts(base, upper tree) {
	for target, settings := range upper {
		for key, e := range treeAt(settings, "expose") {
			if treeAt(e)["host"] != nil {
				delete(treeAt(base, target, "expose", key), "host")
			}
		}
	}
}

func (l *Loaded) checkSites(t stack.Target) error {
	owners := map[string]string{}
	for key, e := range sorted(t.Expose) {
		for _, host := range e.Hosts {
			place := host + sitePath(e.Path)
			if owners[place] != "" && !l.lendsTarget {
				return l.origins.errorf(targetPath(t.Name).to("expose", key), "%s has %s too; give one of them another host or path", owners[place], place)
			}
			owners[place] = key
		}
	}
	if t.Listen.HTTPPort() == t.Listen.HTTPSPort() {
		return l.origins.errorf(targetPath(t.Name).to("listen"), "http and https are both on port %d; give each its own", t.Listen.HTTPPort())
	}
	return nil
}

func (l *Loaded) settleACME(t *stack.Target) error {
	at, acme := targetPath(t.Name).to("acme"), &t.ACME
	if address, err := mail.ParseAddress(acme.Email); acme.Email != "" && (err != nil || address.Address != acme.Email) {
		return l.origins.errorf(at.to("email"), "%q is no e-mail address; write it as in ops@example.com", acme.Email)
	}
	if u, err := url.Parse(acme.Directory); acme.Directory != "" && (err != nil || u.Scheme != "https" || u.Host == "") {
		return l.origins.errorf(at.to("directory"), "%q is no https:// URL; write it as in https://acme-staging-v02.api.letsencrypt.org/directory", acme.Directory)
	}
	switch {
	case acme.CA != "" && acme.Directory == "":
		return l.origins.errorf(at.to("ca"), "is what to trust for the URL of a directory; set directory too")
	case acme.CA != "":
		acme.CA = userPath(l.identity.Dir, acme.CA)
	}
	return nil
}
