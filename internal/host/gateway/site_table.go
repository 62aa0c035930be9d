package gateway

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"tutti/internal/host/gateway/certs"
	"tutti/internal/host/gateway/localca"
)

// siteTable is what traffic knows of the sites. It never changes: each Put makes the next.
type siteTable struct {
	hosts map[string]*virtualHost
	// These are set once there has been a local site.
	localPorts Ports
	authority  *localca.Authority
}

// virtualHost is the sites of one host name.
type virtualHost struct {
	// sites has the longest path first.
	sites []routedSite
	// certificate is nil unless a public site has TLS.
	certificate *certs.Holder
}

// routedSite is a site with its route. claim is higher the later that the route took the site.
type routedSite struct {
	Site
	route *route
	claim uint64
}

func hostsOf(sites []routedSite) map[string]*virtualHost {
	slices.SortFunc(sites, func(a, b routedSite) int {
		return cmp.Or(len(b.Path)-len(a.Path), strings.Compare(b.Path, a.Path), cmp.Compare(b.claim, a.claim))
	})
	hosts := map[string]*virtualHost{}
	for _, site := range sites {
		if hosts[site.Host] == nil {
			hosts[site.Host] = &virtualHost{}
		}
		if h := hosts[site.Host]; len(h.sites) == 0 || h.sites[len(h.sites)-1].Path != site.Path {
			h.sites = append(h.sites, site)
		}
	}
	return hosts
}

// secured is the site that decides on the host's certificate, or nil.
func (h *virtualHost) secured() *Public {
	for _, site := range slices.Backward(h.sites) {
		if site.Public != nil && site.Public.TLS.Mode != certs.Off {
			return site.Public
		}
	}
	return nil
}

// hostName makes a key of a Host header or a handshake's server name.
func hostName(authority string) string {
	name, port, _ := strings.Cut(authority, ":")
	if strings.Trim(port, "0123456789") != "" {
		return ""
	}
	return strings.ToLower(strings.TrimSuffix(name, "."))
}

// match returns the site of a request's path, or nil. Servers differ on what "..", "//", "%2F", "\" and ";" mean, so
// where a host is shared out by path, a request is ambiguous if some server could read it as another site's.
func (h *virtualHost) match(target *url.URL) (site *routedSite, ambiguous bool) {
	if h.sites[0].Path == "" {
		return &h.sites[0], false
	}
	path := target.Path
	if target.RawPath == "" && !strings.ContainsAny(path, `\;#`) && !strings.Contains(path, "//") && !strings.Contains(path, "/.") {
		return h.longestPrefix(path), false
	}
	var loose strings.Builder
	for segment := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' || r == '\\' }) {
		if end := strings.IndexAny(segment, ";#"); end >= 0 {
			segment = segment[:end]
		}
		if segment == ".." {
			return nil, true
		}
		if segment != "" && segment != "." {
			loose.WriteString("/" + segment)
		}
	}
	if target.RawPath != "" {
		path, _ = url.PathUnescape(keepSlashesEscaped.Replace(target.RawPath)) // the server has unescaped it once
	}
	if site = h.longestPrefix(path); site != h.longestPrefix(loose.String()) {
		return nil, true
	}
	return site, false
}

var keepSlashesEscaped = strings.NewReplacer("%2F", "%252F", "%2f", "%252f")

func (h *virtualHost) longestPrefix(path string) *routedSite {
	for i := range h.sites {
		prefix := h.sites[i].Path
		if rest, found := strings.CutPrefix(path, prefix); found && (prefix == "" || rest == "" || rest[0] == '/') {
			return &h.sites[i]
		}
	}
	return nil
}
