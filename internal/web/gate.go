package web

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"tutti/internal/background"
	"tutti/internal/stack"
)

// Gate decides who may use the dashboard's port.
//
// Browsers keep cookies by host and not by port, so the user's own apps on this machine are sent the cookie too. It
// is therefore not the token, and only lets its holder read. To change anything a page also needs a key, which it
// gets once, at the exchange, and keeps in the storage of its own origin.
type Gate struct {
	token, cookie, key string
	cookieName         string
	// anyAddress is set where the user has asked for more than loopback.
	anyAddress bool
	hosts      []string

	mu      sync.Mutex
	tickets map[string]time.Time
}

const headerKey = "Tutti-Key"

// NewGate guards a listener. hosts are the names that it may be called by, beside localhost.
func NewGate(token string, bound netip.AddrPort, hosts []string) *Gate {
	derive := func(purpose string) string {
		mac := hmac.New(sha256.New, []byte(token))
		mac.Write([]byte(purpose))
		return hex.EncodeToString(mac.Sum(nil)[:20])
	}
	return &Gate{
		token: token, cookie: derive("cookie"), key: derive("key"), cookieName: stack.DashboardCookie + strconv.Itoa(int(bound.Port())),
		anyAddress: !bound.Addr().IsLoopback(), hosts: hosts, tickets: map[string]time.Time{},
	}
}

// Ticket returns a token that can be exchanged once, within a minute.
func (g *Gate) Ticket() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	for ticket, expiry := range g.tickets {
		if time.Now().After(expiry) {
			delete(g.tickets, ticket)
		}
	}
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

// Guard lets through to next only the user's own requests. It serves the page's files itself, since they hold nothing
// of the user's.
func (g *Gate) Guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		setPolicies(w.Header())
		reads := r.Method == http.MethodGet || r.Method == http.MethodHead
		forPage := reads && !strings.HasPrefix(r.URL.Path, "/api/") && r.URL.Path != "/metrics"
		scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		switch {
		case !g.knowsHost(r.Host):
			refuse(w, r, http.StatusForbidden, "the dashboard does not answer to this host name; `tutti ui --host NAME` adds one")
		case isForeign(r, forPage):
			refuse(w, r, http.StatusForbidden, "the dashboard takes no requests from the pages of other origins")
		case reads && strings.HasPrefix(r.URL.Path, assetsPath):
			serveAsset(w, r)
		case forPage && r.URL.Query().Has("token"):
			g.exchange(w, r)
		case strings.EqualFold(scheme, "Bearer") && same(strings.TrimSpace(bearer), g.token):
			next.ServeHTTP(w, r)
		case !g.hasCookie(r) && forPage:
			signIn(w)
		case !g.hasCookie(r):
			refuse(w, r, http.StatusUnauthorized, "this needs the header `Authorization: Bearer TOKEN`; `tutti ui --json` prints the token")
		case !reads && !same(r.Header.Get(headerKey), g.key):
			refuse(w, r, http.StatusForbidden, "this browser may look but not change; run `tutti ui`, and open the address that it prints")
		default:
			next.ServeHTTP(w, r)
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

// hasCookie looks at all of that name, since an app on another port can set one too.
func (g *Gate) hasCookie(r *http.Request) bool {
	return slices.ContainsFunc(r.CookiesNamed(g.cookieName), func(c *http.Cookie) bool { return same(c.Value, g.cookie) })
}

// exchange sends the browser on to the same page without the token. The key goes in the fragment, which is sent to no
// server, and which the page takes out of the address at once.
func (g *Gate) exchange(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	token := query.Get("token")
	query.Del("token")
	page := url.URL{Path: "/" + strings.TrimLeft(r.URL.Path, `/\`), RawQuery: query.Encode()}
	if !same(token, g.token) && !g.redeem(token) {
		signIn(w)
		return
	}
	page.Fragment = "key=" + g.key
	const aMonth = 30 * 24 * 60 * 60
	http.SetCookie(w, &http.Cookie{Name: g.cookieName, Value: g.cookie, Path: "/", MaxAge: aMonth, HttpOnly: true, SameSite: http.SameSiteStrictMode})
	w.Header().Set("Location", page.String())
	w.WriteHeader(http.StatusSeeOther)
}

func refuse(w http.ResponseWriter, r *http.Request, status int, detail string) {
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	background.Fail(w, r, &background.Problem{Status: status, Detail: detail})
}
