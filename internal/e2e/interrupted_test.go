package e2e

import (
	"syscall"
	"testing"
)

// These fix in place the moments at which the trials of `make chaos` have found faults.

// killWithDaemon leaves a command's operation half done.
func (p *project) killWithDaemon(command *running) {
	p.t.Helper()
	daemon := p.daemonPID()
	command.signal(syscall.SIGKILL).wait()
	killOutright(p.t, daemon)
}

func TestOnceJobRunsAgainWhenAKilledDownHasDroppedAResource(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(`
		services:
		  disk: {provider: {type: disk}}
		  seed: {command: echo sown >> data/seeds, depends_on: [disk], x-tutti: {process: true, job: once}}
		x-tutti:
		  providers:
		    disk:
		      command: |
		        if grep -q '"action":"down"'; then rm -r data; test -e dropped && exit; echo yes > dropped; sleep 600; fi
		        mkdir data; echo 'tutti.result: {}'`)
	p.run("up", "-d")
	down := p.start("down", "-v")
	p.awaitFile("dropped")
	p.killWithDaemon(down)
	p.run("up", "-d")
	equal(t, "the seeds", p.read("data/seeds"), "sown\n")
}

func TestScaleSupersedesAStopThatIsUnderWay(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(`
		services:
		  api:
		    command: |
		      trap 'echo yes > stopping; until test -e go; do sleep 0.05; done; exit' TERM
		      if test -e stopping; then touch go; until test -e open; do sleep 0.05; done; fi
		      echo ok; sleep 600 & wait
		    stop_grace_period: 10m
		    x-tutti: {process: true, ready: {log: ok}}`)
	p.run("up", "-d")
	old := identify(t, p.instance("api").PID)
	stop := p.start("stop")
	p.awaitFile("stopping")
	scale := p.start("scale", "api=2")
	stop.wait().exits(1).says("superseded by `tutti scale`")
	awaitGone(t, old.Identity)
	p.write("open", "")
	scale.wait().exits(0)
}
