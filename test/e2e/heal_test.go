package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

const healedAPI = `
	services:
	  api:
	    <<: *base
	    command: [sh, -c, "rm -f sick; touch well; exec sleep 600"]
	    healthcheck: {test: [CMD, sh, -c, "test -e well && ! cat sick 2>/dev/null"], interval: 200ms, retries: 1}
	    x-tutti: {process: $HOST, heal: true, ready_timeout: "${TIMEOUT:-120s}"}`

func (p *project) healings() int {
	p.t.Helper()
	return strings.Count(p.run("events", "--json", "--since", "1h", "--until", "0s").stdout, `"action":"heal"`)
}

func (p *project) awaitNewRun(service string, oldPID int) {
	p.t.Helper()
	eventually(p.t, func() error {
		if s := p.service(service); s.State != "ready" || s.Instances[0].PID == oldPID {
			return fmt.Errorf("%s has not been healed: %+v", service, s)
		}
		return nil
	})
}

func TestHealRestartsTheUnhealthy(t *testing.T) {
	underRace(t)
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(healedAPI)
		p.run("up", "-d")
		pid := p.instance("api").PID
		p.write("sick", "the pool is empty")
		p.awaitNewRun("api", pid)
		p.run("events", "--since", "1h", "--until", "0s").says(" heal ", "attempt=1", "the pool is empty")

		p.run("stop")
		p.write("sick", "still")
		p.run("daemon", "stop")
		equal(t, "state after a stop", p.service("api").State, "stopped")
		equal(t, "healings", p.healings(), 1)
	})
}

func TestHealPutsBackWhatWasRemoved(t *testing.T) {
	underRace(t)
	t.Parallel()
	p := newDockerProject(t)
	p.compose(healedAPI)
	p.run("up", "-d")
	removed := p.instance("api")
	p.other("docker", "rm", "-f", removed.ID)
	p.awaitNewRun("api", removed.PID)

	p.other("docker", "stop", p.instance("api").ID)
	p.awaitState("api", "stopped")
	p.run("daemon", "stop")
	p.other("docker", "rm", p.name+"-api-1")
	equal(t, "the state after a stop and a removal", p.service("api").State, "stopped")

	p.run("up", "-d")
	compose := needCompose(t)
	p.other(compose[0], append(compose[1:], "down")...)
	p.awaitState("api", "stopped")
	equal(t, "healings", p.healings(), 1)
}

// The check is nearly always under way, so the kill fails it before the engine tells of the exit.
func TestHealPutsBackWhatTurnsUnhealthyAsItIsRemoved(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.compose(`
	services:
	  api:
	    image: busybox
	    command: [sleep, "600"]
	    stop_grace_period: 10m
	    healthcheck: {test: [CMD, sleep, "1"], interval: 5ms, retries: 1}
	    x-tutti: {heal: true}`)
	p.run("up", "-d")
	removed := p.instance("api")
	p.other("docker", "rm", "-f", removed.ID)
	p.awaitNewRun("api", removed.PID)
	p.run("events", "--since", "1h", "--until", "0s").says("an instance was removed").omits("it is unhealthy")
}

func TestHealLeavesAloneWhatTurnsUnhealthyAsItIsStopped(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.compose(strings.Replace(healedAPI, "exec sleep 600", "trap 'touch sick' TERM; while [ ! -e done ]; do sleep 0.1; done", 1) + `
		    stop_grace_period: 10m`)
	p.run("up", "-d")
	stop := p.startCommand(p.command("docker", "stop", p.instance("api").ID))
	eventually(t, func() error {
		if events := p.run("events", "--since", "1h", "--until", "0s").stdout; !strings.Contains(events, "health_status: unhealthy") {
			return fmt.Errorf("it has not turned unhealthy:\n%s", events)
		}
		return nil
	})
	p.write("done", "")
	stop.wait().exits(0)
	equal(t, "healings", p.healings(), 0)
	p.awaitState("api", "stopped")
}

func TestHealGivesUp(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(strings.Replace(healedAPI, "rm -f sick; ", "", 1))
	p.write("well", "")
	// The short limit is for the runs that heal starts. The first may miss it too, and a failed service is not healed.
	p = p.with("TIMEOUT=2s")
	p.try("up", "-d")
	p.awaitState("api", "ready")
	p.run("up", "-d")
	p.write("sick", "the disk is gone")
	reason := p.awaitState("api", "failed").Reason
	if !strings.Contains(reason, "heal gave up after 5 attempts") || !strings.Contains(reason, "the disk is gone") {
		t.Fatalf("the reason is %q", reason)
	}
	equal(t, "healings", p.healings(), 5)
	must(t, os.Remove(p.path("sick")))
	p.awaitState("api", "ready")
}
