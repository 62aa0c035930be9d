package gateway

import (
	"errors"
	"fmt"
	"net/netip"
	"path"
	"strings"

	"tutti/internal/host/gateway/certs"
)

// Site is a host name and path under which an http route is served. It belongs to one stack. Of that stack's
// routes the one that took it last has it, so a site can move between them with no gap.
type Site struct {
	// Host is in lower case. It ends in ".localhost" if the site is local, and only then.
	Host string `json:"host"`
	// Path is empty for the whole host, or a prefix such as "/api", with no escapes and no slash at its end. It is
	// matched on whole segments, the longest wins, and the backend gets the path unstripped.
	Path string `json:"path,omitempty"`
	// Public is nil for a local site, which is served on the LocalPorts of loopback, over both HTTP and HTTPS.
	Public *Public `json:"public,omitempty"`
}

// Public opens a site to every address of the machine.
type Public struct {
	// Ports are open for as long as some site has them. HTTP redirects to HTTPS, which is unused if TLS is off.
	Ports Ports `json:"ports"`
	// TLS is the host's: where its sites differ, the one with the shortest path decides on the certificate.
	TLS certs.Source `json:"tls"`
	// RecordBodies keeps the bodies of requests and responses in the traffic, as on any other route.
	RecordBodies bool `json:"record_bodies,omitempty"`
}

// Ports is the pair on which sites are served.
type Ports struct {
	HTTP  int `json:"http"`
	HTTPS int `json:"https"`
}

// Scheme is one of that pair.
type Scheme string

// The schemes, as in a URL.
const (
	HTTP  Scheme = "http"
	HTTPS Scheme = "https"
)

func (p Ports) of(scheme Scheme) int {
	if scheme == HTTPS {
		return p.HTTPS
	}
	return p.HTTP
}

func (s Site) String() string { return s.Host + s.Path }

// Validate says what Put would refuse in the site itself.
func (s Site) Validate() error {
	switch local := strings.HasSuffix(s.Host, ".localhost"); {
	case !isHostName(s.Host):
		return fmt.Errorf("%q is not a host name in lower case", s.Host)
	case s.Path != "" && (s.Path == "/" || path.Clean("/"+s.Path) != s.Path || strings.ContainsAny(s.Path, `%?#;\ `)):
		return fmt.Errorf("%q is not a plain path such as /api", s.Path)
	case s.Public == nil && !local:
		return fmt.Errorf("the local name %s does not end in .localhost", s.Host)
	case s.Public == nil:
		return nil
	case local || s.Host == "localhost":
		return fmt.Errorf("%s is a local name, and cannot be public", s.Host)
	}
	return s.Public.validate()
}

func (p Public) validate() error {
	switch secure := p.TLS.Mode != certs.Off; {
	case !isPort(p.Ports.HTTP) || secure && !isPort(p.Ports.HTTPS):
		return fmt.Errorf("%d and %d are not ports for HTTP and HTTPS", p.Ports.HTTP, p.Ports.HTTPS)
	case secure && p.Ports.HTTP == p.Ports.HTTPS:
		return errors.New("HTTP and HTTPS need a port each")
	}
	return p.TLS.Validate()
}

func isPort(port int) bool { return port > 0 && port <= 65535 }

// isHostName allows "_", which Compose does in the names of services and browsers do in URLs.
func isHostName(host string) bool {
	for label := range strings.SplitSeq(host, ".") {
		if label == "" || len(label) > 63 || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
			return false
		}
	}
	_, notAnAddress := netip.ParseAddr(host)
	return len(host) <= 253 && notAnAddress != nil
}
