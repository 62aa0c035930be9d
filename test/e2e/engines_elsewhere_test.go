package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
)

// These tests put a proxy in front of the real engine, which answers as a system does that cannot run here.

// rewriting gives the project an engine whose answers to some reads pass through edit, which gets the path.
func (p *project) rewriting(paths string, edit func(path, body string) string, other func(http.ResponseWriter, *http.Request) bool) *project {
	engine, edited := engineClient(p.t), regexp.MustCompile(paths)
	return p.behindProxy("127.0.0.1", func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method != http.MethodGet || !edited.MatchString(r.URL.Path) {
			return other != nil && other(w, r)
		}
		status, body := engine(r)
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, edit(r.URL.Path, string(body)))
		return true
	})
}

// editRequest changes a request's body before the proxy passes it on.
func editRequest(r *http.Request, edit func(string) string) {
	body, _ := io.ReadAll(r.Body) // half of one fails in the engine
	body = []byte(edit(string(body)))
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
}

func TestDesktopsPathsDefaultLimitsAndOddAddressesDoNotStopAdoption(t *testing.T) {
	t.Parallel()
	direct, _ := startedByCompose(t, `
		services:
		  web: {image: busybox, init: true, command: [sleep, "600"], expose: ["9091-9092"], volumes: ["./${SITE:-site}:/site:ro"], ulimits: {core: 0}}`)
	before := direct.runsOfContainers()
	p := direct.rewriting(`/networks$|/containers/.*json$`, func(path, body string) string {
		if strings.HasSuffix(path, "/networks") {
			return `[{"Name": "theirs", "IPAM": {"Config": [{"Subnet": "fd05::/64", "Gateway": "fd05::1/64"}]}},` + body[1:]
		}
		return strings.NewReplacer(
			`"Source":"`+direct.dir, `"Source":"/host_mnt`+direct.dir, `"Binds":["`+direct.dir, `"Binds":["/host_mnt`+direct.dir,
			`"Ulimits":[`, `"Ulimits":[{"Name":"nofile","Hard":65536,"Soft":65536},`, `"9091/tcp":{},"9092/tcp":{}`, `"9091-9092/tcp":{}`,
		).Replace(body)
	}, nil)
	equal(t, "the plan for another folder", p.with("SITE=other").planned(), "update web")
	p.run("up", "-d")
	equal(t, "containers after adoption", p.runsOfContainers(), before)
}

// Docker 29 refuses the API versions that 20.10 speaks.
func TestDaemonFollowsAnUpgradeOfTheEngine(t *testing.T) {
	t.Parallel()
	var upgraded atomic.Bool
	p := newDockerProject(t).behindProxy("127.0.0.1", func(w http.ResponseWriter, r *http.Request) bool {
		switch {
		case r.URL.Path == "/_ping" && !upgraded.Load():
			w.Header().Set("Api-Version", "1.40")
		case strings.HasPrefix(r.URL.Path, "/v1.40/") && upgraded.Load():
			w.Header().Set("Api-Version", "1.41")
			http.Error(w, "client version 1.40 is too old", http.StatusBadRequest)
		default:
			return false
		}
		return true
	})
	p.sleepers(`services: {app: {<<: *idle, network_mode: none, healthcheck: {test: "true"}, environment: {V: "${V:-1}"}}}`)
	p.run("up", "-d")
	daemon := p.daemonPID()
	upgraded.Store(true)
	p.with("V=2").run("up", "-d")
	equal(t, "the version", p.variable("app", "V"), "2")
	equal(t, "the daemon", p.daemonPID(), daemon)
}

// Colima's engine publishes a port in its virtual machine, and Lima forwards it when it next looks.
func TestUpWaitsForAPortToBeForwarded(t *testing.T) {
	t.Parallel()
	outer, inner := strconv.Itoa(freePort(t)), strconv.Itoa(freePort(t))
	hostPort := func(from, to string) func(string) string {
		return strings.NewReplacer(`"HostPort":"`+from, `"HostPort":"`+to).Replace
	}
	p := newDockerProject(t).rewriting(`/info$|/containers/.*/json$`, func(path, body string) string {
		if strings.HasSuffix(path, "/info") {
			return `{"Name": "colima"}`
		}
		return hostPort(inner, outer)(body)
	}, func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/containers/create") {
			editRequest(r, hostPort(outer, inner))
		}
		return false
	})
	p.compose(fmt.Sprintf(`services: {web: {image: nginx, ports: ["127.0.0.1:%s:80"], healthcheck: {test: "wget -qO- 127.0.0.1"}}}`, outer))
	up := p.start("up", "-d")
	up.awaitOutput("waiting for port " + outer + " to be forwarded")
	listener, err := net.Listen("tcp", "127.0.0.1:"+outer)
	must(t, err)
	defer listener.Close()
	go forward(listener, "tcp", "127.0.0.1:"+inner)
	up.wait().exits(0).omits("nothing forwards")
	mustAnswer(t, "http://127.0.0.1:"+outer)
}

// Under the snap's AppArmor profile a container with no-new-privileges starts, and its program dies at once.
func TestRelayStartsUnderDockersSnap(t *testing.T) {
	t.Parallel()
	var refused atomic.Bool
	p := newDockerProject(t).behindProxy("127.0.0.1", func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/containers/create") {
			editRequest(r, func(body string) string {
				if !strings.Contains(body, "no-new-privileges") {
					return body
				}
				refused.Store(true)
				return strings.Replace(body, `"relay"]`, `"no-such-command"]`, 1)
			})
		}
		return false
	})
	p.sleepers("services:" + hostServer("api", "behind-the-relay", "") + `
		  box: {<<: *idle, x-tutti: {environment: {API: "{{api.url}}"}}}`)
	p.run("up", "-d")
	p.inside("box", fetchFrom+"$API").exits(0).says("behind-the-relay")
	equal(t, "the option was tried first", refused.Load(), true)
}
