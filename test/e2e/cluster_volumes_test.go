package e2e

import (
	"archive/tar"
	"bytes"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// publishWithVolume puts busybox into the lab's mirror of Docker Hub, with a user and the VOLUME /srv/state. That has
// the file seed. hidden are paths to take out.
func (p *project) publishWithVolume(repository, user string, hidden ...string) (image string) {
	p.t.Helper()
	inLab := func(image string) name.Reference {
		ref, err := name.ParseReference(os.Getenv("LAB_REGISTRY") + "/" + image)
		must(p.t, err)
		return ref
	}
	var layer bytes.Buffer
	files := tar.NewWriter(&layer)
	must(p.t, files.WriteHeader(&tar.Header{Name: "srv/state/", Typeflag: tar.TypeDir, Mode: 0o755, Uid: 1000}))
	must(p.t, files.WriteHeader(&tar.Header{Name: "srv/state/seed", Mode: 0o644, Uid: 1000}))
	for _, path := range hidden {
		at := strings.LastIndex(path, "/") + 1
		must(p.t, files.WriteHeader(&tar.Header{Name: path[:at] + ".wh." + path[at:]}))
	}
	must(p.t, files.Close())
	built, err := remote.Image(inLab("library/busybox"))
	must(p.t, err)
	built, err = mutate.AppendLayers(built, static.NewLayer(layer.Bytes(), types.OCIUncompressedLayer))
	must(p.t, err)
	built, err = mutate.Config(built, v1.Config{Env: []string{"PATH=/bin"}, User: user, Volumes: map[string]struct{}{"/srv/state/": {}}})
	must(p.t, err)
	image = p.name + "/" + repository
	must(p.t, remote.Write(inLab(image), built))
	return image
}

const sleeper = `command: [sleep, "600"], stop_grace_period: 0s, pre_stop: [{command: "true"}], healthcheck: {test: [CMD, "true"]}`

func TestClusterKeepsWhatIsInAnImagesVolume(t *testing.T) {
	t.Parallel()
	p := newDeployedProject(t)
	p = p.with("IMAGE=" + p.publishWithVolume("app", "1000"))
	// These disks ignore fsGroup, so only their owner can write.
	p.compose(`
	services:
	  app: {image: $IMAGE, ` + sleeper + `, environment: {MODE: "${MODE:-a}"}}
	  inside: {image: $IMAGE, user: "2000:2000", ` + sleeper + `, environment: {MODE: "${MODE:-a}"}, volumes: [outer:/srv]}
	volumes: {outer: {}}
	x-tutti: {targets: {kubernetes: {storage: {class: ` + p.offerVolumesOfType("hostPath", 2) + `}}}}`)
	const listing = "cd /srv/state; echo *"

	p.run("render").omits("app-state-")
	p.run("plan").says("the claim app-state-", "is new, and keeps /srv/state")
	p.run("up", "-d").omits("cannot read its image", "did not get")
	p.run("exec", "app", "touch", "/srv/state/mark")
	p.run("run", "--rm", "inside", "touch", "/srv/state/mark")
	equal(t, "the owner", strings.TrimSpace(p.run("exec", "inside", "stat", "-c", "%u:%g", "/srv/state").stdout), "2000:2000")
	p.try("scale", "app=2").exits(2).says("would all write to the claim app-state-")
	p.run("plan", "--scale", "app=2").says("is lost with each pod", "its data is kept")

	// The state has the answer, so no registry is needed again.
	mate := p.teammate().with("TUTTI_HUB_MIRROR=" + closedAddress(t))
	equal(t, "a teammate's plan", mate.planned(), "")
	mate.with("MODE=b").run("up", "-d").omits("cannot read its image")
	p.awaitInPod("app", "echo $MODE; "+listing, "b\nmark seed")
	p.run("down", "-t", "0").says("Kept the data in 2 volumes")
	p.run("up", "-d")
	p.awaitInPod("app", listing, "mark seed")
	p.awaitInPod("inside", listing, "mark seed")
	p.run("down", "-v", "--dry-run").says("remove claim app-state-")
	p.run("down", "-v", "-t", "0")
	equal(t, "objects after down -v", p.objects("pvc,pod,secret"), "")
}

// An image that cannot be read gives the pod that an earlier release would have made.
func TestClusterEndsNoPodWithDataUnasked(t *testing.T) {
	t.Parallel()
	p := newDeployedProject(t)
	p.compose(`
	services:
	  app: {image: ` + p.publishWithVolume("app", "") + `, ` + sleeper + `, environment: {MODE: "${MODE:-a}"}}
	x-tutti: {targets: {kubernetes: {storage: {class: ` + p.offerVolumes(1) + `}}}}`)
	const loss = "the volume at /srv/state is deleted with app-"
	blind := p.with("TUTTI_HUB_MIRROR=" + closedAddress(t))
	blind.run("up", "-d").says("cannot read its image")
	pod := p.instance("app").ID
	blind.with("MODE=b").run("plan").says(loss, "is new, and keeps /srv/state")

	p.run("up", "-d").says("is in no claim", "the next update")
	equal(t, "the pod once its image is known", p.instance("app").ID, pod)
	equal(t, "claims", p.objects("pvc"), "")
	p.run("down", "--dry-run").says(loss)
	changed := p.with("MODE=b")
	for _, command := range []string{"up -d", "down", "stop", "kill", "restart", "rm -sf", "scale app=0"} {
		changed.try(strings.Fields(command)...).exits(2).says(":/srv/state", "is in no claim", "--yes")
	}
	attached := p.start("up")
	attached.awaitOutput("revision")
	attached.signal(syscall.SIGINT)
	attached.wait().says("is in no claim, and goes with its pod")
	equal(t, "the pod after the refusals", p.instance("app").ID, pod)
	changed.run("plan", "--json").says(`"needs_yes": true`, `:/srv/state"`)
	changed.run("up", "-d", "--yes")
	p.with("MODE=c").run("up", "-d").omits("is in no claim")
}

func TestClusterFillsAClaimWithNoRootOrNoShell(t *testing.T) {
	t.Parallel()
	p := newDeployedProject(t)
	p.kubectl("label", "namespace", p.name, "pod-security.kubernetes.io/enforce=restricted")
	p.compose(`
	x-strict: &strict {` + sleeper + `, cap_drop: [ALL], security_opt: [no-new-privileges]}
	services:
	  app: {<<: *strict, image: ` + p.publishWithVolume("app", "1000") + `}
	  bare: {<<: *strict, image: ` + p.publishWithVolume("bare", "1000", "bin/sh") + `}
	x-tutti:
	  targets:
	    kubernetes:
	      storage: {class: ` + p.offerVolumes(2) + `}
	      patches: {Deployment: {spec: {template: {spec: {securityContext: {runAsNonRoot: true}}}}}}`)
	p.run("up", "-d").says("its image has no /bin/sh")
	p.awaitInPod("app", "chmod 700 /srv/state && ls /srv/state", "seed")
	p.run("exec", "bare", "touch", "/srv/state/mark")
}
