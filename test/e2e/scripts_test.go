package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// These tests hold tutti to what scripts that were written for Compose expect.

func TestNameFromDotEnvDoesNotOwnAnotherClone(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(twoIdlers)
	p.write(".env", "COMPOSE_PROJECT_NAME="+p.name)
	p.run("up", "-d")
	clone := *p
	clone.dir = filepath.Join(filepath.Dir(p.dir), "clone")
	must(t, os.CopyFS(clone.dir, os.DirFS(p.dir)))
	for _, command := range [][]string{{"up", "-d"}, {"down", "-v"}, {"stop"}} {
		clone.try(command...).exits(2).says("belongs to the folder " + p.dir)
	}
	equal(t, "ok", p.status().OK, true)
}

func TestServiceThatHasNeverBeenUpIsKnown(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(twoIdlers)
		for _, command := range [][]string{{"ps", "-q", "api"}, {"logs", "api"}, {"stop", "api"}, {"rm", "-f", "api"}, {"down", "api"}} {
			equal(t, "its output", p.run(command...).stdout, "")
		}
		p.try("logs", "aip").exits(2).says(`did you mean "api"`)
	})
}

func TestFollowingEndsWithTheService(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(`
			services:
			  task:
			    <<: *base
			    command: [sh, -c, "echo begun; while [ ! -e go ]; do sleep 0.05; done; echo done"]
			    x-tutti: {process: $HOST}`)
		p.run("up", "-d")
		logs := p.start("logs", "-f", "task")
		logs.awaitOutput("begun")
		p.write("go", "")
		logs.wait().exits(0).says("done")
	})
}

func TestAnotherInstancesAnswerIsNotReadiness(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(fmt.Sprintf(`
		services:
		  mute: {command: [sleep, "600"], x-tutti: {process: true, endpoints: {http: {port: %[1]d}}, ready: {http: /}, ready_timeout: $TIMEOUT}}
		  loud: {command: [$SERVER], environment: {PORT: %[1]d}, depends_on: [mute], x-tutti: {process: true}}`, freePort(t)))
	taken := "is taken by " + p.name + "-loud-1"
	p.with("TIMEOUT=1h").interruptUpAt(taken)
	p.with("TIMEOUT=1s").try("up", "-d").exits(1).says("✗ mute failed", taken)
}

func TestDownEndsARunWhoseCommandWasKilled(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(twoIdlers)
	command := p.command("tutti", "run", "api", "sh", "-c", "echo $$ > pid; exec sleep 600 >/dev/null 2>&1")
	run := p.startCommand(command)
	child := p.awaitProcess("pid")
	p.run("ps").says("started by run")
	must(t, run.Process.Kill())
	run.wait()
	p.run("down")
	equal(t, "the child is alive", child.Alive(), false)
}

func TestRunGoesAheadWithoutAnOptionalDependency(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(`
		services:
		  extra: {command: exit 1, x-tutti: {process: true}}
		  web:
		    command: echo ran
		    depends_on: {extra: {condition: service_completed_successfully, required: false}}
		    x-tutti: {process: true}`)
	equal(t, "its output", p.run("run", "web").says("extra failed").stdout, "ran\n")
}

func TestHarmlessSignalSupersedesNothing(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(`
		services:
		  front: {command: "trap 'echo > go' HUP; echo up > trapped; while :; do sleep 0.05; done", x-tutti: {process: true}}
		  slow: {command: "while [ ! -e go ]; do sleep 0.05; done", x-tutti: {process: true, job: always}}`)
	up := p.start("up", "-d")
	p.awaitFile("trapped")
	p.run("kill", "-s", "HUP", "front")
	up.wait().exits(0)
}

func TestBadImageNameOrSignalIsABadFile(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.compose(`
		services:
		  a: {image: "BusyBox:a b"}
		  b: {image: busybox, stop_signal: FOO}`)
	p.try("up", "-d").exits(2).says("compose.yaml:4: services.a.image", "compose.yaml:5: services.b.stop_signal")
}

func TestNoDepsKeepsTheDependency(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(`
		services:
		  db: {command: [sleep, "600"], x-tutti: {process: true}}
		  web: {command: [sleep, "600"], depends_on: [db], x-tutti: {process: true}}`)
	p.run("up", "-d", "--no-deps", "web")
	equal(t, "services", len(p.status().Services), 1)
	equal(t, "the plan", p.planned(), "create db")
}

func TestStartLeavesOutProfilesThatAreOff(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(`
		services:
		  web: {command: [sleep, "600"], x-tutti: {process: true}}
		  reset: {command: echo wiped >> journal, profiles: [tools], x-tutti: {process: true}}`)
	p.run("--profile", "tools", "up", "-d")
	p.run("restart")
	equal(t, "runs without the profile", p.read("journal"), "wiped\n")
	p.with("COMPOSE_PROFILES=tools").run("restart")
	equal(t, "runs with it", p.read("journal"), "wiped\nwiped\n")
}

func TestOnceJobThatEndsUnwatchedCounts(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(`
		services:
		  seed: {command: "echo ran >> journal; while [ ! -e go ]; do sleep 0.05; done", x-tutti: {process: true, job: once}}`)
	p.try("up", "-d", "--wait-timeout", "200ms").exits(1)
	p.write("go", "")
	p.awaitState("seed", "completed")
	p.run("down")
	p.run("up", "-d")
	equal(t, "its runs", p.read("journal"), "ran\n")
}

func TestReplicasOnOnePortAreRefusedBeforeAnyChange(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.compose(fmt.Sprintf(`
		services:
		  web: {image: nginx, ports: ["127.0.0.1:%d:80"], volumes: [data:/data]}
		volumes: {data: }`, freePort(t)))
	p.try("up", "-d", "--scale", "web=2").exits(2).says("2 replicas cannot all publish port")

	p.run("up", "--no-start")
	good := p.read("compose.yaml")
	p.write("compose.yaml", good+"\nbroken: [")
	p.try("-p", p.name, "down", "-v").exits(2).says("-v needs the file")
	p.other("docker", "volume", "inspect", p.name+"_data")
	p.write("compose.yaml", good)
}

func TestAttachedUpTellsOfACrash(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(`
			services:
			  frail:
			    <<: *base
			    command: [sh, -c, "while [ ! -e go ]; do sleep 0.05; done; echo last words; exit 3"]
			    x-tutti: {process: $HOST}
			  steady:
			    <<: *base
			    command: [sleep, "600"]
			    x-tutti: {process: $HOST}`)
		up := p.start("up")
		up.awaitOutput(p.name + ": up")
		p.write("go", "")
		up.awaitOutput("| last words\nfrail-1 exited with code 3")
		must(t, up.Process.Signal(os.Interrupt))
		up.wait().exits(130)
	})
}

func TestLinkedSocketIsTheSameEngine(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.compose(`
		services:
		  boxed: {image: busybox, init: true, command: [sleep, "600"]}
		  loose: {command: [sleep, "600"], x-tutti: {process: true}}`)
	p.run("up", "-d")
	must(t, os.Symlink(needEngineSocket(t), p.path("link.sock")))
	equal(t, "the plan", p.with("DOCKER_HOST=unix://"+p.path("link.sock")).planned(), "")
}
