package e2e

import (
	"archive/tar"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestPauseFreezesAWholeTreeUntilACommandEndsThat(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		// The child has left its parent and its group.
		p.write("app", `#!/bin/sh
			trap 'exit 7' TERM
			(setsid sh -c 'while :; do echo >> ticks; sleep 0.05; done' &)
			while :; do sleep 0.1; done`)
		p.compose(`
			services:
			  app:
			    <<: *base
			    command: [./app]
			    healthcheck: {test: [CMD, test, -e, ticks], interval: 1h, start_period: 1m, start_interval: 100ms}
			    x-tutti: {process: $HOST, heal: true}`)
		p.run("create")
		p.try("wait", "app").exits(1).says("has been started")
		p.run("start")
		first := p.instance("app")
		waiting := p.start("wait", "app")

		p.run("--dry-run", "pause").says("pause app", first.Name)
		p.run("pause")
		p.run("daemon", "stop")
		ticks := p.read("ticks")
		equal(t, "the states", p.states(), "app=paused")
		p.run("why").says("app is paused", "tutti unpause app")
		p.run("top").says("PPID", "/app", "echo >> ticks")
		p.run("stats", "--no-trunc", "--format", "{{.ID}}").says(first.ID)
		p.try("pause").exits(1).says("already paused")
		equal(t, "the child's work during the pause", len(p.read("ticks"))-len(ticks), 0)

		p.run("unpause")
		eventually(t, func() error {
			if p.read("ticks") == ticks {
				return fmt.Errorf("the child has not gone on")
			}
			return nil
		})
		// Docker calls it unhealthy until its next check, for which it would be healed.
		equal(t, "the states afterwards", p.states(), "app=ready")
		p.run("pause")
		p.run("up", "-d")
		equal(t, "the instance after `up`", p.instance("app"), first)

		p.run("pause")
		p.run("stop")
		waiting.wait().exits(7).says(first.ID)
		p.try("wait", "--down-project", "app").exits(7)
		equal(t, "the states at the end", p.states(), "")
	})
}

func TestImagesVolumesCommitAndExport(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.compose(`
		services:
		  app: {image: busybox, command: [sleep, "600"], stop_grace_period: 0s, network_mode: none, volumes: [data:/data]}
		  other: {image: busybox, network_mode: none, volumes: [cache:/cache]}
		  host: {x-tutti: {process: {command: [sleep, "600"]}}}
		volumes: {data: {}, cache: {}}`)
	p.run("create")
	id := p.other("docker", "inspect", "--format", "{{.Image}}", p.instance("app").ID)
	type image struct{ ID, ContainerName, Repository, Tag string }
	equal(t, "images", fmt.Sprint(decode[[]image](p.run("images", "--format", "json", "app", "host"))), fmt.Sprint([]image{{strings.TrimSpace(id), p.name + "-app-1", "busybox", "latest"}}))
	equal(t, "the images' ids", "sha256:"+strings.TrimSpace(p.run("images", "-q").stdout), strings.TrimSpace(id))
	equal(t, "all volumes", p.run("volumes", "-q").stdout, p.name+"_cache\n"+p.name+"_data\n")
	equal(t, "app's volumes", p.run("volumes", "--format", `{{.Label "com.docker.compose.volume"}}`, "app").stdout, "data\n")

	p.run("run", "-d", "--name", p.name+"-one-off", "app")
	p.write("note", "saved")
	p.run("cp", "note", "app:/replicas")
	p.run("cp", "--all", "note", "app:/all")
	equal(t, "what the one-off was sent", strings.TrimSpace(p.other("docker", "exec", p.name+"-one-off", "sh", "-c", "echo /all* /replica*")), "/all /replica*")

	p.run("export", "-o", "app.tar", "app")
	files := map[string]bool{}
	for archive := tar.NewReader(strings.NewReader(p.read("app.tar"))); ; {
		header, err := archive.Next()
		if err != nil {
			break
		}
		files[header.Name] = true
	}
	equal(t, "the replica's file is in the archive", files["replicas"], true)

	t.Cleanup(func() { p.startCommand(p.command("docker", "rmi", p.name+":saved")).wait() })
	made := strings.TrimSpace(p.run("commit", "-m", "why", "-c", "USER 7", "app", p.name+":saved").stdout)
	equal(t, "the image", strings.TrimSpace(p.other("docker", "inspect", "--format", "{{.Id}} {{.Comment}} {{.Config.User}}", p.name+":saved")), made+" why 7")
	p.try("commit", "host").exits(2).says("host process")
}

func TestDockerRunsTheShimAsItsPlugin(t *testing.T) {
	t.Parallel()
	p, engine := newProjectBehindTLS(t)
	p.compose(`
		services:
		  app: {image: busybox, network_mode: none, command: [sh, -c, "trap 'exit 7' TERM; echo ok; while :; do sleep 0.1; done"]}`)
	p.write("docker/cli-plugins/docker-compose", "the real one")
	p.run("shim", "install")
	docker := func(args ...string) *running {
		flags := []string{"-H", engine.host, "--tlsverify", "--tlscacert", "certs/ca.pem", "--tlscert", "certs/cert.pem", "--tlskey", "certs/key.pem", "compose"}
		return p.startCommand(p.command("docker", append(flags, args...)...))
	}
	down := p.with("DOCKER_HOST="+engine.host, "DOCKER_TLS_VERIFY=1", "DOCKER_CERT_PATH=certs")
	t.Cleanup(func() { down.try("down", "-t", "0") })

	// Only Docker gets the signal, and passes it on by closing its socket.
	up := docker("up")
	up.awaitOutput("| ok")
	must(t, up.Process.Signal(syscall.SIGTERM))
	up.wait()
	docker("wait", "app").wait().exits(7)
	docker("logs", "nope").wait().exits(1).says("no such service: nope")

	p.run("shim", "uninstall")
	content, err := os.ReadFile(p.path("docker/cli-plugins/docker-compose"))
	must(t, err)
	equal(t, "what is in the link's place", string(content), "the real one")
}

func TestClusterTopImagesVolumesAndWait(t *testing.T) {
	t.Parallel()
	p := newDeployedProject(t)
	class := p.offerVolumes(1)
	p = p.withManualsRole()
	p.compose(`
	services:
	  app: {image: busybox, ` + sleeper + `, volumes: [data:/data]}
	  job: {image: busybox, command: ["true"], x-tutti: {job: once}}
	volumes: {data: {}}
	x-tutti: {targets: {kubernetes: {storage: {class: ` + class + `}}}}`)
	p.run("up", "-d")
	p.run("top").says("PPID", "sleep 600").omits("/proc/")
	p.run("images", "app").says(p.instance("app").Name, "busybox")
	equal(t, "app's claims", p.run("volumes", "--format", "{{.Driver}} {{.Status}}", "app").stdout, class+" Bound\n")
	equal(t, "job's claims", p.run("volumes", "-q", "job").stdout, "")
	p.run("wait", "job").says("status code 0")
	p.try("pause").exits(2).says("cannot pause a pod")
	p.try("export", "-o", "app.tar", "app").exits(2).says("tutti cp")
}
