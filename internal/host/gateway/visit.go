package gateway

import (
	"net"
	"net/http"
	"net/http/httputil"
	"strconv"
	"strings"
)

// visit is how a request came to a site. Unlike one to an endpoint's own port, it is not passed on as it was sent.
type visit struct {
	scheme        Scheme
	port          int
	public        bool
	withoutBodies bool
	caller        *caller
	probe         askedProbe
}

// rewrite tells the backend who called, and leaves the caller no way to say otherwise.
func (v *visit) rewrite(r *httputil.ProxyRequest) {
	r.Out.URL = targetOf(r.In)
	header := r.Out.Header
	dropClaims(header)
	// After an upgrade to HTTP/2, further requests would reach the backend unchecked.
	if upgrade := strings.ToLower(header.Get("Upgrade")); strings.Contains(upgrade, "h2") || strings.Contains(upgrade, "http/") {
		delete(header, "Upgrade")
		delete(header, "Connection")
	}
	values := []string{addressOfCaller(r.In), string(v.scheme), r.In.Host, strconv.Itoa(v.port)}
	for i, name := range [...]string{"X-Forwarded-For", "X-Forwarded-Proto", "X-Forwarded-Host", "X-Forwarded-Port"} {
		header[name] = values[i : i+1 : i+1]
	}
	allowRepeat(r)
}

func addressOfCaller(r *http.Request) string {
	if address, ok := relayedFrom(&net.UnixAddr{Name: r.RemoteAddr}); ok {
		return address.String()
	}
	if host, _, err := net.SplitHostPort(r.RemoteAddr); err == nil {
		address, _, _ := strings.Cut(host, "%")
		return address
	}
	return loopback // a socket's caller is on this machine
}

// claims are the fields that frameworks take for a proxy's word on the caller or the URL, apart from X-Forwarded-*.
// CGI makes HTTP_PROXY of "Proxy".
var claims = []string{
	"forwarded", "forwarded-for", "x-real-ip", "x-client-ip", "client-ip", "true-client-ip", "x-cluster-client-ip", "cf-connecting-ip",
	"fastly-client-ip", "x-original-forwarded-for", "x-original-host", "x-original-url", "x-original-uri", "x-rewrite-url",
	"x-scheme", "x-url-scheme", "front-end-https", "proxy", "tutti-probe",
}

func dropClaims(header http.Header) {
	for name := range header {
		if isClaim(name) {
			delete(header, name)
		}
	}
}

// isClaim takes "_" and "." for "-", as servers do that make variables of headers.
func isClaim(name string) bool {
	const prefix = "x-forwarded"
	var buffer [32]byte
	plain := buffer[:copy(buffer[:], name)]
	for i, c := range plain {
		if c == '_' || c == '.' {
			plain[i] = '-'
		} else if 'A' <= c && c <= 'Z' {
			plain[i] = c - 'A' + 'a'
		}
	}
	for _, claim := range claims {
		if string(plain) == claim {
			return true
		}
	}
	return len(plain) >= len(prefix) && string(plain[:len(prefix)]) == prefix
}
