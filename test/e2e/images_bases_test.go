package e2e

import (
	"os"
	"testing"
)

// writeChain writes a file whose app is built from mid, and that from root, which holds the version.
func (p *project) writeChain(fromMid, more string) {
	p.compose(`services:
	  root:
	    build: .
	    profiles: [bases]
	    scale: 0
	    develop: {watch: [{action: rebuild, path: version}]}
	  mid:
	    build: {context: ., dockerfile: mid.df, args: {BASE: "${COMPOSE_PROJECT_NAME}-root"}}
	    command: sleep 600
	    stop_grace_period: 0s
	  app:
	    build: ` + fromMid + `
	    command: sleep 600
	    stop_grace_period: 0s` + more)
	p.write("mid.df", "ARG BASE\nFROM $BASE\nENV MID=yes\n")
	p.write("copy.df", "FROM busybox\nCOPY --from="+p.name+"-mid /version /\n")
	p.write("context.df", "FROM parent\nENV APP=yes\n")
}

const (
	byCopy    = "{context: ., dockerfile: copy.df}"
	byContext = `{context: ., dockerfile: context.df, additional_contexts: {parent: "service:mid"}}`
)

func TestEngineBuildsBasesFirstAndStartsNone(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.forgetImages()
	p.writeChain(byCopy, "")
	p.versioned("one")
	p.run("plan", "app").says(p.name+"-root is built first, since "+p.name+"-mid is built from it", "-mid is built first").omits("create mid")
	p.run("up", "-d", "--no-deps", "app")
	p.inside("app", "cat /version").says("one")
	equal(t, "the services", p.serviceNames(), "app")

	p.versioned("two")
	p.run("run", "--rm", "--build", "app", "cat", "/version").says(p.name + " two")
	p.versioned("three")
	p.run("build", "app")
	p.other("docker", "rmi", p.name+"-root")
	p.run("up", "-d", "app").omits("-root") // no build needs it
	p.inside("app", "cat /version").says("three")

	must(t, os.Remove(p.path("version")))
	p.try("up", "-d", "--build", "app").exits(1).says("the build of " + p.name + "-root failed").omits("building " + p.name + "-app")
	p.try("build", "app").exits(1).says("it is built from the image of mid, which has failed")
}

func TestWatchAndPullBuildFromTheNewBase(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.forgetImages()
	p.writeChain(byContext, "")
	p.versioned("one")
	p.run("build", "--pull", "app")
	watching := p.start("watch", "app", "root")
	watching.awaitOutput("Watching the Compose files")
	p.versioned("two")
	watching.awaitOutput("rebuilt")
	p.inside("app", "cat /version").says("two")
	equal(t, "the services", p.serviceNames(), "app root")
}

func TestClusterBuildsBasesFirstAndStartsNone(t *testing.T) {
	t.Parallel()
	local, _ := newBuildingProject(t)
	p := local.with("TUTTI_TARGET=prod")
	p.writeChain(byContext, "\nx-tutti: {targets: {prod: {type: kubernetes, registry: $REGISTRY}}}")
	p.versioned("one")
	p.run("plan", "app").says("after what it is built from (mid, root)")
	p.run("up", "-d", "app")
	p.versioned("two")
	p.run("up", "-d", "app")
	p.inside("app", "cat /version").says("two")
	equal(t, "the deployments", p.objects("deployments"), "deployment.apps/app")
}
