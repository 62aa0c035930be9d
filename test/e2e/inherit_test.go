package e2e

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"tutti/internal/host/proc"
)

// startUnder starts tutti from a shell that has first run some commands. These end in the one that execs.
func (p *project) startUnder(commands string, args ...string) *running {
	p.t.Helper()
	return p.startCommand(p.command("sh", append([]string{"-c", commands + ` "$@"`, "sh", filepath.Join(binDir, "tutti")}, args...)...))
}

// settings prints what a process has inherited. Of the ignored signals it has those up to SIGSYS.
const settings = `echo $(umask) $(ulimit -Sn) $(ulimit -Hn) $(ulimit -Sc) $(nice) $((0x$(sed -n 's/^SigIgn:.*\(........\)$/\1/p' /proc/$$/status) & 0x7fffffff)) $FIRST $TUTTI_PROCESS_ATTRS`

func TestEachStackInheritsFromItsOwnUp(t *testing.T) {
	t.Parallel()
	first, p := newProject(t), newProject(t)
	p.home = first.home
	for _, one := range []*project{first, p} {
		one.write("note", "#!/bin/sh\n"+settings+` >"$1.draft" && mv "$1.draft" "$1"`)
		one.write("bin/sample", "#!/bin/sh\n"+one.path("note")+" plugin")
		one.env = append(one.env, "PATH="+one.path("bin")+":"+proc.Env(one.command("sh").Env).Get("PATH"))
		one.compose(`services:
		  queue: {provider: {type: queue}}
		  sample: {provider: {type: sample}}
		  web:
		    command: ./note process; exec $SERVER
		    restart: always
		    depends_on: [queue, sample]
		    healthcheck: {test: [CMD, ./note, check], interval: 100ms}
		    pre_start: [{command: [./note, pre_start]}]
		    post_start: [{command: [./note, post_start]}]
		    x-tutti: {process: true, endpoints: {http: {port_env: PORT}}}
		x-tutti: {providers: {queue: {command: [sh, -c, "./note provider; echo 'tutti.result: {}'"]}}}`)
	}
	const lowered, usual = "umask 000; ulimit -n 128; trap '' HUP TSTP; FIRST=first exec nice -n 7", "umask 027; ulimit -Sn 500; exec"
	expect := func(p *project, want string, names ...string) {
		t.Helper()
		for _, name := range names {
			equal(t, "what the "+name+" has", p.awaitFile(name), want)
			p.other("rm", name)
		}
	}
	all := []string{"process", "check", "pre_start", "post_start", "provider", "plugin"}
	wanted := p.other("sh", "-c", usual+` sh -c "$0"`, settings)

	first.startUnder(lowered, "up", "-d").wait().exits(0)
	p.startUnder(usual, "up", "-d").wait().exits(0).omits("warning")
	expect(first, first.other("sh", "-c", strings.Replace(lowered, "trap '' HUP TSTP;", "", 1)+` sh -c "$0"`, settings), all...)
	expect(p, wanted, all...)

	// A restart, by its policy or from another shell, keeps them.
	killOutright(t, p.instance("web").PID)
	expect(p, wanted, "process")
	p.startUnder(lowered, "restart", "web").wait().exits(0)
	expect(p, wanted, "process", "post_start")

	// A stack cannot have more than its running processes were started with, until those are stopped.
	first.startUnder(usual, "up", "-d").wait().exits(0).says("lower priority or lower limits", "tutti stop")
	first.run("stop", "-t", "0", "web")
	first.startUnder(usual, "up", "-d").wait().exits(0).omits("lower priority")
	expect(first, wanted, "process", "post_start")

	must(t, filepath.WalkDir(p.home, func(path string, entry fs.DirEntry, _ error) error {
		if info, err := entry.Info(); err == nil && info.Mode().Perm()&0o022 != 0 {
			t.Errorf("%s has the mode %v", path, info.Mode())
		}
		return nil
	}))
}

func TestHostProcessesEndUnderALowLimitOfOpenFiles(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	file := "services:"
	for i := range 40 {
		file += fmt.Sprintf("\n  s%d: {command: 'echo $$$$ >>pids; echo started; exec sleep 600', x-tutti: {process: true, ready: {log: started}}}", i)
	}
	p.compose(file)
	const low = "ulimit -n 64; exec"
	for _, end := range []string{"kill", "down"} {
		p.startUnder(low, "up", "-d").wait().exits(1).says("64 open files", "ulimit -n")
		follower := p.startUnder(low, "logs", "-f")
		follower.awaitOutput("started")
		p.startUnder(low, end).wait().exits(0)
		pids := strings.Fields(p.read("pids"))
		equal(t, "some have run", len(pids) > 10, true)
		for _, number := range pids {
			pid, _ := strconv.Atoi(number)
			if left, err := proc.Find(pid); err == nil && left.Alive() && strings.HasPrefix(proc.Getenv(pid, "TUTTI_INSTANCE"), p.name) {
				t.Errorf("%s has left the process %d", end, pid)
			}
		}
	}
}

func TestADaemonWithFewOpenFilesServesALargerStack(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(`services: {many: {command: 'trap "echo second" USR1; echo first; sleep 600 & wait; exec sleep 600', scale: 50, post_start: [{command: [sleep, "0.2"]}], x-tutti: {process: true, ready: {log: first}}}}`)
	p.startUnder("ulimit -n 64; exec", "ui").wait().exits(0)
	p.run("up", "-d")
	// Those who follow the logs miss no line, and leave room for other commands.
	follower := p.start("logs", "-f")
	shows := func(line string) {
		eventually(t, func() error {
			if shown := follower.stdout.String(); strings.Count(shown, "| "+line+"\n") != 50 {
				return fmt.Errorf("want %s 50 times:\n%s%s", line, shown, follower.stderr.String())
			}
			return nil
		})
	}
	shows("first")
	p.run("kill", "--signal", "USR1")
	shows("second")
	p.run("down")
}
