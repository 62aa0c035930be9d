package e2e

import (
	"os"
	"testing"
)

const gatedPair = `
	services:
	  a:
	    <<: *base
	    command: [sleep, "600"]
	    healthcheck: {test: [CMD, test, -e, open], interval: 1s, retries: 600}
	    x-tutti: {process: $HOST}
	  b:
	    <<: *base
	    command: [sh, -c, "test -e open || touch early; exec sleep 600"]
	    depends_on: {a: {condition: service_healthy}}
	    x-tutti: {process: $HOST}`

func TestRestartWaitsForItsTurn(t *testing.T) {
	underRace(t)
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(gatedPair)
		p.try("up", "-d", "--wait-timeout", "2").exits(1)
		p.try("restart", "--wait-timeout", "1", "b").exits(1)

		up := p.start("up", "-d")
		up.awaitOutput("waiting for a")
		impatient, restart := p.start("start", "b"), p.start("restart", "b")
		impatient.awaitOutput("Waiting for the operation")
		restart.awaitOutput("Waiting for the operation")
		must(t, impatient.Process.Signal(os.Interrupt))
		impatient.wait().exits(130)
		p.write("open", "")
		up.wait().exits(0)
		restart.wait().exits(0)
		equal(t, "b has started before a was healthy", p.exists("early"), false)
	})
}

func TestAStopOverrulesARestartThatWaits(t *testing.T) {
	underRace(t)
	t.Parallel()
	p := newProject(t)
	p.compose(gatedPair)
	p.start("up", "-d").awaitOutput("waiting for a")
	restart := p.start("restart")
	restart.awaitOutput("Waiting for the operation")
	p.run("stop")
	restart.wait().exits(1).says("superseded by `tutti stop`")
	equal(t, "a", p.service("a").State, "stopped")
}

func TestAOneShotRunsAtEachUp(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(`
			services:
			  once: {<<: *base, command: [sh, -c, "echo >> runs"], x-tutti: {process: $HOST}}
			  web: {<<: *base, command: [sleep, "600"], environment: {V: "${V:-1}"}, x-tutti: {process: $HOST}}`)
		p.run("up", "-d")
		p.with("V=2").run("up", "-d")
		equal(t, "runs after two ups", p.read("runs"), "\n\n")
		p.run("rollback")
		equal(t, "runs after a rollback", p.read("runs"), "\n\n")
	})
}
