package e2e

import (
	"fmt"
	"os"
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
