package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// newBuildingProject returns a project on the cluster that can use Docker, and whose REGISTRY is its own.
func newBuildingProject(t *testing.T) (p *project, registry string) {
	t.Helper()
	needDocker(t)
	if os.Getenv("LAB_REGISTRY") == "" {
		lacks(t, "the lab's registry")
	}
	p = newClusterProject(t)
	registry = os.Getenv("LAB_REGISTRY") + "/" + p.name
	p.env = []string{"REGISTRY=" + registry, hubMirror()}
	t.Cleanup(func() {
		for _, pattern := range []string{"tutti-published:" + p.name + "*", p.name + "*"} {
			for name := range strings.FieldsSeq(p.other("docker", "images", "--format", "{{.Repository}}:{{.Tag}}", pattern)) {
				p.other("docker", "rmi", "--force", name)
			}
		}
	})
	return p, registry
}

func TestBuildsReachAClusterByDigest(t *testing.T) {
	t.Parallel()
	local, registry := newBuildingProject(t)
	p := local.with("TUTTI_TARGET=prod")
	checkOut := func(p *project, version string) {
		p.compose(fmt.Sprintf(`
			name: %[1]s
			x-app: &app {command: [sleep, "999"], stop_grace_period: 0s}
			services:
			  web: {<<: *app, build: ./app, image: %[1]s-app}
			  worker: {<<: *app, image: "%[1]s-app:latest"}
			x-tutti: {targets: {prod: {type: kubernetes, registry: "$REGISTRY"}}}`, local.name))
		p.write("app/Dockerfile", "FROM busybox\nCOPY version /\n")
		p.write("app/.dockerignore", "*.log\n")
		p.write("app/version", version)
	}
	// deployed returns the one image that both services run.
	deployed := func() string {
		t.Helper()
		images := strings.Fields(p.kubectl("get", "deployments", "-o", "jsonpath={.items[*].spec.template.spec.containers[0].image}"))
		if len(images) != 2 || images[0] != images[1] || !strings.HasPrefix(images[0], registry+"/"+p.name+"-app@sha256:") {
			t.Fatalf("want one image by digest, got %v", images)
		}
		return images[0]
	}
	localImage := func() string { return p.other("docker", "images", "--quiet", p.name+"-app") }

	checkOut(p, "laptop")
	p.try("push").exits(1).says("has not been built", "tutti build --push --target prod")
	p.with("REGISTRY=").try("push").exits(2).says("x-tutti.targets.prod.registry")
	pushed := p.run("build", "--push")
	laptop := localImage()
	p.run("up", "-d", "--no-build")
	pushed.says(deployed())
	must(t, os.RemoveAll(p.path("app")))
	p.try("plan").exits(1).says("web: its build cannot be read", "check `build`")

	checkOut(p, "one")
	p.run("plan").says("is built and pushed first")
	p.run("up", "-d")
	first := deployed()
	p.write("app/debug.log", "ignored")
	p.run("plan", "--exit-code")
	p.run("plan", "--exit-code", "worker")
	p.run("up", "-d", "--build").says("image "+p.name+"-app", "unchanged", "revision 2")

	p.write("app/Dockerfile", "FROM busybox\nCOPY absent /\n")
	p.try("up", "-d").exits(1).says("the build of "+p.name+"-app failed", "absent")
	checkOut(p, "two")
	p.with("REGISTRY="+newMemoryRegistry(t, "secret").address).try("up", "-d").exits(1).says("cannot push the image", "docker login")
	equal(t, "the image after two failures", deployed(), first)

	p.run("up", "-d")
	second := deployed()
	equal(t, "a changed source makes another image", second != first, true)
	equal(t, "the laptop's image", localImage(), laptop)
	// Other sources for the same image change no object, and yet the cluster has to remember them.
	p.write("app/unused", "")
	p.run("up", "-d")
	equal(t, "the image with an unused file", deployed(), second)

	teammate := newProject(t).with("TUTTI_TARGET=prod", "REGISTRY="+registry)
	checkOut(teammate, "two")
	teammate.write("app/unused", "")
	teammate.run("plan", "--exit-code").omits("built and pushed")
	teammate.run("up", "-d")
	teammate.write("app/version", "three")
	teammate.try("up", "-d").exits(1).says("has to be built and pushed, which needs Docker")
	equal(t, "the image after the teammate's ups", deployed(), second)
	teammate.run("rollback")
	equal(t, "the image after a rollback", deployed(), first)
	p.awaitInPod("worker", "cat /version", "one")

	repository, digest, _ := strings.Cut(strings.TrimPrefix(first, os.Getenv("LAB_REGISTRY")), "@sha256:")
	if tags := mustAnswer(t, "http://"+os.Getenv("LAB_REGISTRY")+"/v2"+repository+"/tags/list"); !strings.Contains(tags, `"tutti-`+digest[:12]) {
		t.Errorf("the first image has no tag of its own: %s", tags)
	}
	p.run("down", "-v", "-t", "0")
}
