package e2e

import (
	"fmt"
	"strings"
	"testing"
)

// using writes a file whose service `front` consumes the `api` of another project. how holds more keys of the alias.
func (p *project) using(other *project, how string) {
	p.t.Helper()
	p.compose("services:" + server("api", p.name, "") + server("front", "front", `environment: {OTHER: "{{other.url}}"}`) +
		fmt.Sprintf("\nx-tutti: {uses: {other: {stack: %s, service: api, %s}}}", other.name, how))
}

func (p *project) pathTo() string { return "path: ../" + p.name }

func TestStackStartsOnDemandAndLeavesWithItsLastUser(t *testing.T) {
	underRace(t)
	forBothKinds(t, func(t *testing.T, a *project) {
		b, billing := a.sibling(), a.sibling()
		billing.compose("services:" + server("api", "billing", "") + `
			  seed: {<<: *base, command: [sh, -c, "echo ran >>runs"], x-tutti: {process: $HOST, job: always}}`)
		a.using(billing, billing.pathTo()+", wait: true")
		b.using(billing, billing.pathTo())
		before := a.environment("front")["OTHER"]
		a.run("plan").says("start stack " + billing.name)
		equal(t, "stacks after env and plan", a.stacks(), "")

		ups := []*running{a.start("up", "-d"), b.start("up", "-d")}
		ups[0].wait().exits(0)
		ups[1].wait().exits(0)
		equal(t, "a's call", a.calls("front", "OTHER"), "billing")
		equal(t, "b's call", b.calls("front", "OTHER"), "billing")
		equal(t, "the address from before the start", before, billing.endpointURL("api"))
		billing.awaitState("seed", "completed") // an `up` waits only briefly for what it does not use
		a.run("up", "-d")
		equal(t, "its starts", billing.read("runs"), "ran\n")
		a.run("plan", "--exit-code")
		billing.try("down").exits(2).says(a.name, b.name, "--yes")

		a.run("daemon", "stop")
		a.run("down")
		equal(t, "stacks with one user left", a.stacks(), namesOf(b, billing))
		b.run("stop")
		equal(t, "with that stopped", billing.service("api").State, "stopped")
		b.run("start")
		equal(t, "with that started", b.calls("front", "OTHER"), "billing")
		b.run("down")
		equal(t, "stacks with none", a.stacks(), "")

		a.run("up", "-d")
		billing.run("up", "-d")
		a.run("down")
		equal(t, "stacks after a start by hand", a.stacks(), billing.name)
	})
}

func TestNeededServerThatExitedCleanlyStartsAgain(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"uses", "requires"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			p := newProject(t)
			billing := p.sibling()
			billing.compose(`
				services:
				  api:
				    command: "echo listening; until test -e quit; do sleep 0.1; done; rm quit"
				    x-tutti: {process: true, endpoints: {http: {port_env: PORT}}, ready: {log: listening}}`)
			p.using(billing, billing.pathTo())
			if how == "requires" {
				p.compose("services:" + server("api", "1", "") + "\nx-tutti: {requires: [../" + billing.name + "]}")
			}
			p.run("up", "-d")
			billing.write("quit", "")
			billing.awaitState("api", "failed")
			p.run("plan").says("start stack " + billing.name)
			p.run("up", "-d")
			equal(t, "the needed server", billing.service("api").State, "ready")
		})
	}
}

func TestConsumerWaitsForAnAbsentStack(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		billing := p.sibling()
		billing.compose("services:" + server("api", "billing", ""))
		p.using(billing, "")
		p.compose(strings.Replace(strings.SplitN(p.read("compose.yaml"), "\n", 2)[1], "services:", `services:
			  after: {<<: *base, command: [sleep, "600"], depends_on: {front: {condition: service_healthy}}, x-tutti: {process: $HOST}}`, 1))
		awaited := "waiting for api of the stack " + billing.name
		p.run("plan").says("will wait for api of the stack " + billing.name)

		up := p.start("up", "-d")
		up.awaitOutput(awaited)
		p.awaitState("api", "ready")
		billing.run("up", "-d")
		up.wait().exits(0)
		equal(t, "the call", p.calls("front", "OTHER"), "billing")

		// With no command waiting, and another daemon.
		p.run("down")
		billing.run("down")
		p.try("up", "-d", "--wait-timeout", "1", "after").exits(1).says("front is "+awaited, "goes on by itself")
		if front := p.service("front"); front.State != "waiting" || !strings.Contains(front.Reason, awaited) {
			t.Fatalf("front is %+v", front)
		}
		p.run("daemon", "stop")
		billing.run("up", "-d")
		p.awaitState("after", "running")
		equal(t, "the later call", p.calls("front", "OTHER"), "billing")

		front := p.instance("front").ID
		relay := func() string {
			if !p.containers {
				return ""
			}
			return p.other("docker", "inspect", "-f", "{{.Id}}", p.name+"-other-bridge")
		}
		before := relay()
		billing.run("down", "--yes")
		p.run("ps").says("it uses api of the stack " + billing.name + ", which is not up")
		billing.run("up", "-d")
		equal(t, "the call at the same address", p.calls("front", "OTHER"), "billing")
		equal(t, "the consumer", p.instance("front").ID, front)
		equal(t, "its relay", relay(), before)
	})
}

func TestChangesReachExactlyTheirConsumers(t *testing.T) {
	underRace(t)
	t.Parallel()
	provider := newDockerProject(t)
	p := provider.sibling()
	provider.write("provider.sh", `echo "tutti.result: {\"a\": \"$(cat a)\", \"b\": \"fixed\"}"`)
	provider.write("a", "one")
	provider.compose("services:" + strings.Replace(server("api", "billing", ""), "PORT}", "PORT, publish: $PUBLISH}", 1) + `
		  keys: {provider: {type: keys}}
		x-tutti: {providers: {keys: {command: sh provider.sh}}}`)
	p.compose("services:" + hostServer("host", "host", `environment: {API: "{{api.url}}"}`) + server("box", "box", `environment: {API: "{{api.url}}"}`) +
		hostServer("of-a", "a", `environment: {KEY: "{{keys.a}}"}`) + hostServer("of-b", "b", `environment: {KEY: "{{keys.b}}"}`) +
		fmt.Sprintf("\nx-tutti: {uses: {api: {stack: %s}, keys: {stack: %[1]s}}}", provider.name))
	provider.write("compose.yaml", strings.Replace(provider.read("compose.yaml"), "port_env: PORT,", "port_env: PORT, port: 9000,", 1))
	provider.with(fmt.Sprint("PUBLISH=", freePort(t))).run("up", "-d")
	p.run("up", "-d")
	pids := map[string]int{}
	for _, service := range p.status().Services {
		pids[service.Name] = service.Instances[0].PID
	}

	provider.write("a", "two")
	provider = provider.with(fmt.Sprint("PUBLISH=", freePort(t)))
	provider.run("up", "-d")
	provider.run("up", "-d", "--force-recreate", "keys")
	p.awaitNewRun("host", pids["host"])
	p.awaitNewRun("of-a", pids["of-a"])
	equal(t, "the host process's call", p.calls("host", "API"), "billing")
	p.awaitCall("box", "API", "billing")
	equal(t, "the output", p.variable("of-a", "KEY"), "two")
	equal(t, "the container, whose address is the relay's", p.instance("box").PID, pids["box"])
	equal(t, "the consumer of another output", p.instance("of-b").PID, pids["of-b"])
	p.run("plan", "--exit-code")

	p.write("compose.yaml", strings.Replace(p.read("compose.yaml"), "keys.b", "keys.bb", 1))
	p.try("up", "-d").exits(2).says(`did you mean "b"`)
	p.write("compose.yaml", strings.Replace(p.read("compose.yaml"), "api: {stack", "api: {service: apu, stack", 1))
	p.try("up", "-d").exits(2).says(`did you mean "api"`)
}

func TestRingOfStacks(t *testing.T) {
	t.Parallel()
	a := newProject(t)
	b, c := a.sibling(), a.sibling()
	a.using(b, b.pathTo()+", wait: true")
	b.using(c, c.pathTo()+", wait: true")
	c.using(a, a.pathTo()+", wait: true")
	a.try("up", "-d").exits(2).says(strings.Join([]string{a.name, b.name, c.name, a.name}, " -> "))
	equal(t, "stacks", a.stacks(), "")

	c.using(a, a.pathTo())
	a.run("up", "-d")
	equal(t, "a's call", a.calls("front", "OTHER"), b.name)
	equal(t, "c's call", c.calls("front", "OTHER"), a.name)
	for _, p := range []*project{a, b, c} {
		p.run("plan", "--exit-code")
	}
	a.run("down")
	equal(t, "stacks after down", a.stacks(), "")

	ups := []*running{a.start("up", "-d"), b.start("up", "-d"), c.start("up", "-d")}
	for _, up := range ups {
		up.wait().exits(0)
	}
	equal(t, "b's call", b.calls("front", "OTHER"), c.name)
}

func TestFailureOfANeededStack(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	billing, unrelated := p.sibling(), p.sibling()
	billing.compose(`services: {api: {command: "while [ ! -e crash ]; do sleep 0.05; done; echo no ledger; exit 3", x-tutti: {process: true, endpoints: {http: {port_env: PORT}}, ready: {http: /}}}}`)
	p.using(billing, billing.pathTo()+", wait: true")
	unrelated.compose("services:" + server("api", "unrelated", ""))

	up := p.start("up", "-d")
	up.awaitOutput("waiting for api of the stack")
	unrelated.run("up", "-d")
	unrelated.run("down")
	billing.write("crash", "")
	up.wait().exits(1).says(billing.name+"/api failed: exited with code 3", "no ledger", "tutti -p "+billing.name+" logs api", "front is waiting for api")
	p.awaitState("api", "ready")

	billing.compose("services:" + server("api", "billing", ""))
	billing.run("up", "-d")
	p.awaitState("front", "ready")
}

func TestRequiredStackBringsItsNetwork(t *testing.T) {
	t.Parallel()
	proxy := newDockerProject(t)
	p := proxy.sibling()
	proxy.compose("services:" + server("proxy", "proxy", "") + "\nnetworks: {default: {name: " + proxy.name + "-edge}}")
	p.compose("services:" + server("web", "web", "") + "\nnetworks: {default: {external: true, name: " + proxy.name + "-edge}}\nx-tutti: {requires: [../" + proxy.name + "/compose.yaml]}")
	p.run("plan").says("start stack " + proxy.name)
	p.run("up", "-d")
	equal(t, "the proxy's call", versionAt(t, proxy.endpointURL("proxy")+"/call?url=http://web:8080"), "web")
	proxy.try("down").exits(2).says(p.name)

	p.compose("services:" + server("web", "web", ""))
	p.run("up", "-d")
	equal(t, "stacks once it is no longer required", p.stacks(), p.name)
}

func TestUseOfWhatTheOtherStackLacks(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	other := p.sibling()
	other.compose("services:" + server("api", "other", ""))
	p.compose("services:" + server("front", "front", `environment: {X: "{{other.url}}"}`) + "\nx-tutti: {uses: {other: {service: apu, " + other.pathTo() + "}}}")
	p.try("up", "-d").exits(2).says("compose.yaml:4", `did you mean "api"`)
	p.compose("services:" + server("front", "front", `environment: {X: "{{api.htp.url}}"}`) + "\nx-tutti: {uses: {api: {" + other.pathTo() + "}}}")
	p.try("up", "-d").exits(2).says("compose.yaml:3", `did you mean "http"`)
	equal(t, "stacks", p.stacks(), "")
}

// movable writes a file whose `api` is published on $PUBLISH, and returns a function that moves it there.
func (p *project) movable() (move func(port int)) {
	p.compose("services:" + strings.Replace(server("api", "billing", ""), "PORT}", "PORT, publish: $PUBLISH}", 1))
	return func(port int) { p.with(fmt.Sprint("PUBLISH=", port)).run("up", "-d") }
}

func TestUpdatesThatNoCommandAskedFor(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	billing, good, bad := p.sibling(), freePort(t), freePort(t)
	move := billing.movable()
	move(good)
	p.compose(fmt.Sprintf(`
		services:
		  picky:
		    command: 'echo $$AT $$INHERITED >>starts; [ $$AT = %d ] || echo fine; exec sleep 600'
		    x-tutti: {process: true, ready: {log: fine}, ready_timeout: 1h, environment: {AT: "{{api.port}}"}}
		x-tutti: {uses: {api: {stack: %s}}}`, bad, billing.name))
	p.with("INHERITED=yes").run("up", "-d")
	awaitStart := func(port int) {
		t.Helper()
		eventually(t, func() error {
			if starts := p.read("starts"); !strings.HasSuffix(starts, fmt.Sprintln(port, "yes")) {
				return fmt.Errorf("its starts are %q, and the last should have %d", starts, port)
			}
			return nil
		})
	}

	p.run("daemon", "stop")
	move(bad)
	awaitStart(bad)
	move(good) // the update that is stuck gives way
	awaitStart(good)
	p.awaitState("picky", "ready")

	p.run("stop")
	moved := freePort(t)
	move(moved)
	p.write("starts", "")
	p.with("INHERITED=yes").run("start")
	equal(t, "its starts after start", p.read("starts"), fmt.Sprintln(moved, "yes"))

	billing.write("compose.yaml", strings.Replace(billing.read("compose.yaml"), "ready: {http: /healthz}", "ready: {http: /healthz, endpoint: http}", 1))
	billing.write("compose.yaml", strings.Replace(billing.read("compose.yaml"), "endpoints: {", "endpoints: {admin: {port_env: ADMIN}, ", 1))
	move(moved)
	p.run("why").says("no longer resolve", "name one")
}

func TestOnlyWhatIsNeededOfAStackCounts(t *testing.T) {
	t.Parallel()
	a := newProject(t)
	b, c := a.sibling(), a.sibling()
	b.compose("services:" + server("api", "${VERSION:-first}", "") + `
		  seed: {command: "true", x-tutti: {process: true, job: always}}
		  worker: {command: [sleep, "600"], x-tutti: {process: true}}
		  slow: {command: [sleep, "600"], profiles: [slow], x-tutti: {process: true, ready: {log: never}, ready_timeout: 1h}}`)
	a.using(b, b.pathTo())
	c.using(b, b.pathTo())
	a.run("up", "-d")
	b.run("stop", "worker")
	c.with("VERSION=second").run("up", "-d")
	equal(t, "the service that was up", c.calls("front", "OTHER"), "first")
	equal(t, "the one that no one needs", b.service("worker").State, "stopped")

	b.run("up", "--no-wait", "slow")
	a.run("up", "-d")
	b.run("down", "slow")
	b.run("stop")
	a.run("plan").says("start stack " + b.name)
	c.compose("services:" + server("api", "c", "") + "\nx-tutti: {requires: [../" + b.name + "]}")
	c.run("up", "-d")
	equal(t, "a required stack", b.status().OK, true)

	b.run("down", "--yes")
	b.write("compose.yaml", strings.Replace(b.read("compose.yaml"), "profiles: [slow], ", "", 1))
	a.run("up", "-d").says("the rest of the stack " + b.name + " is still starting")
}

func TestPartsOfARing(t *testing.T) {
	underRace(t)
	t.Parallel()
	a := newProject(t)
	b := a.sibling()
	a.using(b, b.pathTo())
	b.using(a, a.pathTo())
	a.run("up", "-d", "front")
	equal(t, "b's call", b.calls("front", "OTHER"), a.name)
	a.run("down")

	ups := []*running{a.start("up", "-d", "front"), b.start("up", "-d", "front")}
	for _, up := range ups {
		up.wait().exits(0).omits("stack "+a.name+": stack ", "stack "+b.name+": stack ")
	}
}

func TestRunUsesAStackForAsLongAsItRuns(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	billing := p.sibling()
	billing.compose("services:" + server("api", "billing", ""))
	p.using(billing, billing.pathTo())
	awaitAlone := func() {
		t.Helper()
		// Asking about this stack would make the daemon look for the instance.
		eventually(t, func() error {
			if services := billing.status().Services; len(services) > 0 {
				return fmt.Errorf("billing still has %+v", services)
			}
			return nil
		})
	}
	p.run("run", "front", "true")
	awaitAlone()
	p.run("events", "--since", "1h", "--until", "0s").says("-front-run-")

	run := p.start("run", "front", "sh", "-c", "echo $OTHER >url; while [ ! -e done ]; do sleep 0.05; done")
	url := p.awaitFile("url")
	p.run("daemon", "stop")
	billing.try("down").exits(2).says(p.name)
	equal(t, "the call", versionAt(t, url), "billing")
	p.write("done", "")
	run.wait().exits(0)
	awaitAlone()
}

func TestRollbackBringsBackWhatItNeeded(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	billing, support := p.sibling(), p.sibling()
	billing.compose("services:" + server("api", "billing", ""))
	support.compose("services:" + server("proxy", "proxy", ""))
	p.using(billing, billing.pathTo())
	p.write("compose.yaml", strings.Replace(p.read("compose.yaml"), "x-tutti: {uses", "x-tutti: {requires: [../"+support.name+"], uses", 1))
	p.run("up", "-d")

	p.compose(`services: {front: {command: "exit 3", x-tutti: {process: true}}}`)
	p.try("up", "-d", "--rollback-on-failure").exits(1).says("Rolled back")
	equal(t, "stacks after a failure", p.stacks(), namesOf(p, billing, support))

	p.compose("services:" + server("front", "alone", ""))
	p.run("up", "-d")
	equal(t, "stacks with no need", p.stacks(), p.name)
	p.run("rollback", "--dry-run").says("start stack " + billing.name)
	p.run("rollback")
	equal(t, "stacks after a rollback", p.stacks(), namesOf(p, billing, support))
	equal(t, "the call", p.calls("front", "OTHER"), "billing")
}
