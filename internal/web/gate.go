package web

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"tutti/internal/host/background"
)

// Gate decides who may use the dashboard's port.
//
// It sets no cookie, since browsers send those to every port of a host, and so to the user's own apps. A page gets a
// key at the exchange, keeps it in the storage of its own origin, and sends it as a script sends the token.
type Gate struct {
	token, key string
	// anyAddress is set where the user has asked for more than loopback.
	anyAddress bool
	hosts      []string

	mu      sync.Mutex
	tickets map[string]time.Time
}

// NewGate guards a listener. hosts are the names that it may be called by, beside localhost.
func NewGate(token string, bound netip.AddrPort, hosts []string) *Gate {
	// A key is good for one port only: after a move, an app that takes the old port is sent it by the tabs left open.
	key := hmac.New(sha256.New, []byte(token))
	key.Write([]byte(strconv.Itoa(int(bound.Port()))))
	return &Gate{token: token, key: hex.EncodeToString(key.Sum(nil)), anyAddress: !bound.Addr().IsLoopback(), hosts: hosts, tickets: map[string]time.Time{}}
}

// Ticket returns a token that can be exchanged once, within a minute.
func (g *Gate) Ticket() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	maps.DeleteFunc(g.tickets, func(_ string, expiry time.Time) bool { return time.Now().After(expiry) })
	ticket := rand.Text()
	g.tickets[ticket] = time.Now().Add(time.Minute)
	return ticket
}

func (g *Gate) redeem(ticket string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	expiry := g.tickets[ticket]
	delete(g.tickets, ticket)
	return time.Now().Before(expiry)
}

func same(given, wanted string) bool { return hmac.Equal([]byte(given), []byte(wanted)) }

// Guard lets through to next only the user's own requests. It serves the page and its files itself, since they
// hold nothing of the user's.
func (g *Gate) Guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		setPolicies(w.Header())
		reads := r.Method == http.MethodGet || r.Method == http.MethodHead
		forPage := reads && !strings.HasPrefix(r.URL.Path, "/api/") && r.URL.Path != "/metrics"
		switch {
		case !g.knowsHost(r.Host):
			refuse(w, r, http.StatusForbidden, "the dashboard does not answer to this host name; `tutti ui --host NAME` adds one")
		case isForeign(r, forPage):
			refuse(w, r, http.StatusForbidden, "the dashboard takes no requests from the pages of other origins")
		case reads && strings.HasPrefix(r.URL.Path, assetsPath):
			serveAsset(w, r)
		case forPage && r.URL.Query().Has("token"):
			g.exchange(w, r)
		// A browser cannot send the key when it asks for a page.
		case forPage && (strings.Contains(r.Header.Get("Accept"), "text/html") || g.admits(r)):
			servePage(w, http.StatusOK)
		case g.admits(r):
			next.ServeHTTP(w, r)
		default:
			refuse(w, r, http.StatusUnauthorized, "this needs the header `Authorization: Bearer TOKEN`; `tutti ui --json` prints the token")
		}
	})
}

// knowsHost keeps out a page whose own name has been made to resolve to this machine. Any port will do, as a tunnel
// has its own.
func (g *Gate) knowsHost(header string) bool {
	host, _, err := net.SplitHostPort(header)
	if err != nil {
		host = strings.Trim(header, "[]")
	}
	if address, err := netip.ParseAddr(host); err == nil {
		return g.anyAddress || address.IsLoopback()
	}
	return strings.EqualFold(host, "localhost") || slices.ContainsFunc(g.hosts, func(name string) bool { return strings.EqualFold(name, host) })
}

// isForeign reports whether another origin's page made the request. Another port of localhost is the same site, but
// another origin. Such a page may still link to ours.
func isForeign(r *http.Request, forPage bool) bool {
	if origin, given := r.Header["Origin"]; given {
		parsed, err := url.Parse(origin[0])
		return err != nil || parsed.Host == "" || !strings.EqualFold(parsed.Host, r.Host)
	}
	site := r.Header.Get("Sec-Fetch-Site")
	followsLink := forPage && r.Header.Get("Sec-Fetch-Dest") == "document"
	return site != "" && site != "none" && site != "same-origin" && !followsLink
}

func (g *Gate) admits(r *http.Request) bool {
	scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	bearer = strings.TrimSpace(bearer)
	return strings.EqualFold(scheme, "Bearer") && (same(bearer, g.token) || same(bearer, g.key))
}

// exchange sends the browser on to the same page without the token. The key goes in the fragment, which is sent to no
// server, and which the page takes out of the address at once.
func (g *Gate) exchange(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	token := query.Get("token")
	query.Del("token")
	page := url.URL{Path: "/" + strings.TrimLeft(r.URL.Path, `/\`), RawQuery: query.Encode()}
	if !same(token, g.token) && !g.redeem(token) {
		servePage(w, http.StatusUnauthorized)
		return
	}
	page.Fragment = "key=" + g.key
	w.Header().Set("Location", page.String())
	w.WriteHeader(http.StatusSeeOther)
}

func refuse(w http.ResponseWriter, r *http.Request, status int, detail string) {
	challenge(w, status)
	background.Fail(w, r, &background.Problem{Status: status, Detail: detail})
}

func challenge(w http.ResponseWriter, status int) {
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
}
