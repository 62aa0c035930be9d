package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// behindProxy has two callers that look api up once: an nginx that the file ties to it in no way, and a script.
const behindProxy = `
	x-idle: &idle {image: busybox, init: true, stop_grace_period: 1s}
	services:
	  db: {<<: *idle, command: [sleep, "600"], environment: {POSTGRES_DB: api}}
	  api:
	    <<: *idle
	    command: [sh, -c, "test $$V != bad && echo $$V > /tmp/index.html && exec httpd -f -p 8080 -h /tmp"]
	    environment: {V: "${V:-1}"}
	    healthcheck: {test: [CMD, wget, -qO-, "http://127.0.0.1:8080"], interval: 1s}
	    deploy: {replicas: "${N:-1}", update_config: {order: "${ORDER:-start-first}", monitor: 0s}}
	    depends_on: [db]
	  script:
	    <<: *idle
	    command: [sh, -c, "rm -f /tmp/api; until test -s /tmp/api; do nslookup -type=a api. | awk '/^Name/ {getline; print $$2; exit}' > /tmp/api; done; echo found; exec sleep 600"]
	    x-tutti: {ready: {log: found}}
	    depends_on: {api: {condition: service_healthy}}
	  proxy:
	    image: nginx
	    stop_grace_period: 1s
	    volumes: ["./site.conf:/etc/nginx/conf.d/default.conf:ro"]`

const site = "server { listen 80; location / { proxy_pass http://api:8080; proxy_connect_timeout 1s; proxy_next_upstream off; } }"

// reaches checks, with no second try, that each address which the proxy holds leads to a version.
func (p *project) reaches(version string) {
	p.t.Helper()
	answers := p.run("exec", "-T", "proxy", "sh", "-c", "for i in 1 2 3 4; do wget -qO- http://127.0.0.1; done").stdout
	equal(p.t, "the answers through nginx", answers, strings.Repeat(version+"\n", 4))
}

func TestEngineCallersKeepReachingAName(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.compose(behindProxy)
	p.write("site.conf", site)
	p.run("up", "-d", "script")
	p.run("up", "-d")
	db, proxy := p.instance("db").PID, p.instance("proxy").PID
	reached := func(version string) {
		t.Helper()
		p.reaches(version)
		p.run("exec", "-T", "script", "sh", "-c", "wget -qO- http://$(cat /tmp/api):8080").says(version)
	}

	p.with("V=2").run("plan", "api").says("restart script: it may hold an old address of api", "its nginx is reloaded")
	p.with("V=2").run("up", "-d", "api")
	reached("2")
	script := p.instance("script").PID
	p.with("V=bad").try("up", "-d", "--rollback-on-failure").exits(1)
	reached("2")
	equal(t, "the script's process after a failed update", p.instance("script").PID, script)

	p.with("V=3", "N=2", "ORDER=stop-first").run("up", "-d")
	reached("3")
	p.run("rollback")
	reached("2")
	p.with("V=2").run("plan", "--exit-code")
	equal(t, "the database's process", p.instance("db").PID, db)
	equal(t, "the proxy's process", p.instance("proxy").PID, proxy)
}

func TestEngineKeepsAddressesWhereItCan(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.compose(`
		x-idle: &idle {image: busybox, init: true, command: [sleep, "600"], environment: {V: "${V:-1}"}}
		services:
		  a: {<<: *idle, expose: [80], command: [httpd, -f, -h, /etc]}
		  b: {<<: *idle, expose: [80]}
		  worker: {<<: *idle, deploy: {update_config: {order: start-first, monitor: 0s}}}
		  front: {<<: *idle, environment: {}, depends_on: [a, b, worker]}`)
	addresses := func() string {
		return p.other("docker", "inspect", "-f", "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}", p.name+"-a-1", p.name+"-b-1")
	}
	p.run("up", "-d")
	before, front := addresses(), p.instance("front").PID
	call := func() { p.run("exec", "-T", "front", "timeout", "10", "wget", "-qO-", "http://a/hosts") } // a stale ARP entry lasts longer
	call()
	// A service waits only so long for its turn, and a busy engine can take longer. Then the caller may be restarted.
	if update := p.with("V=2").run("up", "-d", "a", "b"); strings.Contains(update.stderr, "their addresses may change") {
		front = p.instance("front").PID
	} else {
		equal(t, "the addresses", addresses(), before)
	}
	call()
	p.with("V=2").run("up", "-d").omits("their addresses may change") // the worker alone waits for no one
	equal(t, "the caller's process", p.instance("front").PID, front)
}

func TestAProxyThatCannotBeReloadedFailsTheUpdate(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.compose(behindProxy)
	p.write("site.conf", site)
	p.run("up", "-d", "api")
	p.run("up", "-d", "proxy")
	rewrite := func(content string) { must(t, os.WriteFile(p.path("site.conf"), []byte(content), 0o644)) } // in place, for the mount
	rewrite("typo")
	p.with("V=2").try("up", "-d", "api").exits(1).says("its nginx cannot be reloaded")
	rewrite(site)
	p.with("V=2").run("up", "-d", "api")
	p.reaches("2")

	// It misses a stopped service, which is nothing to one that it never names.
	rewrite(strings.Replace(site, "api", "db", 1))
	p.run("stop", "db")
	p.with("V=3").run("up", "-d", "--no-deps", "api")
}

func TestClusterCallersKeepReachingAName(t *testing.T) {
	t.Parallel()
	p := newDeployedProject(t)
	p.compose(behindProxy)
	p.write("site.conf", site)
	p.run("up", "-d", "api")
	p.run("up", "-d", "proxy")
	db := p.instance("db").ID
	p.with("V=2").run("up", "-d", "api").says("proxy")
	p.reaches("2")
	equal(t, "the database's pod", p.instance("db").ID, db)
}

func TestEngineSharersFollowTheirHost(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.compose(`
		x-idle: &idle {image: busybox, init: true, command: [sleep, "600"]}
		services:
		  vpn: {<<: *idle, environment: {V: "${V:-1}"}}
		  app: {<<: *idle, network_mode: "service:vpn", depends_on: [vpn]}
		  debug: {<<: *idle, init: false, stop_grace_period: 0s, pid: "service:app", depends_on: [app]}`)
	joined := func() {
		t.Helper()
		namespace := func(service, kind string) string {
			return p.other("docker", "exec", fmt.Sprint(p.name, "-", service, "-1"), "readlink", "/proc/self/ns/"+kind)
		}
		equal(t, "the network of app", namespace("app", "net"), namespace("vpn", "net"))
		equal(t, "the processes of debug", namespace("debug", "pid"), namespace("app", "pid"))
	}
	p.run("up", "-d")
	p.run("restart", "--no-deps", "vpn")
	joined()
	p.run("stop", "vpn")
	p.run("start", "vpn")
	joined()
	p.other("docker", "restart", p.name+"-vpn-1")
	if reason := p.awaitState("app", "unhealthy").Reason; !strings.Contains(reason, "cut off") {
		t.Fatalf("the reason is %q", reason)
	}
	p.run("up", "-d")
	joined()
	p.with("V=2").run("up", "-d", "vpn")
	joined()
}
