package e2e

import (
	"os"
	"slices"
	"strings"
	"testing"
)

// versioned writes a build in the project's folder whose containers have a version in /version.
func (p *project) versioned(version string) {
	p.write("Dockerfile", "FROM busybox\nLABEL com.docker.compose.project="+p.name+"\nENV FROM_IMAGE=yes\nCOPY version /\n")
	p.write("version", p.name+" "+version)
}

// byCompose runs Docker Compose, which must succeed. On Podman it uses the engine's builder, as `podman compose` has it do.
func (p *project) byCompose(args ...string) {
	p.t.Helper()
	program := needCompose(p.t)
	p.withEnginesBuilder().other(program[0], slices.Concat(program[1:], args)...)
}

func (p *project) withEnginesBuilder() *project {
	if os.Getenv("LAB_ENGINE") == "podman" {
		return p.with("DOCKER_BUILDKIT=0")
	}
	return p
}

// pruneImages is `docker image prune -a` for the project's own images. On the containerd store a prune breaks every pull
// and load that is under way, whatever its filter, so its test must run alone.
func (p *project) pruneImages() {
	p.t.Helper()
	p.t.Setenv("TUTTI_TEST_ALONE", "1") // panics in a parallel test
	p.other("docker", "image", "prune", "-af", "--filter", "label=com.docker.compose.project="+p.name)
}

// publish builds a marked image, and leaves it only in its registry.
func (p *project) publish(name, mark string) {
	p.t.Helper()
	p.withEnginesBuilder().markedImage(name, mark)
	p.other("docker", "push", name)
	p.other("docker", "rmi", name)
}

func needLabRegistry(t *testing.T) string {
	t.Helper()
	if os.Getenv("LAB_REGISTRY") == "" {
		lacks(t, "the lab's registry")
	}
	return os.Getenv("LAB_REGISTRY")
}

func TestNewAttestationsChangeNothing(t *testing.T) {
	p := newDockerProject(t)
	p.forgetImages()
	p.versioned("one")
	p.sleepers(`
		services:
		  given: {<<: *idle, image: "${COMPOSE_PROJECT_NAME}-given"}
		  built: {<<: *idle, image: "${COMPOSE_PROJECT_NAME}-built", build: {context: ., provenance: true}}`)
	rebuild := func() {
		t.Helper()
		before := p.imageID(p.name + "-given")
		p.other("docker", "build", "--provenance=true", "-q", "-t", p.name+"-given", ".")
		if p.imageID(p.name+"-given") == before {
			lacks(t, "the containerd image store, where each build has an id of its own")
		}
	}
	rebuild()
	p.run("up", "-d")
	containers := p.runsOfContainers()
	rebuild()
	p.run("up", "-d", "--build")
	equal(t, "the containers after cached builds", p.runsOfContainers(), containers)

	// A prune takes the first image even from under its container, which is then all that knows what it held.
	first := p.other("docker", "inspect", "-f", "{{.Image}}", p.name+"-given-1")
	p.pruneImages()
	p.startCommand(p.command("docker", "image", "inspect", first)).wait().exits(1)
	rebuild()
	p.run("up", "-d")
	equal(t, "the containers without their images", p.runsOfContainers(), containers)
	equal(t, "the history", p.outcomes(), "1 succeeded")
	p.run("scale", "given=2")
	equal(t, "the image of a new replica", p.other("docker", "inspect", "-f", "{{.Config.Image}}", p.name+"-given-2"), p.name+"-given")

	p.versioned("two")
	p.run("up", "-d", "--build")
	p.inside("built", "cat /version").says("two")
	p.run("rollback")
	p.inside("built", "cat /version").says("one")
}

func TestAdoptionSeesThroughCachedBuilds(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.forgetImages()
	p.versioned("one")
	p.compose(`
		services:
		  app: {build: ., command: sleep 1000, init: true}`)
	p.byCompose("up", "-d")
	containers := p.runsOfContainers()
	p.byCompose("build")
	equal(t, "the plan after Compose's cached build", p.planned(), "")
	p.run("up", "-d", "--build")
	p.run("up", "-d")
	equal(t, "the containers after tutti's", p.runsOfContainers(), containers)
	equal(t, "the history", p.outcomes(), "1 succeeded")
}

func TestAdoptionKeepsTheImagesToRollBackTo(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.forgetImages()
	pulled := needLabRegistry(t) + "/" + p.name + ":1"
	p.versioned("one")
	p.compose(`
		x-app: &app {command: sleep 1000, init: true, network_mode: none}
		services:
		  with-up: {<<: *app, build: .}
		  with-build: {<<: *app, build: .}
		  with-pull: {<<: *app, image: "` + pulled + `"}`)
	p.publish(pulled, "two")
	p.withEnginesBuilder().markedImage(pulled, "one")
	p.byCompose("up", "-d")

	p.versioned("two")
	p.run("build", "with-build")
	p.run("pull")
	p.run("up", "-d", "--build").omits("no rollback")
	expect := func(version string) {
		t.Helper()
		p.inside("with-up", "cat /version").says(version)
		p.inside("with-build", "cat /version").says(version)
		p.inside("with-pull", "echo $MARK").says(version)
	}
	expect("two")
	p.run("rollback")
	expect("one")
}

func TestImageThatAnotherBuildDroppedIsNamed(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.forgetImages()
	p.versioned("one")
	p.compose(`
		services:
		  app: {build: ., command: sleep 1000, init: true, network_mode: none}`)
	p.byCompose("up", "-d")
	p.versioned("two")
	p.other("docker", "build", "-q", "-t", p.name+"-app", ".")
	p.run("plan").says("~ update app", "no rollback can bring that back")
	p.run("up", "-d").says("no rollback can bring that back")
	p.try("rollback").exits(2).says("no longer on the engine", "Nothing was rolled back")
}

func TestEngineRollsBackAfterAPrune(t *testing.T) {
	p := newDockerProject(t)
	p.forgetImages()
	pulled := needLabRegistry(t) + "/" + p.name + ":1"
	p.compose(`
		x-app: &app {command: sleep 1000, init: true, network_mode: none}
		services:
		  built: {<<: *app, build: .}
		  pulled: {<<: *app, image: "` + pulled + `"}`)
	deploy := func(mark string, flags ...string) (id string) {
		t.Helper()
		p.publish(pulled, mark)
		p.run(append([]string{"up", "-d"}, flags...)...)
		return p.other("docker", "inspect", "-f", "{{.Image}}", p.name+"-pulled-1")
	}
	p.versioned("one")
	deploy("first")
	p.versioned("two")
	second := deploy("second", "--build")
	deploy("third")
	p.pruneImages()
	containers := p.runsOfContainers()

	p.run("rollback", "1", "--dry-run").says("built: the image "+p.name+"-built of revision 1", "cannot be pulled, so this would fail")
	p.try("rollback", "1").exits(2).says("built: the image "+p.name+"-built of revision 1", "Nothing was rolled back")
	equal(t, "the containers after the refusal", p.runsOfContainers(), containers)
	equal(t, "the history after it", p.outcomes(), "1 succeeded, 2 succeeded, 3 succeeded")

	p.run("rollback", "--dry-run").says("is pulled first as " + strings.TrimSuffix(pulled, ":1") + "@sha256:").omits("would fail")
	p.run("rollback")
	equal(t, "the image that was pulled again", p.other("docker", "inspect", "-f", "{{.Image}}", p.name+"-pulled-1"), second)
	p.run("down", "-v", "-t", "0")
	if tags := p.other("docker", "images", "-q", "tutti-revision:"+p.name+".*"); tags != "" { // a listing of all fails while another test removes one
		t.Errorf("pins are left after down -v:\n%s", tags)
	}
}

func TestEngineBuildsOneNameForSeveralServices(t *testing.T) {
	underRace(t)
	t.Parallel()
	p := newDockerProject(t).withEnginesBuilder()
	p.forgetImages()
	hook := needLabRegistry(t) + "/" + p.name + ":1"
	p.publish(hook, "hook")
	p.versioned("one")
	p.compose(`
		x-app: &app {build: ., image: ` + p.name + `-app, command: sleep 1000, init: true, network_mode: none}
		services:
		  plain: *app
		  spelled: {<<: *app, image: "` + p.name + `-app:latest"}
		  with-hook: {<<: *app, pre_start: [{command: ["true"], image: "` + hook + `"}]}`)
	p.run("up", "-d")
	p.versioned("two")
	p.run("up", "-d", "--build")
	image := p.other("docker", "image", "inspect", "-f", "{{.Id}}", p.name+"-app")
	for _, service := range []string{"plain", "spelled", "with-hook"} {
		equal(t, "the image of "+service, p.other("docker", "inspect", "-f", "{{.Image}}", p.name+"-"+service+"-1"), image)
	}
	equal(t, "the version", p.other("docker", "exec", p.name+"-with-hook-1", "cat", "/version"), p.name+" two")
	p.run("plan", "--exit-code")
}
