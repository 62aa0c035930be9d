package e2e

import (
	"strings"
	"testing"
)

func TestCommandsChangeOnlyWhatTheyAreAskedTo(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(`
		services:
		  db: {command: [sleep, "600"], x-tutti: {process: true}}
		  web: {command: [sleep, "600"], depends_on: [db], x-tutti: {process: true}}
		  test: {command: ["true"], pre_start: [{command: [echo, prepared]}], depends_on: [db], profiles: [t], x-tutti: {process: true}}`)
	p.write("other.yaml", `services: {other: {command: [sleep, "600"], x-tutti: {process: true}}}`)
	p.try("events", "wbe").exits(2).says("no such service: wbe")
	p.run("scale", "web=2")
	equal(t, "after a first scale", p.states(), "db=running web=running")

	db := p.instance("db")
	if run := p.run("up", "--exit-code-from", "test", "test"); !strings.Contains(run.stdout, "test ->  | prepared") {
		t.Errorf("the hook's output is not among the logs: %s", run)
	}
	p.run("up", "--abort-on-container-failure", "test")
	equal(t, "db, which ran before", p.instance("db"), db)

	p.run("-f", "other.yaml", "up", "-d")
	p.run("stop")
	p.run("kill")
	equal(t, "another file's service", p.service("other").State, "running")
	p.run("kill", "--remove-orphans")
	equal(t, "as an orphan", p.service("other").State, "stopped")
}

func TestWhatRunLeavesCanBeEnteredAndIsThenAnOrphan(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.sleepers(`
		services:
		  app: {<<: *idle, network_mode: none}`)
	name := strings.TrimSpace(p.run("run", "-d", "app").stdout)
	p.run("exec", "app", "true")
	p.other("docker", "kill", name)
	p.other("docker", "wait", name)
	p.run("plan").says("orphans that `run` has left: " + name)
	p.run("create", "--remove-orphans").says("one-off " + name + ": removed")
}

func TestACopiedSecretStaysOutOfImagesAndArchives(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.write("key", "open sesame")
	p.sleepers(`
		secrets: {key: {file: key}}
		services:
		  app: {<<: *idle, network_mode: none, secrets: [{source: key, mode: 0400}]}`)
	p.run("up", "-d")
	p.run("exec", "app", "cat", "/run/secrets/key").says("open sesame")
	p.try("commit", "app").exits(2).says("/run/secrets/key")
	if archive := p.run("export", "app").stdout; strings.Contains(archive, "open sesame") || !strings.Contains(archive, "run/secrets/") {
		t.Errorf("the archive of %d bytes has the secret, or lacks its folder", len(archive))
	}
}
