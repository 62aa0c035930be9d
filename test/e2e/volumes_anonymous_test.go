package e2e

import (
	"crypto/rand"
	"encoding/hex"
	"slices"
	"strings"
	"testing"
)

// volumeAt names the volume that a service's container mounts at a path.
func (p *project) volumeAt(service, path string) string {
	p.t.Helper()
	return p.other("docker", "inspect", "-f", `{{range .Mounts}}{{if eq .Destination "`+path+`"}}{{.Name}}{{end}}{{end}}`, p.name+"-"+service+"-1")
}

func (p *project) engineHasVolume(name string) bool {
	p.t.Helper()
	return slices.Contains(strings.Fields(p.other("docker", "volume", "ls", "-q")), name)
}

// imageWith makes an image of busybox with one more Dockerfile instruction.
func (p *project) imageWith(instruction string) string {
	p.t.Helper()
	id, image := p.other("docker", "create", "busybox"), p.name+"-made"
	p.other("docker", "commit", "-c", instruction, id, image)
	p.other("docker", "rm", id)
	p.t.Cleanup(func() {
		p.removeStack(p.name)
		p.startCommand(p.command("docker", "rmi", image)).wait()
	})
	return image
}

func TestDataInAnImagesVolumeFollowsItsService(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.sleepers(`
		services:
		  lender: {<<: *idle, volumes: [/lent]}
		  db: {<<: *idle, image: ` + p.imageWith("VOLUME /data/") + `, volumes: [/declared], volumes_from: [lender], environment: {V: "${V:-1}"}}`)
	p.run("up", "-d")
	p.run("exec", "db", "touch", "/data/row", "/declared/row", "/lent/row")
	data, declared, lent := p.volumeAt("db", "/data"), p.volumeAt("db", "/declared"), p.volumeAt("db", "/lent")

	p.with("V=2").run("plan").says("at /data moves to the new instance").omits("left behind", "/lent")
	p.with("V=2").run("up", "-d")
	p.run("daemon", "stop")
	p.run("rollback")
	p.run("exec", "db", "ls", "/data/row", "/declared/row", "/lent/row")

	p.run("rm", "--stop", "--force", "-v", "db")
	for volume, want := range map[string]bool{data: false, declared: false, lent: true} {
		equal(t, "after rm -v, there is "+volume, p.engineHasVolume(volume), want)
	}
}

// To rescue an anonymous volume, users name it in the file.
func TestDataInANamedVolumeThatLooksAnonymousStays(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	holder := p.other("docker", "create", "-v", "/data", "busybox")
	rescued := p.other("docker", "inspect", "-f", "{{(index .Mounts 0).Name}}", holder)
	p.other("docker", "rm", holder)
	other := make([]byte, 32)
	_, _ = rand.Read(other) // it never fails
	uncopied := p.other("docker", "volume", "create", hex.EncodeToString(other))
	t.Cleanup(func() {
		p.removeStack(p.name)
		p.other("docker", "volume", "rm", "-f", rescued, uncopied)
	})
	p.sleepers(`
		services:
		  db: {<<: *idle, volumes: [rescued:/data, {type: volume, source: uncopied, target: /more, volume: {nocopy: true}}]}
		volumes:
		  rescued: {external: true, name: "` + rescued + `"}
		  uncopied: {external: true, name: "` + uncopied + `"}`)
	p.run("run", "--rm", "db", "touch", "/data/row", "/more/row")
	p.run("up", "-d")
	p.run("down", "-v", "--yes")
	p.run("run", "--rm", "db", "ls", "/data/row", "/more/row")
}
