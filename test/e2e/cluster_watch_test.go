package e2e

import (
	"os"
	"testing"
)

func TestClusterWatchSyncsAndRebuilds(t *testing.T) {
	t.Parallel()
	needDocker(t)
	p := newDeployedProject(t).withManualsRole().with("DOCKER_HOST=" + os.Getenv("DOCKER_HOST"))
	p.write("app/Dockerfile", "FROM busybox\nCOPY version /version\n")
	p.write("app/version", p.name+"-1")
	p.write("src/first.txt", "first")
	p.write("lib/keep", "")
	p.write("mounted.conf", "old")
	p.compose(`
	services:
	  app:
	    build: app
	    command: [sh, -c, 'until test -e /tmp/crash; do sleep 0.1; done; exit 1']
	    stop_grace_period: 0s
	    volumes: [./mounted.conf:/mounted.conf:ro]
	    develop:
	      watch:
	        - {path: src, action: sync, target: /app, initial_sync: true}
	        - {path: lib, action: sync+exec, target: /lib2, exec: {command: [cp, a, /installed], working_dir: /lib2}}
	        - {path: app, action: rebuild}
	x-tutti: {targets: {kubernetes: {registry: "${LAB_REGISTRY}"}}}`)
	watch := p.startWatching("watch", "--quiet")
	const list = "find /app -type f | sort"
	p.awaitInside(1, list, "/app/first.txt")

	const awkward = "-r a;$(b) *.txt"
	p.write("src/new/"+awkward, "x")
	p.write("lib/a", "one")
	must(t, os.Remove(p.path("src/first.txt")))
	p.awaitInside(1, list+"; cat /installed", "/app/new/"+awkward+"\none")

	// A container that the cluster restarts has lost its files, and so has a new pod.
	p.try("exec", "app", "touch", "/tmp/crash") // which the crash may cut short
	p.awaitInside(1, "test -e /tmp/crash || cat /app/new/* /installed", "xone")
	equal(t, "restarts", p.instance("app").Restarts, 1)
	p.write("app/version", p.name+"-2")
	p.awaitInside(1, "cat /version /app/new/* /installed", p.name+"-2xone")
	p.write("mounted.conf", "new")
	p.awaitInside(1, "cat /mounted.conf /version /app/new/*", "new"+p.name+"-2x")
	watch.interruptWatching().omits("error:")
}
