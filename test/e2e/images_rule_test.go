package e2e

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestBuiltImagesArePulledOnlyOnPurpose(t *testing.T) {
	t.Parallel()
	registry, p := newMemoryRegistry(t, ""), newDockerProject(t)
	p.forgetImages()
	image := registry.address + "/app"
	published := p.markedImage(image, "published")
	p.other("docker", "push", image)
	p.other("docker", "rmi", image)
	p.write("Dockerfile", "FROM busybox\nENV MARK=built")
	p.compose(`
		services:
		  app: {image: "` + image + `", build: {context: ., tags: ["${COMPOSE_PROJECT_NAME}-also"]}, network_mode: none}
		  by-tag: {image: "${COMPOSE_PROJECT_NAME}-also", network_mode: none}`)
	imageOf := func(service string) string {
		return p.other("docker", "inspect", "-f", "{{.Image}}", p.name+"-"+service+"-1")
	}
	registry.wasAsked()
	p.run("up", "--no-start", "by-tag")
	p.run("pull", "by-tag").says("is built by the file")
	equal(t, "a call to the registry", registry.wasAsked(), false)
	equal(t, "the image that by-tag runs", imageOf("by-tag"), p.imageID(image))

	// A server may have the Compose file and no sources.
	p.other("docker", "rmi", image)
	must(t, os.Remove(p.path("Dockerfile")))
	p.run("up", "--no-start", "app")
	equal(t, "the image with no Dockerfile", imageOf("app"), published)
}

func TestParallelBoundsBuilds(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.forgetImages()
	p = p.aroundBuilder(fmt.Sprintf(`echo began >>%q`, p.path("calls")), fmt.Sprintf(`echo ended >>%q`, p.path("calls")))
	p.compose(`
		services:
		  a: {build: {dockerfile_inline: FROM busybox}, scale: 0}
		  b: {build: {dockerfile_inline: FROM busybox}, scale: 0}`)
	p.run("--parallel", "1", "build")
	p.write(".env", "COMPOSE_PARALLEL_LIMIT=1")
	p.run("up", "--no-start", "--build")
	if calls := p.read("calls"); strings.Count(calls, "began") < 4 || strings.Contains(calls, "began\nbegan") {
		t.Fatalf("want the builds one after another:\n%s", calls)
	}
}

func TestClassicBuilderKeepsItsContainersOnRequest(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t).with("DOCKER_BUILDKIT=0")
	p.forgetImages()
	p.compose(`services: {app: {build: {dockerfile_inline: "FROM busybox\nRUN exit $CODE # $COMPOSE_PROJECT_NAME"}}}`)
	removeLeft := func(build result) (removed int) {
		for _, step := range regexp.MustCompile(`Running in (\w+)`).FindAllStringSubmatch(build.stdout, -1) {
			if p.startCommand(p.command("docker", "rm", step[1])).wait().code == 0 {
				removed++
			}
		}
		return removed
	}
	equal(t, "the containers of a failed step", removeLeft(p.with("CODE=1").try("build", "--force-rm=false").exits(1)), 1)
	equal(t, "containers stay after a build that passed", removeLeft(p.with("CODE=0").run("build", "--no-rm", "--compress")) > 0, true)
}

func TestWatchUpdatesWhatMountsARebuiltImageAndPrunes(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.forgetImages()
	p.write("assets/Dockerfile", "FROM scratch\nCOPY page /\n")
	p.write("assets/page", p.name+" one")
	p.sleepers(`
		services:
		  assets: {build: assets, scale: 0, develop: {watch: [{action: rebuild, path: assets}]}}
		  app: {<<: *idle, volumes: [{type: image, source: "${COMPOSE_PROJECT_NAME}-assets", target: /site}]}`)
	nameless := func(project string) string {
		command := p.command("docker", "build", "-q", "-")
		command.Stdin = strings.NewReader("FROM busybox\nLABEL com.docker.compose.project=" + project)
		return strings.TrimSpace(p.startCommand(command).wait().exits(0).stdout)
	}
	exists := func(id string) bool {
		return p.startCommand(p.command("docker", "image", "inspect", id)).wait().code == 0
	}
	own, others := nameless(p.name), nameless(p.name+"-other")
	t.Cleanup(func() { p.other("docker", "rmi", others) })
	watch := p.startWatching("watch")
	first := p.imageID(p.name + "-assets")

	p.write("assets/page", p.name+" two")
	watch.awaitOutput("rebuilt")
	p.inside("app", "cat /site/page").says("two")
	eventually(t, func() error {
		if exists(own) {
			return errors.New("the project's nameless image is still there")
		}
		return nil
	})
	equal(t, "the image of the first revision", exists(first), true)
	equal(t, "another project's nameless image", exists(others), true)
}
