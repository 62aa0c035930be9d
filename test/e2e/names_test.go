package e2e

import (
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

// hostsOf returns a service's URLs, each without its port.
func (p *project) hostsOf(service string) string {
	p.t.Helper()
	var hosts []string
	for _, name := range p.service(service).Names {
		u, err := url.Parse(name)
		must(p.t, err)
		hosts = append(hosts, u.Scheme+"://"+strings.ReplaceAll(u.Hostname(), p.name, "STACK"))
	}
	return strings.Join(hosts, " ")
}

func (p *project) curl(args ...string) string {
	p.t.Helper()
	return p.other(needProgram(p.t, "curl"), append([]string{"-q", "-fsS", "--noproxy", "*"}, args...)...)
}

func TestLocalNamesWorkInCurlAndChromium(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(fmt.Sprintf(`
	services:
	  my_web:
	    command: [$SERVER]
	    environment: {VERSION: web}
	    x-tutti: {process: true, endpoints: {http: {port_env: PORT}, raw: {port_env: RAW}}, ready: {http: /healthz, endpoint: http}}
	  two:
	    command: [$SERVER]
	    environment: {VERSION: two, PORT: %[1]d}
	    x-tutti: {process: true, endpoints: {http: {port: %[1]d}, Admin_UI: {port_env: ADMIN, protocol: http}}, ready: {http: /healthz, endpoint: http}}`, freePort(t)))
	up := p.run("up", "-d")
	equal(t, "one http endpoint", p.hostsOf("my_web"), "http://my-web.STACK.localhost https://my-web.STACK.localhost")
	equal(t, "several", p.hostsOf("two"), "http://admin-ui.two.STACK.localhost https://admin-ui.two.STACK.localhost http://http.two.STACK.localhost https://http.two.STACK.localhost")
	web := p.service("my_web").Names
	up.says(web...)
	p.run("ps").says(web[0])

	p.write("root.pem", p.run("trust", "--print").stdout)
	for _, c := range [][2]string{{web[0], "web"}, {web[1], "web"}, {p.service("two").Names[2], "two"}} {
		equal(t, c[0], strings.Fields(p.curl("--cacert", "root.pem", c[0]))[0], c[1])
	}
	b := openBrowser(t)
	b.do(chromedp.Navigate(web[0]))
	b.sees("body", "web ")

	p.run("down")
	p.run("up", "-d")
	equal(t, "the ports are remembered", p.service("my_web").Names[0], web[0])
}

func TestLocalNamesThatClashOrLoseTheirPortCostNoEndpoint(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose("services:" + hostServer("a-b", "first", "") + hostServer("a_b", "second", ""))
	p.run("up", "-d").says("a_b: it does not get the name a-b." + p.name + ".localhost, which the service a-b has")
	equal(t, "the second's names", p.hostsOf("a_b"), "")
	equal(t, "its endpoint", versionAt(t, p.endpointURL("a_b")), "second")
	before := p.service("a-b").Names[0]

	p.run("down")
	var squatter net.Listener
	eventually(t, func() (err error) {
		squatter, err = net.Listen("tcp", "127.0.0.1"+before[strings.LastIndex(before, ":"):])
		return err
	})
	defer squatter.Close()
	p.run("up", "-d", "a-b")
	after := p.service("a-b").Names[0]
	equal(t, "the name has moved", after != before, true)
	equal(t, "its answer", strings.Fields(p.curl(after))[0], "first")
}

func TestEngineNamesPortsAndLetsContainersCallThem(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.compose(`
	services:
	  web:
	    <<: *base
	    command: [$SERVER]
	    environment: {VERSION: web, PORT: 8080}
	    ports: ["127.0.0.1::8080", "127.0.0.1::5432"]
	    x-tutti: {ready: {log: .}}`)
	p.run("up", "-d")
	id := p.instance("web").ID
	equal(t, "unasked", p.hostsOf("web"), "")

	p.run("plan", "--names").says("x-tutti.names: (none) → true", "relay local-names")
	p.run("up", "-d", "--names")
	equal(t, "Postgres's port is left out", p.hostsOf("web"), "http://web.STACK.localhost https://web.STACK.localhost")
	equal(t, "the container stays", p.instance("web").ID, id)
	name := p.service("web").Names[0]
	equal(t, "from this machine", strings.Fields(p.curl(name))[0], "web")
	p.run("exec", "-T", "web", "wget", "-qO-", name).says("web ")
	p.run("exec", "-T", "web", "wget", "-qO-", "--header", "Host: web."+p.name+".localhost", strings.Replace(name, "web."+p.name+".localhost", "local-names", 1)).says("web ")
	p.run("traffic", "web").says("GET", "not those to its ports")
	p.run("plan", "--names", "--exit-code")

	p.write("compose.override.yaml", "x-tutti: {names: false}")
	p.run("plan", "--names", "--exit-code")
	p.run("up", "-d")
	equal(t, "turned off", p.hostsOf("web")+p.other("docker", "ps", "-aq", "--filter", "name="+p.name+"-local-names"), "")
	p.run("up", "-d", "--names")
	p.run("down")
	equal(t, "what is left", p.other("docker", "ps", "-aq", "--filter", "label=com.docker.compose.project="+p.name), "")
}

// The programs that would change the machine's own store are stand-ins, and the browsers' stores are the test's.
func TestTrustInstallsTheAuthorityAndRemovesIt(t *testing.T) {
	t.Parallel()
	p, certutil := newProject(t), needProgram(t, "certutil")
	p.write("bin/sudo", "#!/bin/sh\necho \"$@\" >> "+p.path("sudo.log")+"\ncat >> "+p.path("sudo.log")+"\n")
	p = p.with("HOME="+p.dir, "PATH="+p.path("bin")+string(filepath.ListSeparator)+os.Getenv("PATH"))
	root := p.run("trust", "--print").stdout
	equal(t, "--print installs nothing", p.exists("sudo.log") || p.exists(".pki"), false)
	trusted := func() bool {
		return slices.Contains(strings.Fields(p.other(certutil, "-L", "-d", "sql:"+p.path(".pki/nssdb"))), "C,,")
	}

	p.run("trust", "--browsers-only")
	equal(t, "in Chromium's store, with no sudo", trusted() && !p.exists("sudo.log"), true)
	p.run("trust")
	equal(t, "sent to the system's store", strings.Contains(p.read("sudo.log"), root), true)
	p.run("trust", "--remove")
	equal(t, "out of both", !trusted() && strings.Contains(p.read("sudo.log"), "rm -f"), true)
}
