package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// instanceIDs returns the ids of each service's instances, joined by spaces.
func (p *project) instanceIDs() map[string]string {
	p.t.Helper()
	ids := map[string]string{}
	for _, service := range p.status().Services {
		for _, instance := range service.Instances {
			ids[service.Name] = strings.TrimSpace(ids[service.Name] + " " + instance.ID)
		}
	}
	return ids
}

// states sums up the stack as "api=ready db=stopped".
func (p *project) states() string {
	p.t.Helper()
	var words []string
	for _, service := range p.status().Services {
		words = append(words, service.Name+"="+service.State)
	}
	return strings.Join(words, " ")
}

func (r *running) signal(signal syscall.Signal) *running {
	r.t.Helper()
	must(r.t, r.Process.Signal(signal))
	return r
}

const threeServices = `
	x-idle: &idle {<<: *base, command: [sh, -c, "echo ok; exec sleep 600"], x-tutti: {process: $HOST, ready: {log: ok}}}
	services:
	  db: {<<: *idle}
	  api: {<<: *idle, depends_on: {db: {condition: service_healthy}}, environment: {V: "${V:-1}"}}
	  other: {<<: *idle}`

// gatedService gets ready once there is a file named open-$V, and notes each of its starts.
const gatedService = `
	services:
	  api:
	    <<: *base
	    command: [sh, -c, "echo $$V >> starts; until test -e open-$$V; do sleep 0.1; done; echo ok $$V; exec sleep 600"]
	    environment: {V: "${V:-1}"}
	    x-tutti: {process: $HOST, ready: {log: ok}}`

func TestUpChangesOnlyWhatDiffers(t *testing.T) {
	underRace(t)
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(threeServices)
		p.run("up", "-d")
		first := p.instanceIDs()
		p.run("up", "-d").says("api: ready, unchanged", "revision 1")
		equal(t, "the instances after a second up", fmt.Sprint(p.instanceIDs()), fmt.Sprint(first))

		replaces := func(want string, args ...string) {
			t.Helper()
			before := p.instanceIDs()
			p.with("V=2").run(append([]string{"up", "-d"}, args...)...)
			after, replaced := p.instanceIDs(), []string{}
			for _, name := range []string{"api", "db", "other"} {
				if before[name] != after[name] {
					replaced = append(replaced, name)
				}
			}
			equal(t, fmt.Sprint("replaced by up ", args), strings.Join(replaced, " "), want)
		}
		replaces("", "--no-recreate")
		replaces("api")
		replaces("api", "--force-recreate", "api")
		equal(t, "the states", p.states(), "api=ready db=ready other=ready")
	})
}

func TestUpTouchesOnlyTheSelection(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(threeServices)
	p.try("up", "-d", "apo").exits(2).says(`"api"`)
	p.run("up", "-d", "--no-deps", "api")
	equal(t, "with --no-deps", p.states(), "api=ready")
	api := p.instance("api")
	p.run("up", "-d", "api")
	equal(t, "with its dependency", p.states(), "api=ready db=ready")
	p.with("V=2").run("up", "-d", "other")
	equal(t, "api, which was changed but not selected", p.instance("api"), api)
	p.run("down", "db")
	equal(t, "after down of a dependency", p.states(), "api=ready other=ready")
}

func TestUpNoStartOnlyCreates(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(threeServices)
		p.run("up", "--no-start").says("created, not started")
		equal(t, "the states", p.states(), "api=stopped db=stopped other=stopped")
		created := fmt.Sprint(p.instanceIDs())
		p.run("start", "api")
		equal(t, "the states after start", p.states(), "api=ready db=ready other=stopped")
		equal(t, "the instances", fmt.Sprint(p.instanceIDs()), created)
	})
}

func TestUpNoWaitLeavesTheWorkToTheDaemon(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(gatedService)
	p.run("up", "--no-wait")
	p.awaitState("api", "starting")
	p.write("open-1", "")
	p.awaitState("api", "ready")
}

func TestOrphansAreNamedAndRemovedOnRequest(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(threeServices)
		p.run("up", "-d")
		p.compose(strings.Replace(threeServices, "other: {<<: *idle}", "", 1))
		p.run("up", "-d").says("no longer in the file", "other", "--remove-orphans")
		equal(t, "the states", p.states(), "api=ready db=ready other=ready")
		p.run("up", "-d", "--remove-orphans")
		equal(t, "the states without orphans", p.states(), "api=ready db=ready")
	})
}

func TestUpScaleLastsUntilTheNextUp(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(threeServices)
	p.run("up", "-d", "--scale", "api=3", "--scale", "other=0")
	instances := p.service("api").Instances
	equal(t, "replicas", len(instances), 3)
	equal(t, "other's replicas", len(p.service("other").Instances), 0)
	equal(t, "ok", p.status().OK, true)
	p.run("up", "-d")
	equal(t, "the replica that stays", p.instance("api"), instances[0])
}

func TestDownTakesEveryProfile(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(strings.Replace(threeServices, "other: {", "other: {profiles: [debug], ", 1))
		p.run("--profile", "debug", "up", "-d")
		p.run("up", "-d").omits("no longer in the file")
		other := identify(t, p.instance("other").PID)
		p.run("down")
		equal(t, "the states", p.states(), "")
		equal(t, "the profile's process runs", other.Alive(), false)
	})
}

func TestFolderOfTheSameNameIsRefused(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(threeServices)
		p.run("up", "-d", "db")
		db, twin := p.instance("db"), p.with()
		twin.dir = filepath.Join(filepath.Dir(p.dir), "elsewhere", p.name)
		must(t, os.MkdirAll(twin.dir, 0o755))
		twin.compose(threeServices)
		twin.try("up", "-d").exits(2).says(p.dir, "--yes")
		twin.try("down").exits(2).says(p.dir)
		equal(t, "db", p.instance("db"), db)

		twin.run("up", "-d", "--yes", "db")
		p.try("up", "-d").exits(2).says(twin.dir)
	})
}

func TestTwoUpsAtOnceMakeOneStack(t *testing.T) {
	underRace(t)
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(gatedService)
		ups := []*running{p.start("up", "-d"), p.with("SHLVL=7").start("up", "-d"), p.start("up", "--wait")}
		for _, up := range ups {
			up.awaitOutput("api: starting")
		}
		p.write("open-1", "")
		for _, up := range ups {
			up.wait().exits(0)
		}
		equal(t, "the starts", p.read("starts"), "1\n")
		equal(t, "the revision", p.status().Revision, 1)
	})
}

func TestNewerUpSupersedesAStuckOne(t *testing.T) {
	underRace(t)
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(gatedService)
		stuck := p.start("up", "-d")
		p.awaitFile("starts")
		p.write("open-2", "")
		p.with("V=2").run("up", "-d")
		stuck.wait().exits(1).says("superseded by `tutti up")
		equal(t, "api's state", p.instance("api").State, "ready")

		stuck = p.with("V=3").start("up", "-d")
		stuck.awaitOutput("api: starting")
		p.run("down")
		stuck.wait().exits(1).says("superseded by `tutti down")
		equal(t, "the states", p.states(), "")
	})
}

func TestACommandThatCanOnlyFailLeavesAnUpAlone(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(gatedService + `
		  front: {command: sleep 600, x-tutti: {process: true}}`)
	up := p.start("up", "-d", "api")
	p.awaitFile("starts")
	for _, command := range []string{"start", "restart"} {
		p.try(command, "front").exits(1).says("front has no instance to " + command)
	}
	p.ui().post("/stacks/"+p.name+"/operations", `{"kind": "restart", "services": ["front"]}`).isProblem(http.StatusConflict, "tutti:no-instance")
	p.write("open-1", "")
	up.wait().exits(0)
}

func TestInterruptCancelsUpUnlessAnotherJoined(t *testing.T) {
	underRace(t)
	t.Parallel()
	p := newProject(t)
	p.compose(gatedService + `
		  front: {command: sleep 600, depends_on: {api: {condition: service_healthy}}, x-tutti: {process: true}}`)
	first, second := p.start("up", "-d"), p.start("up", "-d")
	first.awaitOutput("api: starting")
	second.awaitOutput("api: starting")
	first.signal(syscall.SIGINT).wait().exits(130).says("goes on for another command")
	second.signal(syscall.SIGINT).wait().exits(130).says("Cancelled")

	p.write("open-1", "")
	p.awaitState("api", "ready")
	equal(t, "the states", p.states(), "api=ready front=waiting")
	p.run("up", "-d")
	equal(t, "api's starts", p.read("starts"), "1\n")
}

// Each round kills the command and the daemon at a later line of the update's progress.
func TestKillInMidUpdateLeavesNothingOver(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(gatedService + `
			    deploy: {replicas: 2}`)
		p.write("open-1", "")
		p.run("up", "-d")
		for round, moment := range []string{"api: update", "stopping", "starting"} {
			version := fmt.Sprint(round + 2)
			next, daemon, old := p.with("V="+version), p.daemonPID(), p.service("api").Instances
			processes := []func() bool{identify(t, old[0].PID).Alive, identify(t, old[1].PID).Alive}
			up := next.start("up", "-d")
			up.awaitOutput(moment)
			up.signal(syscall.SIGKILL).wait()
			killOutright(t, daemon)

			p.write("open-"+version, "")
			next.run("up", "-d")
			equal(t, "instances", len(p.service("api").Instances), 2)
			equal(t, "an old process runs", processes[0]() || processes[1](), false)
			equal(t, "replicas of the new version", strings.Count(p.run("logs").stdout, "ok "+version), 2)
			equal(t, "starts of the new version", strings.Count(p.read("starts"), version), 2)
			if p.containers {
				left := p.other("docker", "ps", "-aq", "--filter", "label=com.docker.compose.project="+p.name)
				equal(t, "containers", len(strings.Fields(left)), 2)
			}
		}
	})
}

func TestUpCarriesOnWhenTheDaemonIsKilled(t *testing.T) {
	underRace(t)
	t.Parallel()
	p := newProject(t)
	p.compose(gatedService + `
		  front: {command: "echo $$TOKEN > token; exec sleep 600", depends_on: {api: {condition: service_healthy}}, x-tutti: {process: true}}`)
	up := p.with("TOKEN=inherited").start("up", "-d")
	p.awaitFile("starts")
	killOutright(t, p.daemonPID())
	p.write("open-1", "")
	up.wait().exits(0)
	equal(t, "api's starts", p.read("starts"), "1\n")
	equal(t, "front's token", p.awaitFile("token"), "inherited")
}

func TestAttachedUpStopsAtOneInterruptAndKillsAtTwo(t *testing.T) {
	underRace(t)
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(`
			services:
			  api:
			    <<: *base
			    command: [sh, -c, "trap 'echo farewell; test -e deaf || exit' TERM; echo hello; while :; do sleep 0.1; done"]
			    stop_grace_period: 1h
			    x-tutti: {process: $HOST, ready: {log: hello}}
			  other: {<<: *base, command: [sleep, "600"], x-tutti: {process: $HOST}}`)
		p.run("up", "-d", "other")
		up := p.start("up", "api")
		up.awaitOutput("| hello")
		up.signal(syscall.SIGINT).wait().exits(130).says("api-1  | farewell")
		equal(t, "the states", p.states(), "api=stopped other=running")

		p.write("deaf", "")
		up = p.start("up", "api")
		up.awaitOutput("api: up")
		up.awaitOutput("| hello")
		up.signal(syscall.SIGINT).awaitOutput("| farewell")
		ended := up.signal(syscall.SIGINT).wait().exits(130)
		equal(t, "greetings in the second run", strings.Count(ended.stdout, "hello"), 1)
		equal(t, "the states after a kill", p.states(), "api=stopped other=running")
	})
}

func TestAttachedUpHoldsNothing(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(threeServices)
	up := p.start("up")
	up.awaitOutput(p.name + ": up")
	up.signal(syscall.SIGHUP).wait()
	equal(t, "the states after a hang-up", p.states(), "api=ready db=ready other=ready")

	up = p.start("up", "api")
	up.awaitOutput(": up")
	p.run("restart", "api")
	up.awaitOutput("api-1  | ok")
	p.run("down")
	up.wait().exits(0)
}

func TestAttachedUpEndsWithItsServices(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(`
		services:
		  task: {command: "echo ok; until test -e code; do sleep 0.1; done; echo last; exit $$(cat code)", restart: "no", x-tutti: {process: true, ready: {log: ok}}}`)
	for code, want := range map[string]int{"0": 0, "5": 1} {
		up := p.start("up")
		up.awaitOutput(": up")
		p.write("code", code)
		up.wait().exits(want).says("task-1  | last")
		must(t, os.Remove(p.path("code")))
	}
}

func TestExitCodeFrom(t *testing.T) {
	underRace(t)
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(`
			services:
			  db: {<<: *base, command: [sleep, "600"], x-tutti: {process: $HOST}}
			  seed: {<<: *base, command: ["true"], x-tutti: {process: $HOST}}
			  tests:
			    <<: *base
			    command: [sh, -c, "$SCRIPT"]
			    depends_on: {db: {condition: service_started}, seed: {condition: service_completed_successfully}}
			    x-tutti: {process: $HOST}`)
		for _, c := range []struct {
			script string
			code   int
		}{{"echo verdict; exit 6", 6}, {"echo verdict", 0}, {"echo verdict", 0}, {"sleep 1; echo verdict; exit 9", 9}} {
			p.with("SCRIPT="+c.script).try("up", "--exit-code-from", "tests").exits(c.code).says("| verdict")
			equal(t, "db's state", p.service("db").State, "stopped")
		}
	})
}

func TestExitCodeFromAServiceThatRestarts(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(`
			services:
			  tests: {<<: *base, command: [sh, -c, "exit 3"], restart: always, x-tutti: {process: $HOST}}`)
		p.try("up", "--exit-code-from", "tests").exits(3)
	})
}

func TestExitCodeIsNeverAnEarlierRuns(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(`
		services:
		  db: {command: "test -e quit || exec sleep 600", x-tutti: {process: true}}
		  slow: {command: "test -e quit || echo ok; exec sleep 600", x-tutti: {process: true, ready: {log: ok}}}
		  tests: {command: "true", depends_on: {slow: {condition: service_healthy}}, x-tutti: {process: true}}`)
	p.run("up", "--exit-code-from", "tests")
	p.write("quit", "")
	p.try("up", "--exit-code-from", "tests").exits(1).says("tests did not get to run")
}

func TestProgramThatCannotStartPointsAtNoLog(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(`
		services:
		  api: {x-tutti: {process: {command: ls, working_dir: missing}}}`)
	p.try("up", "-d").exits(1).says(p.path("missing"), "Next: fix that").omits("tutti logs")
}
