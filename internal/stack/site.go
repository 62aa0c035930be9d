package stack

import (
	"cmp"
	"encoding/json"
	"maps"
	"net"
	"slices"
	"strconv"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/text"
)

// Site is one host of an entry of a target's `expose` as the gateway serves it: a host name and a path that lead to one port of a
// service. It holds all that the target says of it, and is no part of the service's digest.
type Site struct {
	Host string `json:"host"`
	// Path is a prefix of whole segments. It starts with a slash, and only "/" ends with one.
	Path string `json:"path"`
	// Endpoint or Port says where requests go. With neither they go to the port that the image declares.
	Endpoint string `json:"endpoint"`
	Port     int    `json:"port"`

	TLS TLS `json:"tls"`
	// ACME is set only where the certificate comes that way.
	ACME         ACME   `json:"acme"`
	Listen       Listen `json:"listen"`
	RecordBodies bool   `json:"record_bodies"`
}

// TLSMode says where a site's certificate comes from.
type TLSMode string

// The modes. A file writes the first two as words, and the last as `{cert, key}`.
const (
	TLSByACME   TLSMode = "acme"
	TLSOff      TLSMode = "off"
	TLSFromFile TLSMode = "files"
)

// TLS is the `tls` of an entry under `expose`. It is zero where the file has none.
type TLS struct {
	Mode TLSMode `json:"mode,omitempty"`
	Cert string  `json:"cert,omitempty"`
	Key  string  `json:"key,omitempty"`
}

// UnmarshalJSON reads each of the file's forms. YAML 1.1, which some tools write, has false for `off`.
func (t *TLS) UnmarshalJSON(data []byte) error {
	if string(data) == "false" {
		t.Mode = TLSOff
		return nil
	}
	if data[0] == '"' {
		return json.Unmarshal(data, &t.Mode)
	}
	type fields TLS
	err := json.Unmarshal(data, (*fields)(t))
	if t.Cert != "" {
		t.Mode = TLSFromFile
	}
	return err
}

// ACME is the authority that a target's certificates come from.
type ACME struct {
	Email string `json:"email,omitempty"`
	// Directory is empty for Let's Encrypt. CA is a file with the certificates to trust for Directory's own URL.
	Directory string `json:"directory,omitempty"`
	CA        string `json:"ca,omitempty"`
}

// Listen holds the gateway's public ports, where they are not the usual ones.
type Listen struct {
	HTTP  int `json:"http,omitempty"`
	HTTPS int `json:"https,omitempty"`
}

// HTTPPort is the port for plain HTTP.
func (l Listen) HTTPPort() int { return cmp.Or(l.HTTP, 80) }

// HTTPSPort is the port for HTTPS.
func (l Listen) HTTPSPort() int { return cmp.Or(l.HTTPS, 443) }

// Place is what has one owner. It ends in a slash for a whole host, so it is never a local name.
func (s Site) Place() string { return s.Host + s.Path }

// Secure reports whether the site is served over HTTPS.
func (s Site) Secure() bool { return s.TLS.Mode != TLSOff }

// Plain returns the site as it is asked for over plain HTTP.
func (s Site) Plain() Site {
	s.TLS = TLS{Mode: TLSOff}
	return s
}

// URL is the site's address as a caller writes it.
func (s Site) URL() string {
	scheme, port, usual := "https://", s.Listen.HTTPSPort(), 443
	if !s.Secure() {
		scheme, port, usual = "http://", s.Listen.HTTPPort(), 80
	}
	url := scheme + s.Host
	if port != usual {
		url = scheme + net.JoinHostPort(s.Host, strconv.Itoa(port))
	}
	if s.Path != "/" {
		url += s.Path
	}
	return url
}

// SiteKey is the key, among a service's sites, of an entry's host. index counts from 0.
func SiteKey(entry string, index int) string {
	if index == 0 {
		return entry
	}
	return entry + "[" + strconv.Itoa(index) + "]"
}

// SiteKeys lists the keys of the service's sites in alphabetical order.
func (s *Service) SiteKeys() []string { return slices.Sorted(maps.Keys(s.Sites)) }

// VisitGatewayFiles calls visit with the path of each file that the gateway reads for the service, which visit may
// change. field is where the path is within a target, as in expose.admin.tls.cert. Copies of the service keep theirs.
func (s *Service) VisitGatewayFiles(visit func(field string, path *string)) {
	s.Sites = maps.Clone(s.Sites)
	for _, key := range s.SiteKeys() {
		site := s.Sites[key]
		if site.TLS.Mode == TLSFromFile {
			visit("expose."+key+".tls.cert", &site.TLS.Cert)
			visit("expose."+key+".tls.key", &site.TLS.Key)
		}
		if site.ACME.CA != "" {
			visit("acme.ca", &site.ACME.CA)
		}
		s.Sites[key] = site
	}
}

// WithCertificatesOf returns the service with the pairs of files that a later definition has for the same hosts. On a
// server a revision has its own copies, and a rollback must not bring back a certificate that has been renewed since.
func (s *Service) WithCertificatesOf(later *Service) *Service {
	renewed := s
	for key, site := range s.Sites {
		for _, now := range Value(later).Sites {
			if now.Host == site.Host && now.TLS.Mode == TLSFromFile && site.TLS.Mode == TLSFromFile && now.TLS != site.TLS {
				renewed, site.TLS = new(*renewed), now.TLS
				renewed.Sites = maps.Clone(renewed.Sites)
				renewed.Sites[key] = site
			}
		}
	}
	return renewed
}

// notHTTP holds the well-known ports of databases, queues, mail and the like.
var notHTTP = []int{
	21, 22, 23, 25, 53, 110, 143, 389, 443, 465, 587, 636, 993, 995, 1025, 1433, 1521, 1883, 2181, 2222, 3306, 4222, 4369, 5432, 5433,
	5671, 5672, 5900, 6379, 6432, 7687, 8443, 8883, 9042, 9092, 9093, 9094, 9300, 11211, 25565, 25672, 26257, 26379, 27017, 29092, 33060,
}

// MayBeHTTP is false of a port that is known for another protocol, or for HTTP that has its own TLS.
func MayBeHTTP(port int) bool { return !slices.Contains(notHTTP, port) }

// LikelyHTTP keeps those of some ports that may be HTTP. If there is only one port, there is no choice to narrow.
func LikelyHTTP(ports []int) []int {
	if len(ports) == 1 {
		return ports
	}
	return slices.DeleteFunc(slices.Clone(ports), func(port int) bool { return !MayBeHTTP(port) })
}

// flattenSites adds the service's names and sites to its fields, under the keys that a target has for them.
func (s *Service) flattenSites(fields map[string]string) {
	if s.NamesAsked || s.NamesOff {
		fields["x-tutti.names"] = strconv.FormatBool(s.NamesAsked)
	}
	if len(s.Published) > 0 {
		fields["ports on loopback for the gateway"] = text.Numbers(s.Published)
	}
	for key, site := range s.Sites {
		maps.Copy(fields, Flatten("acme", site.ACME))
		maps.Copy(fields, Flatten("listen", site.Listen))
		if site.TLS.Mode == TLSOff {
			fields["expose."+key+".tls"] = string(TLSOff)
		}
		if site.Path == "/" {
			site.Path = ""
		}
		site.ACME, site.Listen, site.TLS.Mode, site.Endpoint, site.Port = ACME{}, Listen{}, "", "", 0
		maps.Copy(fields, Flatten("expose."+key, site))
	}
}

// DiffSites is Diff for names and sites alone. from may be nil.
func DiffSites(from, to *Service) []Change {
	before, after := map[string]string{}, map[string]string{}
	if to.flattenSites(after); from != nil {
		from.flattenSites(before)
	}
	return DiffFields(before, after)
}

// Publishes reports whether the service's `ports` has a TCP port of the container.
func (s *Service) Publishes(port int) bool {
	return slices.ContainsFunc(s.Compose.Ports, func(p types.ServicePortConfig) bool {
		return int(p.Target) == port && cmp.Or(p.Protocol, "tcp") == "tcp"
	})
}
