package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// forwards waits for a line of `forward --json`, and returns its URLs by service.
func (r *running) forwards(line int) map[string]string {
	r.t.Helper()
	eventually(r.t, func() error {
		if strings.Count(r.stdout.String(), "\n") < line {
			return fmt.Errorf("no line %d:\n%s%s", line, r.stdout.String(), r.stderr.String())
		}
		return nil
	})
	var report struct {
		Forwards []struct{ Service, URL string }
	}
	must(r.t, json.Unmarshal([]byte(strings.Split(r.stdout.String(), "\n")[line-1]), &report))
	urls := map[string]string{}
	for _, forward := range report.Forwards {
		urls[forward.Service] = forward.URL
	}
	return urls
}

func TestClusterForwardOutlastsPods(t *testing.T) {
	underRace(t)
	t.Parallel()
	p := newDeployedProject(t).withManualsRole()
	published := strconv.Itoa(freePort(t))
	p.compose(`
	services:
	  api:
	    image: busybox
	    command: [/bin-dir/server-linux]
	    environment: {VERSION: "${VERSION:-0}"}
	    scale: 2
	    x-tutti: {endpoints: {http: {port_env: PORT}}, ready: {http: /healthz}}
	  web:
	    <<: {` + idlePod + `}
	    command: [sh, -c, 'echo page >/tmp/index.html; exec httpd -f -p 80 -h /tmp']
	    ports: ["` + published + `:80"]
	x-tutti:
	  targets:
	    kubernetes:` + servedPods)
	p.try("forward").exits(1).says("is not up")
	p.with("TUTTI_TARGET=local").try("forward").exits(2).says("--target")
	url := p.endpointURL("api")
	p.run("up", "-d", "api")

	forward := p.start("forward", "--json")
	equal(t, "the address that `port` gave before the start", forward.forwards(1)["api"], url)
	load := startLoadWith(t, url, false, false)
	load.awaitAnswers(t, "0", 2)
	p.with("VERSION=1").run("up", "-d")
	load.awaitAnswers(t, "1", 2)
	equal(t, "a service that came later", forward.forwards(2)["web"], "tcp://127.0.0.1:"+published)
	equal(t, "its page", mustAnswer(t, "http://127.0.0.1:"+published), "page")
	equal(t, "its port", p.run("port", "web", "80").stdout, "127.0.0.1:"+published+"\n")
	load.finish(t)

	// A connection waits for a pod, and no daemon is needed to keep the address.
	p.run("stop", "-t", "0", "api")
	p.run("daemon", "stop")
	start := p.start("start", "api")
	equal(t, "the version after a stop", versionAt(t, url), "1")
	start.wait().exits(0)
	forward.signal(syscall.SIGINT).wait().exits(130).omits("dropped")

	holder, err := net.Listen("tcp4", "127.0.0.1:"+published)
	must(t, err)
	defer holder.Close()
	p.try("forward").exits(1).says("port "+published+" is taken by the process", "--auto-ports")
	moved := p.start("forward", "--auto-ports", "--json").forwards(1)
	equal(t, "the address in a later run", moved["api"], url)
	equal(t, "the moved port", "tcp://"+strings.TrimSpace(p.run("port", "web").stdout), moved["web"])
	equal(t, "its page", mustAnswer(t, strings.Replace(moved["web"], "tcp", "http", 1)), "page")
	p.try("port", "api", "htp").exits(2).says(`"http"`)
}
