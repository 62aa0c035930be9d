package composefile

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"math/big"
	"strings"
	"testing"

	"tutti/internal/stack"
)

const sitesFile = `services:
  web: {image: nginx, ports: ["8080:80", "5432"]}
  api: {image: api, x-tutti: {endpoints: {http: {port: 81}, raw: {port: 82}}}}
  two: {image: two, expose: [1, 2]}
  bare: {image: bare}
  db: {image: postgres, ports: ["5432:5432"]}
  job: {image: job, x-tutti: {job: once}}
  host: {x-tutti: {process: {command: a}}}
x-tutti:
  names: ${NAMES:-false}
  targets:
    local:
      `

func keyPair(t *testing.T, host string) (cert, key string) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), DNSNames: []string{host}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
}

func loadSites(t *testing.T, settings string, environ ...string) (s *stack.Stack, dir string, err error) {
	t.Helper()
	cert, key := keyPair(t, "a.test")
	_, otherKey := keyPair(t, "a.test")
	dir = enter(t, files{"compose.yaml": sitesFile + strings.ReplaceAll(settings, "\n", "\n      "), "a.crt": cert, "a.key": key, "b.key": otherKey})
	l, err := Load(t.Context(), Options{Environ: environ}, Selection{})
	if err != nil {
		return nil, dir, err
	}
	s, _, err = l.Stack()
	must(t, err)
	return s, dir, l.AddSites(s, "")
}

func TestSitesHoldAllThatTheirTargetSays(t *testing.T) {
	s, dir, err := loadSites(t, `expose:
  web: {host: shop.test}
  api: {host: a.test, path: /api/, record_bodies: true}
  api.82: {host: a.test, tls: {cert: a.crt, key: ./a.key}}
  bare: {host: bare.test, tls: off}
acme: {email: ops@shop.test, directory: "https://ca.test/dir", ca: a.crt}
listen: {https: "${HTTPS}"}`, "HTTPS=8443")
	must(t, err)
	listen, pair := stack.Listen{HTTPS: 8443}, stack.TLS{Mode: stack.TLSFromFile, Cert: dir + "/a.crt", Key: dir + "/a.key"}
	acme := stack.ACME{Email: "ops@shop.test", Directory: "https://ca.test/dir", CA: dir + "/a.crt"}
	equal(t, "the one port that may be HTTP", s.Services["web"].Sites["web"], stack.Site{Host: "shop.test", Path: "/", Port: 80, TLS: stack.TLS{Mode: stack.TLSByACME}, ACME: acme, Listen: listen})
	equal(t, "endpoints, which share their host's certificate", s.Services["api"].Sites, map[string]stack.Site{
		"api":    {Host: "a.test", Path: "/api", Endpoint: "http", TLS: pair, Listen: listen, RecordBodies: true},
		"api.82": {Host: "a.test", Path: "/", Endpoint: "raw", TLS: pair, Listen: listen},
	})
	equal(t, "the image's port", s.Services["bare"].Sites["bare"], stack.Site{Host: "bare.test", Path: "/", TLS: stack.TLS{Mode: stack.TLSOff}, Listen: listen})
	equal(t, "addresses", []string{s.Services["api"].Sites["api"].URL(), s.Services["bare"].Sites["bare"].URL()}, []string{"https://a.test:8443/api", "http://bare.test"})

	api := s.Services["api"]
	data, err := json.Marshal(api)
	must(t, err)
	var stored stack.Service
	must(t, json.Unmarshal(data, &stored))
	equal(t, "once stored", stored.Sites, api.Sites)

	moved := *api
	moved.VisitGatewayFiles(func(_ string, path *string) { *path = "/srv" + strings.TrimPrefix(*path, dir) })
	equal(t, "a change of paths", stack.Diff(api, &moved)[0], stack.Change{Field: "expose.api.82.tls.cert", From: dir + "/a.crt", To: "/srv/a.crt"})
	moved.Sites, moved.NamesAsked = nil, true
	equal(t, "the digest", moved.Digest(), api.Digest())
}

func TestEachHostOfAnEntryIsASite(t *testing.T) {
	s, _, err := loadSites(t, `expose:
  api: {host: www.shop.test, path: /api}
  bare: {host: shop.test, path: /bare, tls: off}
  web: {host: [shop.test, "${UNSET:-}", www.shop.test]}`)
	must(t, err)
	plain := stack.TLS{Mode: stack.TLSOff}
	equal(t, "the sites", s.Services["web"].Sites, map[string]stack.Site{
		"web": {Host: "shop.test", Path: "/", Port: 80, TLS: plain}, "web[1]": {Host: "www.shop.test", Path: "/", Port: 80, TLS: plain},
	})
	equal(t, "the tls that the entry has passed on", s.Services["api"].Sites["api"].TLS, plain)

	for _, later := range []string{"test.test", "[test.test]"} {
		write(t, files{"compose.override.yaml": "x-tutti: {targets: {local: {expose: {web: {host: " + later + "}}}}}"})
		l, err := Load(t.Context(), Options{}, Selection{})
		must(t, err)
		target, err := l.Target("local")
		must(t, err)
		equal(t, "the hosts after an override", target.Expose["web"].Hosts, stack.Hosts{"test.test"})
	}
}

func TestNamesGoToPortsThatMayBeHTTP(t *testing.T) {
	s, _, err := loadSites(t, "{}", "NAMES=true")
	must(t, err)
	for name, service := range s.Services {
		equal(t, name, service.NamesAsked, name == "web" || name == "api")
	}
}

func TestNamesFalseTakesAwayEvenThoseOfEndpoints(t *testing.T) {
	s, _, err := loadSites(t, "expose: {api: {host: a.test}}", "NAMES=false")
	must(t, err)
	api := s.Services["api"]
	off := *api
	equal(t, "local names and sites", []int{len(api.LocalNames("shop")), len(api.Sites)}, []int{0, 1})
	s.SetNames(true)
	equal(t, "with --names", api.LocalNames("shop"), map[string]string{"http": "api.shop.localhost"})
	equal(t, "in a plan", stack.Diff(api, &off), []stack.Change{{Field: "x-tutti.names", From: "true", To: "false"}})
	equal(t, "the digest", off.Digest(), api.Digest())
}

func TestErrorsOfSitesHaveLines(t *testing.T) {
	for setting, want := range map[string]string{
		"expose: {web: {}}":                                                  "Set host",
		"expose: {web: {type: NodePort}}":                                    "is for a cluster",
		"expose: {web: {host: a, class: nginx}}":                             "on a cluster; remove it",
		"expose: {web: {host: a, tls_secret: s}}":                            "cert: FILE",
		"expose: {web: {host: a, port: 80}}":                                 "name this entry web.80",
		"expose: {web: {host: a, path: '/api/*'}}":                           "a plain prefix",
		"expose: {web: {host: '*.a.test'}}":                                  "a wildcard is for a cluster",
		"expose: {web: {host: a.localhost}}":                                 "x-tutti.names",
		"expose: {web: {host: a}, api: {host: a, path: /}}":                  "api has a/ too",
		"expose: {web: {host: a, tls: off}, api: {host: a, tls: acme}}":      "differs from that of api",
		"expose: {web: {host: a, tls: of}}":                                  "off",
		"expose: {web: {host: a, tls: {cert: a.crt}}}":                       "key is missing",
		"expose: {web: {host: a.test, tls: {cert: no, key: a.key}}}":         "give the path of a PEM file",
		"expose: {web: {host: a.test, tls: {cert: a.crt, key: b.key}}}":      "are no pair",
		"expose: {web: {host: b.test, tls: {cert: a.crt, key: a.key}}}":      "is for a.test",
		"expose: {web: {host: []}}":                                          "Set host",
		"expose: {web: {host: [a, A_b]}}":                                    "write it as in shop.example.com",
		"expose: {web: {host: A_b}}":                                         "write it as in shop.example.com",
		"expose: {web: {host: {a: b}}}":                                      "must be text or a list",
		"expose: {web: {host: [a, 10.0.0.1]}}":                               "not an address",
		"expose: {web: {host: [a, b]}, api: {host: b}}":                      "api has b/ too",
		"expose: {web: {host: [a.test, b], tls: {cert: a.crt, key: a.key}}}": "lists a.test, b",
		"expose: {two: {host: a}}":                                           "as in two.1",
		"expose: {two.70000: {host: a}}":                                     "is no port",
		"expose: {api.htp: {host: a}}":                                       `did you mean "http"?`,
		"expose: {job: {host: a}}":                                           "is a job",
		"expose: {host.80: {host: a}}":                                       "declare one",
		"{expose: {web: {host: a}}, listen: {http: 443}}":                    "both on port 443",
		"{expose: {web: {host: a}}, acme: {email: ops}}":                     "no e-mail address",
		"{expose: {web: {host: a}}, acme: {directory: 'http://a'}}":          "no https:// URL",
		"{expose: {web: {host: a}}, acme: {ca: a.crt}}":                      "set directory too",
	} {
		_, _, err := loadSites(t, setting)
		if message := inputMessage(t, err); !strings.HasPrefix(message, "compose.yaml:13: x-tutti.targets.local.") || !strings.Contains(message, want) {
			t.Errorf("%s: got %q, want line 13 and %q", setting, message, want)
		}
	}
}

func TestAnAppExposesNothingByItself(t *testing.T) {
	dir := enter(t, files{"app/compose.yaml": web + "x-tutti: {targets: {local: {expose: {web: {host: a.test}}}}}"})
	l, err := Load(t.Context(), (&Sandbox{Source: dir + "/app", Dir: dir + "/app"}).Options("one"), Selection{})
	must(t, err)
	s, _, err := l.Stack()
	must(t, err)
	must(t, l.AddSites(s, ""))
	equal(t, "sites", s.Services["web"].Sites, nil)
}

func TestAHostThatIsNotSetFailsOnlyItsOwnTarget(t *testing.T) {
	enter(t, only(web+"x-tutti: {targets: {prod: {type: local, expose: {web: {host: '${HOST:-}'}}}}}"))
	l, err := Load(t.Context(), Options{}, Selection{})
	must(t, err)
	_, err = l.Target("prod")
	equal(t, "the hint", strings.Contains(inputMessage(t, err), "Set host"), true)
}
