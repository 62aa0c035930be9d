package e2e

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// sibling returns another project in the same state folder, at ../NAME from this one.
func (p *project) sibling() *project {
	p.t.Helper()
	other := *p
	other.name = "t" + strings.ToLower(rand.Text()[:9])
	other.dir = filepath.Join(filepath.Dir(p.dir), other.name)
	must(p.t, os.Mkdir(other.dir, 0o755))
	p.t.Cleanup(func() { p.removeStack(other.name) })
	return &other
}

func (p *project) removeStack(name string) {
	elsewhere := *p
	elsewhere.dir = filepath.Dir(p.dir)
	elsewhere.try("-p", name, "down", "-v", "--yes", "-t", "0")
}

// newSharingProject is newDockerProject for a test that starts shared servers, which keep their data for good.
func newSharingProject(t *testing.T) *project {
	t.Helper()
	p := newDockerProject(t)
	t.Cleanup(func() {
		p.removeStack(p.name)
		for _, server := range p.sharedServers() {
			p.removeStack(server)
		}
	})
	return p
}

func (p *project) sharedServers() (names []string) {
	for _, volume := range strings.Fields(p.other("docker", "volume", "ls", "-q", "--filter", "name=^tutti-")) {
		name, _, _ := strings.Cut(volume, "_")
		if _, err := os.Stat(filepath.Join(p.home, "spares", name+".json")); err == nil {
			names = append(names, name)
		}
	}
	return names
}

// stacks lists the ones that tutti manages and that are not down.
func (p *project) stacks() string {
	p.t.Helper()
	var names []string
	for _, s := range decode[struct {
		Stacks []struct {
			Name    string
			Managed bool
		}
	}](p.run("ls", "-a", "--json")).Stacks {
		if s.Managed {
			names = append(names, s.Name)
		}
	}
	return strings.Join(names, " ")
}

func namesOf(projects ...*project) string {
	var names []string
	for _, p := range projects {
		names = append(names, p.name)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

// environment returns what `tutti env` prints.
func (p *project) environment(service string) map[string]string {
	p.t.Helper()
	return decode[map[string]string](p.run("env", service, "--json"))
}

// variable returns the value that a service's instance has.
func (p *project) variable(service, name string) string {
	p.t.Helper()
	return strings.TrimSpace(p.run("exec", "-T", service, "sh", "-c", `eval "echo \"\$$0\""`, name).stdout)
}

// calls has one test server call the URL in one of its variables, and returns the first word of the answer.
func (p *project) calls(service, variable string) string {
	p.t.Helper()
	return versionAt(p.t, p.endpointURL(service)+"/call?name="+variable)
}

func versionAt(t *testing.T, url string) string {
	t.Helper()
	version, _, _ := strings.Cut(mustAnswer(t, url), " ")
	return version
}

func (p *project) awaitCall(service, variable, want string) {
	p.t.Helper()
	eventually(p.t, func() error {
		if answer, err := answerOf(http.DefaultClient, p.endpointURL(service)+"/call?name="+variable); err != nil || !strings.HasPrefix(answer, want+" ") {
			return fmt.Errorf("%s got %q from %s, want %s: %w", service, answer, variable, want, err)
		}
		return nil
	})
}

// server writes a service that runs the test server, of the project's kind, with more keys of x-tutti.
func server(name, version, more string) string {
	return fmt.Sprintf("\n  %s: {<<: *base, command: [$SERVER], environment: {VERSION: %q}, x-tutti: {process: $HOST, endpoints: {http: {port_env: PORT}}, ready: {http: /healthz}, %s}}", name, version, more)
}

// hostServer is server for a host process, whatever the project's kind.
func hostServer(name, version, more string) string {
	return strings.NewReplacer("<<: *base, ", "", "$HOST", "true", "$SERVER", filepath.Join(binDir, "server")).Replace(server(name, version, more))
}

// behindProxy gives the project the engine through a proxy on a loopback port, which answers some requests by
// itself. host is the name by which the project knows that port.
func (p *project) behindProxy(host string, answer func(w http.ResponseWriter, r *http.Request) (answered bool)) *project {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(p.t, err)
	return p.behindListener(listener, fmt.Sprintf("tcp://%s:%d", host, listener.Addr().(*net.TCPAddr).Port), answer)
}

// behindListener is behindProxy on any listener, which the project knows by an address.
func (p *project) behindListener(on net.Listener, address string, answer func(w http.ResponseWriter, r *http.Request) (answered bool)) *project {
	socket := needEngineSocket(p.t)
	proxy := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: "docker"}) },
		Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", socket) }},
		ErrorLog:  log.New(io.Discard, "", 0), FlushInterval: -1,
	}
	listener := &httptest.Server{Listener: on, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !answer(w, r) {
			proxy.ServeHTTP(w, r)
		}
	})}}
	listener.Start()
	behind := p.with("DOCKER_HOST=" + address)
	p.t.Cleanup(func() {
		behind.removeStack(p.name)
		behind.try("daemon", "stop")
		listener.CloseClientConnections()
		listener.Close()
	})
	return behind
}
