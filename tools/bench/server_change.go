package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

// webService stops at once, and is checked as often as Compose can be asked to wait for.
const webService = `services:
  web:
    init: true
    command: [httpd, -f, -h, /site]
    healthcheck: {test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1/page"], interval: 1s}
`

// changeCase deploys an image of 200 MB, and then times a change to one line in its last layer.
func changeCase(setup *trial) benchCase {
	setup.needServer()
	setup.needImage("busybox")
	needPrograms("docker-compose")
	_, name := setup.needCompose()
	setup.forgetBuilds()
	// All runs share the large layer, from the builder's cache.
	dockerfile := fmt.Sprintf("FROM busybox\nRUN head -c 200000000 /dev/urandom >/%[1]s\nCOPY %[1]s /site/page\n", setup.name)
	script := func(s *server, deploy func() float64) []float64 {
		t := s.trial
		t.write("web/Dockerfile", dockerfile)
		t.write("web/"+setup.name, t.name+" before")
		deploy()
		edited := t.name + " after"
		t.write("web/"+setup.name, edited)
		before := s.Bytes()
		figures := []float64{deploy(), 0}
		figures[1] = float64(s.Bytes() - before)
		served := s.run("docker exec $(docker ps -q --filter name=" + t.name + " --filter label=com.docker.compose.service=web) wget -q -O- http://127.0.0.1/page")
		expect(served == edited, "web serves %q after an edit to %q", served, edited)
		return figures
	}
	return benchCase{
		rows: []row{
			{"a one-line change to a 200 MB image, from command to ready", seconds, timesAsFast.atLeast(3, "3× as fast")},
			{"its bytes on the link", format("%.3f MB", 1e-6), comparison{format("%.3f%%", 100), timesPeer.of}.under(0.05, "under 5%")},
		},
		peerName: "`save`, `load` and " + name,
		tutti: func(t *trial) []float64 {
			s := t.server()
			s.forgetImages()
			project := s.tutti(t.write("compose.yaml", webService+"    build: web\n"+s.target()))[0]
			return script(s, func() float64 { return project.time("up", "-d") })
		},
		// Compose runs on the server, in the login that loads the image. From the laptop it would log in several times more.
		peer: func(t *trial) []float64 {
			s := t.server()
			s.forgetImages()
			file := s.put(t.write("compose.yaml", webService+"    image: "+t.name+":${TAG:-0}\n"))
			compose := strings.Join([]string{s.put(must(exec.LookPath("docker-compose"))), "-p", t.name, "-f", file}, " ")
			t.onEnd(func() { s.run(compose + " down -v -t 0") })
			tag := 0
			return script(s, func() float64 {
				tag++
				return t.tool("sh", "-c", `docker build -q -t "$0" "$1" && docker save "$0" | ssh "$2" "$3"`).time(
					fmt.Sprintf("%s:%d", t.name, tag), filepath.Join(t.dir, "web"), s.destination, fmt.Sprintf("docker load && TAG=%d %s up -d --wait", tag, compose))
			})
		},
	}
}
