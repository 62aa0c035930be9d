package e2e

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

const oneContainer = "services: {web: {image: busybox}}"

// unprivileged returns a way to run tutti as a user whom file modes bind, with a state folder that it owns.
func (p *project) unprivileged() func(args ...string) result {
	p.t.Helper()
	const nobody = 65534
	must(p.t, os.Mkdir(p.home, 0o700))
	if os.Geteuid() != 0 {
		return p.try
	}
	root := filepath.Dir(p.dir)
	must(p.t, errors.Join(os.Chmod(filepath.Dir(root), 0o755), os.Chmod(root, 0o755), os.Chown(p.home, nobody, nobody)))
	try := func(args ...string) result {
		p.t.Helper()
		command := p.with("HOME="+p.dir, "DOCKER_CONFIG=").command("tutti", args...)
		command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		return p.startCommand(command).wait()
	}
	p.t.Cleanup(func() { try("daemon", "stop") })
	return try
}

func TestNoDockerHasItsOwnMessage(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(`
		services:
		  web: {image: busybox}
		  api: {command: sleep 600, x-tutti: {process: true}}`)
	for _, command := range [][]string{{"up", "-d"}, {"ps"}, {"down"}} {
		p.try(command...).exits(1).says("Docker is not running", "no-docker.sock")
	}
	p.run("up", "-d", "api")
	equal(t, "the states", p.states(), "api=running")
	api := identify(t, p.instance("api").PID)
	p.try("up", "-d").exits(1).says("Docker is not running")
	p.run("down")
	equal(t, "api runs after down", api.Alive(), false)
}

func TestForbiddenDockerSocketHasItsOwnMessage(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(oneContainer)
	dir, err := os.MkdirTemp("", "tutti") //nolint:usetesting // a socket's path must be short
	must(t, err)
	defer os.RemoveAll(dir)
	socket := filepath.Join(dir, "engine.sock")
	listener, err := net.Listen("unix", socket)
	must(t, err)
	defer listener.Close()
	must(t, errors.Join(os.Chmod(dir, 0o755), os.Chmod(socket, 0)))
	p.with("DOCKER_HOST=unix://"+socket).unprivileged()("up", "-d").exits(1).says("permission denied on the Docker socket "+socket, "group")
}

func TestUnwritableHomeHasItsOwnMessage(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(threeServices)
	try := p.unprivileged()
	must(t, os.Chmod(p.home, 0o500))
	for _, command := range [][]string{{"up", "-d"}, {"ps"}} {
		try(command...).exits(1).says("cannot write to the state folder "+p.home, "TUTTI_HOME")
	}
	try("config").exits(0)
	p.with("TUTTI_HOME="+p.path("compose.yaml")).try("up", "-d").exits(1).says("state folder", "TUTTI_HOME")
}

// onSmallDisk puts the state folder on a disk of its own, and returns ways to fill and to free it.
func onSmallDisk(t *testing.T) (p *project, fill, free func()) {
	t.Helper()
	disk, helper := t.TempDir(), newProject(t)
	if helper.startCommand(helper.command("sh", "-c", `mount -t tmpfs -o size=4m tmpfs "$0"`, disk)).wait().code != 0 {
		lacks(t, "the right to mount a tmpfs")
	}
	t.Cleanup(func() { helper.other("umount", "-l", disk) })
	p = newProject(t)
	p.home = filepath.Join(disk, "home")
	fill = func() {
		if err := os.WriteFile(filepath.Join(disk, "ballast"), make([]byte, 4<<20+1), 0o600); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("filling the disk: %v", err)
		}
	}
	return p, fill, func() { must(t, os.Remove(filepath.Join(disk, "ballast"))) }
}

func TestChaosFullDiskHasItsOwnMessage(t *testing.T) {
	t.Parallel()
	p, fill, free := onSmallDisk(t)
	p.compose(threeServices)
	fill()
	p.try("up", "-d").exits(1).says("is full", "TUTTI_HOME")
	free()
	p.run("up", "-d")

	before := p.instance("api")
	fill()
	p.with("V=2").try("up", "-d").exits(1).says("is full", "TUTTI_HOME")
	equal(t, "api", p.instance("api"), before)
	free()
	p.with("V=2").run("up", "-d").omits("damaged")
	equal(t, "the next plan", p.with("V=2").planned(), "")
}

func TestChaosRestartPolicyHoldsOnAFullDisk(t *testing.T) {
	t.Parallel()
	p, fill, free := onSmallDisk(t)
	p.compose(`services: {api: {command: "echo $$$$ > pid; exec sleep 600", restart: always, x-tutti: {process: true}}}`)
	p.run("up", "-d")
	first := p.awaitProcess("pid")
	must(t, os.Remove(p.path("pid")))
	fill()
	killOutright(t, first.PID)
	second := identify(t, p.awaitProcess("pid").PID)

	// The next supervisor has no record of this run.
	p.run("daemon", "stop")
	killOutright(t, second.Parent)
	free()
	p.run("up", "-d")
	equal(t, "the unrecorded process runs", second.Alive(), false)
	equal(t, "the host's processes", p.hostProcesses(), p.name+"-api-1")
}

func TestChaosServicesRunAndStopOnAFullDisk(t *testing.T) {
	t.Parallel()
	for _, daemon := range []string{"running", "stopped"} {
		t.Run("daemon "+daemon, func(t *testing.T) {
			t.Parallel()
			p, fill, free := onSmallDisk(t)
			p.write("output", strings.Repeat("a line that has nowhere to go\n", 50_000))
			p.compose(`
				services:
				  talker: {command: "until test -e go; do sleep 0.1; done; cat output && echo done > done; exec sleep 600", x-tutti: {process: true}}`)
			p.run("up", "-d")
			talker := identify(t, p.instance("talker").PID)
			if daemon == "stopped" {
				p.run("daemon", "stop")
			}
			fill()
			p.write("go", "")
			p.awaitFile("done")
			equal(t, "the states", p.states(), "talker=running")
			p.try("down").exits(1).says("is full")
			equal(t, "talker runs after down", talker.Alive(), false)
			free()
			p.run("up", "-d")
			equal(t, "the states after the next up", p.states(), "talker=running")
			equal(t, "the next plan", p.planned(), "")
		})
	}
}
