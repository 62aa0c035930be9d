package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
)

// withKubeconfig returns the project with one context, `mine`, that leads to a server as a user.
func (p *project) withKubeconfig(name, server, authority, user string) *project {
	p.t.Helper()
	p.write(name, fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: mine, contexts: [{name: mine, context: {cluster: c, user: u}}],
  clusters: [{name: c, cluster: {server: %q, certificate-authority: %q}}], users: [{name: u, user: %s}]}`, server, authority, user))
	return p.with("KUBECONFIG=" + p.path(name))
}

// labAccess returns the lab's server, the file of its certificate, and a token with rights to the project's
// namespace alone: those of the Role in the manual.
func (p *project) labAccess() (server, authority, token string) {
	p.t.Helper()
	manual, err := os.ReadFile("../../docs/reference/kubernetes.md")
	must(p.t, err)
	role := regexp.MustCompile("(?s)```yaml\n(apiVersion: rbac[^`]*)```").FindSubmatch(manual)
	if role == nil {
		p.t.Fatal("the manual has no Role")
	}
	p.tryKubectl(string(role[1]), "apply", "-f", "-").exits(0)
	p.kubectl("create", "serviceaccount", "deployer")
	p.kubectl("create", "rolebinding", "deployer", "--role=tutti", "--serviceaccount="+p.name+":deployer")
	server, authority, _ = strings.Cut(p.kubectl("config", "view", "--minify", "--output=jsonpath={.clusters[0].cluster.server} {.clusters[0].cluster.certificate-authority}"), " ")
	return server, authority, p.kubectl("create", "token", "deployer")
}

// gatedPod gets ready when the test lets it.
const gatedPod = `
	services:
	  app:
	    <<: {` + idlePod + `}
	    environment: {MODE: "${MODE:-a}", GATE: "${GATE:-/tmp/open}"}
	    healthcheck: {test: 'test -e $$GATE'}`

func (p *project) openGate() {
	p.t.Helper()
	p.awaitInPod("app", "touch /tmp/open; echo done", "done")
}

func TestClusterDeploysTakeTurns(t *testing.T) {
	underRace(t)
	t.Parallel()
	p := newDeployedProject(t)
	p.compose(gatedPod)
	mate := p.teammate().with("MODE=b", "GATE=/")

	first := p.start("up", "-d")
	first.awaitOutput("app: ")
	second := mate.start("up", "-d")
	second.awaitOutput("lock: waiting for `tutti up` by")
	equal(t, "history while the second waits", mate.outcomes(), "1 running")
	p.openGate()
	first.wait().exits(0)
	second.wait().exits(0).says("revision 2")

	killed := p.with("MODE=c").start("up", "-d")
	killed.awaitOutput("app: update")
	daemon := p.daemonPID()
	must(t, killed.Process.Kill())
	killed.wait()
	must(t, syscall.Kill(daemon, syscall.SIGKILL))
	mate.run("up", "-d").says("lock: waiting for")
	// The killed deploy is not finished over the later one.
	p.run("ps")
	eventually(t, func() error {
		if operation := decode[struct{ Operation string }](p.run("ps", "--json")).Operation; operation != "" {
			return fmt.Errorf("the operation %s is still running", operation)
		}
		return nil
	})
	equal(t, "history", p.outcomes(), "1 succeeded, 2 succeeded, 3 interrupted, 4 succeeded")
	equal(t, "the teammate's plan", mate.planned(), "")
	equal(t, "leases", p.objects("lease"), "")
}

// moodyServer stands before the API server, and misbehaves as one does.
type moodyServer struct {
	*httptest.Server
	away, hung       atomic.Bool
	throttle, expire atomic.Int32
}

func newMoodyServer(t *testing.T, server, authority string) *moodyServer {
	behind, err := url.Parse(server)
	must(t, err)
	certificate, err := os.ReadFile(authority)
	must(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(behind) }, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true},
	}
	m := &moodyServer{}
	m.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case m.away.Load():
			panic(http.ErrAbortHandler)
		case m.hung.Load():
			<-r.Context().Done()
		case r.URL.Query().Has("watch") && m.expire.Add(-1) >= 0:
			fmt.Fprintln(w, `{"type":"ERROR","object":{"kind":"Status","apiVersion":"v1","status":"Failure","message":"too old resource version","reason":"Expired","code":410}}`)
		case r.Method != http.MethodGet && m.throttle.Add(-1) >= 0:
			w.Header().Set("Retry-After", "1")
			http.Error(w, "Too many requests, please try again later.", http.StatusTooManyRequests)
		default:
			proxy.ServeHTTP(w, r)
		}
	}))
	m.EnableHTTP2, m.Config.ErrorLog = true, proxy.ErrorLog
	m.StartTLS()
	t.Cleanup(func() {
		m.CloseClientConnections()
		m.Close()
	})
	return m
}

func (p *project) trust(server *httptest.Server) string {
	p.write("authority.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	return p.path("authority.pem")
}

func TestChaosClusterWithOneRoleAndAMoodyServer(t *testing.T) {
	t.Parallel()
	admin := newDeployedProject(t)
	admin.compose(gatedPod)
	server, authority, token := admin.labAccess()
	moody := newMoodyServer(t, server, authority)
	p := admin.withKubeconfig("limited", moody.URL, admin.trust(moody.Server), "{token: "+token+"}")
	t.Cleanup(func() { p.try("daemon", "stop") })

	moody.throttle.Store(2)
	moody.expire.Store(20)
	up := p.start("up", "-d")
	admin.awaitInPod("app", "echo there", "there")
	moody.away.Store(true)
	moody.CloseClientConnections()
	up.awaitOutput("cannot reach the cluster at " + moody.URL)
	p.try("ps").exits(1).says("cannot reach the cluster")
	moody.hung.Store(true)
	moody.away.Store(false)
	p.try("ps").exits(1).says("did not answer")
	admin.openGate()
	moody.hung.Store(false)
	moody.CloseClientConnections()
	up.wait().exits(0)
	equal(t, "throttled and expired calls left over", max(moody.throttle.Load(), moody.expire.Load(), 0), 0)
	p.run("logs").says("hello a")
	equal(t, "the next plan", p.planned(), "")

	// The stack stays where it is when the current context moves, and is found without --target.
	moved := p.withKubeconfig("moved", "https://"+closedAddress(t), authority, "{token: x}")
	moved.run("plan").says("stays with the context mine", moody.URL, "nothing to do")
	moved.try("ps", "--kube-context", "mine").exits(1).says("connection refused")
	p.with("TUTTI_TARGET=").run("ps").says("on Kubernetes", "ready")
	p.with("TUTTI_TARGET=").try("down", "-v").says("pass --target kubernetes")
	p.run("ls").says("kubernetes (mine/" + p.name + ")")

	admin.kubectl("patch", "role", "tutti", "--type=json", `--patch=[{"op":"test","path":"/rules/0/resources/0","value":"services"},{"op":"replace","path":"/rules/0/verbs","value":["get","list","watch"]}]`)
	p.with("MODE=b").try("up", "-d").exits(1).says("RBAC refuses", "Role")
	p.try("-p", p.name+"x", "up", "-d").exits(1).says("forbidden", moody.URL)
}

func closedAddress(t *testing.T) string {
	t.Helper()
	return fmt.Sprint("127.0.0.1:", freePort(t))
}

func TestNoClusterNamesTheServerAndTheCause(t *testing.T) {
	t.Parallel()
	p := newProject(t).with("TUTTI_TARGET=kubernetes", "KUBERNETES_SERVICE_HOST=")
	p.compose("services: {app: {image: busybox}}")
	refusing := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"kind":"Status","apiVersion":"v1","status":"Failure","message":"Unauthorized","reason":"Unauthorized","code":401}`, http.StatusUnauthorized)
	}))
	refusing.Config.ErrorLog = log.New(io.Discard, "", 0)
	refusing.StartTLS()
	defer refusing.Close()
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer silent.Close()
	authority, closed := p.trust(refusing), "https://"+closedAddress(t)
	p.write("login", "#!/bin/sh\necho \"the session of $WHO has expired\" >&2; exit 1\n")

	p.with("KUBECONFIG="+p.path("none")).try("up", "-d").exits(1).says("there is no cluster", p.path("none"))
	p.withKubeconfig("k", closed, authority, "{token: x}").try("up", "-d", "--kube-context", "mien").exits(2).says(`no context "mien"`, "mine")
	for _, c := range []struct{ server, authority, user, cause string }{
		{closed, authority, "{token: x}", "connection refused"},
		{"https://" + silent.Addr().String(), authority, "{token: x}", "did not answer"},
		{refusing.URL, authority, "{token: expired}", "does not accept the credentials"},
		{refusing.URL, "", "{token: x}", "cannot trust"},
		{refusing.URL, authority, "{exec: {apiVersion: client.authentication.k8s.io/v1, command: ./login, interactiveMode: Never}}", "the session of a tester has expired"},
	} {
		p.with("WHO=a tester").withKubeconfig("k", c.server, c.authority, c.user).try("up", "-d").exits(1).says(c.server, c.cause)
	}
	equal(t, "stacks after all that", p.run("ls", "-aq").stdout, "")
}
