package e2e

import (
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"
)

// exposing is the end of a file whose local target has some entries under `expose`. Its authority is never the usual one.
func exposing(entries string) string {
	return `
	x-tutti:
	  targets:
	    local:
	      listen: {http: $HTTP, https: $HTTPS}
	      acme: {directory: "${ACME:-https://localhost:1/dir}", ca: "${ACME:+pebble.crt}"}
	      expose: {` + entries + "}"
}

func TestExposeOrdersACertificateAndChecksTheName(t *testing.T) {
	t.Parallel()
	p := newProject(t).goPublic("127.0.0.1 shop.test www.shop.test refused.test")
	p = p.withPebble(p.http, p.https)
	services := "services:" + hostServer("front", "front", "") + hostServer("api", "api", "")
	p.compose(services)
	p.run("up", "-d")
	pid := p.instance("front").PID

	p.compose(services + exposing("front: {host: [shop.test, www.shop.test]}, api: {host: shop.test, path: /api}"))
	site := fmt.Sprintf("https://shop.test:%d", p.https)
	p.try("plan", "--exit-code").exits(3).says("expose.front.host: (none) → shop.test", "no restart")
	p.run("up", "-d").says(site+"/api", "https://www.shop.test", "checked")
	equal(t, "its public names", strings.Join(p.service("front").Names[2:], " "), site+" "+strings.Replace(site, "//", "//www.", 1))
	equal(t, "the process stays", p.instance("front").PID, pid)
	ask := func(path string) string {
		return strings.Fields(p.curl("--cacert", "issuer.crt", "--connect-to", "::127.0.0.1:", site+path))[0]
	}
	equal(t, "the answers", ask("/")+" "+ask("/api/x"), "front api")
	p.run("plan", "--exit-code")

	p.compose(services + exposing("front: {host: refused.test}"))
	p.try("up", "-d").exits(1).says("the authority refused a certificate for refused.test", "rejectedIdentifier")
	p.blames("front", "authority-refused", "the authority refused")
	p.run("rollback").says(site)
	equal(t, "after a rollback", ask("/")+" "+ask("/api"), "front api")
	p.run("why", "--exit-code")
}

func TestExposeSaysThatDNSOrAClosedPortIsToBlame(t *testing.T) {
	t.Parallel()
	p := newProject(t).goPublic("127.0.0.1 closed.test").withPebble(freePort(t), freePort(t))
	p.compose("services:" + hostServer("lost", "lost", "") + hostServer("closed", "closed", "") + exposing("lost: {host: lost.test, tls: off}, closed: {host: closed.test}"))
	p.try("up", "-d").exits(1).says("DNS gives no address for lost.test", "closed from outside")
	p.blames("lost", "dns-nowhere", "point the DNS records")
	p.blames("closed", "port-closed", "firewall")

	p.setHosts("127.0.0.1 closed.test lost.test")
	p.awaitState("lost", "ready")
}

func TestExposeIsRefusedBeforeAnythingChanges(t *testing.T) {
	t.Parallel()
	p := newProject(t).goPublic("127.0.0.1 shop.test")
	p.compose("services:" + hostServer("web", "web", "") + exposing("web: {host: shop.test, tls: off}"))
	refuses := func(in *project, words ...string) {
		t.Helper()
		in.run("plan").says(words[0], "so this would fail")
		in.try("up", "-d").exits(1).says(words...)
		equal(t, "instances", len(in.service("web").Instances), 0)
	}

	squatter, err := net.Listen("tcp", ":"+strconv.Itoa(p.http))
	must(t, err)
	refuses(p.project, fmt.Sprintf("port %d is taken", p.http), "`listen`")
	must(t, squatter.Close())
	if first, _ := os.ReadFile("/proc/sys/net/ipv4/ip_unprivileged_port_start"); string(first) == "1024\n" {
		refuses(p.with("HTTP=80"), "port 80 may not be bound", "sudo sh -c 'echo net.ipv4.ip_unprivileged_port_start=80 > /etc/sysctl.d/")
		p.blames("web", "port-denied", "sudo")
	}

	p.run("up", "-d")
	p.run("stop")
	second := p.with("COMPOSE_PROJECT_NAME=" + p.name + "b")
	t.Cleanup(func() { second.try("down", "-t", "0") })
	refuses(second, "belong to the stack "+p.name)
	p.run("down")
	second.run("up", "-d")
}

func TestExposeServesAPairOfFilesWhileThatIsValid(t *testing.T) {
	t.Parallel()
	p := newProject(t).goPublic("127.0.0.1 shop.test")
	p.compose("services:" + hostServer("web", "web", "") + exposing("web: {host: shop.test, tls: {cert: shop.crt, key: shop.key}}"))
	p.writeKeyPair("shop", -time.Hour, "shop.test")
	p.try("up", "-d").exits(1).says("shop.crt expired at")
	p.blames("web", "bad-certificate", "put a valid certificate")

	p.writeKeyPair("shop", time.Hour, "shop.test")
	p.run("up", "-d").says("none of this system's roots")
	equal(t, "the answer", strings.Fields(p.curl("--cacert", "shop.crt", "--connect-to", "::127.0.0.1:", p.service("web").Names[2]))[0], "web")
	p.write("shop.crt", "no certificate")
	equal(t, "the warning", strings.Contains(p.awaitState("web", "degraded").Reason, "is not renewed"), true)
}

func TestEngineUpdatesAnExposedContainerWithoutLoss(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t).goPublic("127.0.0.1 shop.test")
	file := `
	services:
	  web:
	    <<: *base
	    command: [$SERVER]
	    environment: {VERSION: "${VERSION:-1}", PORT: "${PORT:-8080}"}
	    %s
	    deploy: {update_config: {order: "${ORDER:-stop-first}", monitor: 0s}}` + exposing(`web: {host: shop.test, tls: off}`)
	p.compose(fmt.Sprintf(file, `ports: ["127.0.0.1::8080"]`))
	p.run("up", "-d")
	load := startLoadOver(t, p.service("web").Names[0], p.dial, true, false)
	load.awaitAnswers(t, "1", 1)
	p.with("VERSION=2").run("up", "-d")
	load.awaitAnswers(t, "2", 1)
	// The old instance goes on serving on its own port until the new one is ready on another.
	p.compose(fmt.Sprintf(file, `expose: [9000]`))
	moved := p.with("VERSION=3", "PORT=9000", "ORDER=start-first")
	moved.run("up", "-d")
	load.awaitAnswers(t, "3", 1)
	load.finish(t)

	// Where this machine reaches containers, one stands for another server on the gateway's port.
	if engine := os.Getenv("LAB_ENGINE"); engine == "" || engine == "rootless" {
		return
	}
	stranger := p.other("docker", "run", "-d", "--rm", "--init", "busybox", "httpd", "-f", "-p", strconv.Itoa(p.http))
	t.Cleanup(func() { p.other("docker", "rm", "-f", stranger) })
	address := p.other("docker", "inspect", "-f", "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}", stranger)
	p.setHosts(address + " shop.test")
	eventually(t, func() error {
		if why := moved.run("why").stdout; !strings.Contains(why, "DNS points shop.test elsewhere, at "+address+", where another server answers") {
			return fmt.Errorf("why says %s", why)
		}
		return nil
	})
	moved.try("up", "-d").exits(1).says("DNS points shop.test elsewhere")
	moved.blames("web", "dns-elsewhere")
}

func TestExposeTakesTheImagesPortEvenWhereAddressesAreHidden(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t).behindProxy("127.0.0.1", asDesktop).goPublic("127.0.0.1 shop.test")
	p.compose(`
	services:
	  web: {image: nginx, x-tutti: {ready_timeout: 2m}}` + exposing("web: {host: shop.test, tls: off}"))
	p.run("up", "-d")
	published := p.other("docker", "port", p.instance("web").ID)
	equal(t, published, strings.HasPrefix(published, "80/tcp -> 127.0.0.1:") && !strings.Contains(published, "\n"), true)
	p.run("plan", "--exit-code")
}

func TestExposeFailsOnAServiceThatSpeaksNoHTTP(t *testing.T) {
	t.Parallel()
	p := newProject(t).goPublic("127.0.0.1 shop.test")
	// Its check passes, but nothing listens on the port that is exposed.
	p.compose(`
	services:
	  web:
	    command: [$SERVER]
	    x-tutti: {process: true, endpoints: {http: {port_env: PORT}, mute: {port_env: MUTE}}, ready: {http: /healthz, endpoint: http}}` +
		exposing("web.mute: {host: shop.test, tls: off}"))
	p.try("up", "-d").exits(1).says("web gives no HTTP answer on its endpoint mute")
}

func TestAPathStaysWithAStoppedServiceAndLeavesWithItsEntry(t *testing.T) {
	t.Parallel()
	p := newProject(t).goPublic("127.0.0.1 shop.test www.shop.test")
	p.compose("services:" + hostServer("front", "front", "") + hostServer("api", "api", "") +
		exposing("front: {host: shop.test, tls: off}, api: {host: shop.test, path: /api, tls: off}"))
	status := func() string {
		return p.curl("--no-fail", "-o", "/dev/null", "-w", "%{http_code}", "--connect-to", "::127.0.0.1:", fmt.Sprintf("http://shop.test:%d/api/x", p.http))
	}
	p.run("up", "-d")
	served := status()
	p.run("stop", "api")
	equal(t, "the answer for a stopped service", status(), "503")
	p.write("other.yaml", "services:"+hostServer("more", "more", "")+strings.ReplaceAll(exposing("more: {host: shop.test, path: /more}"), "\t", ""))
	p.try("-f", "other.yaml", "-p", p.name+"b", "plan").says("with another `tls`")
	p.run("start", "api")
	equal(t, "the answer once it runs again", status(), served)

	profiled := func(hosts string) {
		p.compose("services:" + hostServer("front", "front", "") + strings.Replace(hostServer("api", "api", ""), "command:", "profiles: [extra], command:", 1) +
			exposing("front: {host: www.shop.test, tls: off}, api: {host: "+hosts+", path: /api, tls: off}"))
	}
	profiled("[www.shop.test, shop.test]")
	p.run("--profile", "extra", "up", "-d")
	p.run("up", "-d").omits("no longer exposes")
	equal(t, "the answer with its profile off", status(), served)
	profiled("www.shop.test")
	p.run("up", "-d").says("no longer exposes it at http://shop.test").omits("exposes it at http://www")
	equal(t, "the answer at a name that has left its list", status(), "404")
	profiled("shop.test")
	p.run("--profile", "extra", "up", "-d")

	p.compose("services:" + hostServer("front", "front", "") + exposing("front: {host: www.shop.test, tls: off}"))
	p.run("up", "-d").says("no longer exposes")
	equal(t, "the answer for an orphan", status(), "404")
	p.run("restart", "api")
	equal(t, "the answer after its restart", status(), "404")
}
