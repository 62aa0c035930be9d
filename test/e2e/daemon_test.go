package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"tutti/internal/host/proc"
)

func TestDaemonComesAndGoesOnDemand(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(threeServices)
	p.run("daemon", "status").says("not running")
	p.run("up", "-d", "db")
	first, db := identify(t, p.daemonPID()), p.instance("db")
	p.run("daemon", "stop")
	equal(t, "the stopped daemon runs", first.Alive(), false)
	equal(t, "the daemon's pid while none runs", p.daemonPID(), 0)
	equal(t, "db under the next daemon", p.instance("db"), db)

	second, supervisor := identify(t, p.daemonPID()), identify(t, identify(t, db.PID).Parent)
	p.run("down")
	awaitGone(t, second.Identity)
	awaitGone(t, supervisor.Identity)
}

func TestDaemonInTheForeground(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(threeServices)
	daemon := p.start("daemon", "run")
	eventually(t, func() error {
		_, err := os.Stat(filepath.Join(p.home, "daemon.sock"))
		return err
	})
	p.run("up", "-d", "db")
	equal(t, "the daemon", p.daemonPID(), daemon.Process.Pid)
	p.try("daemon", "run").exits(1).says("already")
	daemon.signal(syscall.SIGTERM).wait().exits(0)
	equal(t, "the states", p.states(), "db=ready")
}

func TestChaosNewerBinaryReplacesTheDaemon(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(`
		services:
		  api: {command: [$SERVER], x-tutti: {process: true, endpoints: {http: {port_env: PORT}}, ready: {http: /}}}`)
	p.run("up", "-d")
	old, api := identify(t, p.daemonPID()), p.instance("api")

	newer, later := p.path("tutti"), time.Now().Add(time.Minute)
	p.other("cp", filepath.Join(binDir, "tutti"), newer)
	must(t, os.Chtimes(newer, later, later))
	p.other(newer, "up", "-d")
	awaitGone(t, old.Identity)
	replacement := p.daemonPID()
	equal(t, "api", p.instance("api"), api)
	answerAt(t, p.service("api").Endpoints["http"].URL)
	equal(t, "the daemon after the older binary's commands", p.daemonPID(), replacement)
}

func TestStateIsPrivate(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.home = filepath.Join(p.home, "made-by-hand")
	p.compose(`
		services:
		  api: {command: "umask > umask; exec $SERVER", x-tutti: {process: true, endpoints: {http: {port_env: PORT}}, ready: {http: /}}}`)
	must(t, os.MkdirAll(p.home, 0o755))
	p.other("sh", "-c", `umask 0; exec "$0" up -d`, filepath.Join(binDir, "tutti"))
	sockets := 0
	must(t, filepath.WalkDir(p.home, func(path string, entry fs.DirEntry, err error) error {
		if info, err := entry.Info(); err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has the mode %s", path, info.Mode())
		}
		if entry.Type() == fs.ModeSocket {
			sockets++
		}
		return err
	}))
	equal(t, "sockets", sockets, 3)
	equal(t, "the service's umask", p.awaitFile("umask"), "0000")
}

func TestSecretsStayOutOfReports(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.write("app.env", "FROM_FILE=hunter2-file\n")
		p.compose(`
			services:
			  api:
			    <<: *base
			    command: [sh, -c, "exec sleep 600"]
			    env_file: app.env
			    environment: {PASSWORD: $PASSWORD}
			    x-tutti: {process: $HOST}`)
		p.with("PASSWORD=hunter2-right").run("up", "-d").omits("hunter2")
		pids := []int{p.daemonPID(), p.instance("api").PID, identify(t, p.instance("api").PID).Parent}
		for _, pid := range pids {
			line, _ := os.ReadFile(filepath.Join("/proc", strconv.Itoa(pid), "cmdline"))
			equal(t, "a secret is in "+string(line), strings.Contains(string(line), "hunter2"), false)
		}
		equal(t, "the daemon's own PASSWORD", proc.Getenv(pids[0], "PASSWORD"), "")

		wrong := p.with("PASSWORD=hunter2-wrong")
		wrong.run("plan").says("PASSWORD").omits("hunter2")
		wrong.run("plan", "--json").says("PASSWORD").omits("hunter2")
		wrong.run("plan", "--show-values").says("hunter2-right")
		p.with("PASSWORD=hunter2-other").run("up", "-d", "--json").omits("hunter2")
		for _, args := range [][]string{{"ps"}, {"ps", "--json"}, {"why", "--json"}, {"history", "--json"}, {"ls", "--json"}, {"events", "--json", "--until", "0s"}} {
			wrong.run(args...).omits("hunter2-right", "hunter2-other", "hunter2-file")
		}
		for _, path := range p.stateFilesWith("hunter2") {
			equal(t, path+" is one of tutti's own logs", strings.HasSuffix(path, ".log"), false)
		}
	})
}
