package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

// ownEngine points a project at an engine of its own, which has busybox, and returns how to start and stop that.
// It gets a network namespace too, since an engine with no bridge deletes the one that it finds.
func (p *project) ownEngine() (start, stop func()) {
	t := p.t
	dockerd, unshare := needProgram(t, "dockerd"), needProgram(t, "unshare")
	if os.Geteuid() != 0 {
		lacks(t, "the right to start an engine")
	}
	dir, err := os.MkdirTemp("", "engine") // a socket's path must be short
	must(t, err)
	at := func(name string) string { return filepath.Join(dir, name) }
	must(t, os.WriteFile(at("daemon.json"), []byte("{}"), 0o600))
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	p.other("docker", "save", "-o", at("image"), "busybox")
	p.env = []string{"DOCKER_HOST=unix://" + at("docker.sock"), "DOCKER_CONTEXT="}

	var engine *running
	stop = func() { engine.signal(syscall.SIGTERM).wait() }
	start = func() {
		started := p.startCommand(p.command(unshare, "--net", "--mount", "sh", "-c", `mount -t tmpfs tmpfs /run && exec "$0" "$@"`,
			dockerd, "--config-file", at("daemon.json"), "--host", "unix://"+at("docker.sock"),
			"--data-root", at("data"), "--exec-root", at("run"), "--pidfile", at("pid"), "--containerd-namespace", p.name, "--storage-driver", "vfs",
			"--bridge", "none", "--iptables=false", "--ip-forward=false", "--oom-score-adjust", "0"))
		engine = started
		t.Cleanup(func() {
			if engine == started {
				p.removeStack(p.name)
				stop()
			}
		})
		eventually(t, func() error {
			if p.command("docker", "info").Run() != nil {
				return fmt.Errorf("the engine does not answer:\n%s", started.stderr.String())
			}
			return nil
		})
	}
	start()
	p.other("docker", "load", "-i", at("image"))
	return start, stop
}

func TestChaosEngineRestarts(t *testing.T) {
	if !inFullChaos() {
		t.Skip("starts an engine of its own, so only `make chaos` runs it")
	}
	t.Parallel()
	p := newDockerProject(t)
	start, stop := p.ownEngine()
	p.compose(`
		services:
		  lasting: {image: busybox, init: true, network_mode: none, command: [sleep, "600"], restart: always}
		  plain: {image: busybox, init: true, network_mode: none, command: [sleep, "600"]}
		  host: {command: [sleep, "600"], x-tutti: {process: true}}`)
	p.run("up", "-d")
	before, daemon := fmt.Sprint(p.instanceIDs()), p.daemonPID()
	stop()
	equal(t, "while it is away", p.states(), "host=running lasting=unknown plain=unknown")
	start()
	p.awaitState("lasting", "running")
	equal(t, "the plan", p.planned(), "start plain")
	p.run("up", "-d")
	equal(t, "the states", p.states(), "host=running lasting=running plain=running")
	equal(t, "the instances", fmt.Sprint(p.instanceIDs()), before)
	equal(t, "the daemon", p.daemonPID(), daemon)
}
