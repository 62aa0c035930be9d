package e2e

import (
	"fmt"
	"net"
	"strings"
	"testing"
)

// onEveryTarget runs a test with host processes, with containers and with pods. A service with `<<: *app` and
// `x-tutti: *kind` is of that kind, and $$SCRATCH is a folder in which its command and its check can meet.
func onEveryTarget(t *testing.T, test func(t *testing.T, p *project)) {
	t.Helper()
	t.Parallel()
	for name, open := range map[string]func(*testing.T) *project{"process": newProject, "container": newDockerProject, "pod": newDeployedProject} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, open(t))
		})
	}
}

func (p *project) onCluster() bool {
	return strings.Contains(strings.Join(p.env, " "), "TUTTI_TARGET=kubernetes")
}

// composeApps is compose for onEveryTarget.
func (p *project) composeApps(yaml string) {
	p.t.Helper()
	head := "x-app: &app {image: busybox, stop_grace_period: 0s, environment: {SCRATCH: /tmp, V: '${V:-1}'}}\nx-kind: &kind {}\n"
	if !p.containers && !p.onCluster() {
		head = "x-app: &app {environment: {SCRATCH: ., V: '${V:-1}'}}\nx-kind: &kind {process: true}\n"
	}
	p.compose(head + yaml)
}

func TestACrashAfterTheCheckHasPassedFailsWait(t *testing.T) {
	onEveryTarget(t, func(t *testing.T, p *project) {
		// It passes its check, and in version 2 crashes two seconds later.
		p.composeApps(`
			services:
			  api:
			    <<: *app
			    command:
			      - sh
			      - -c
			      - >-
			        rm -f $$SCRATCH/asked; echo "starting $$V"; until test -e $$SCRATCH/asked; do sleep 0.1; done;
			        test $$V != 2 && exec sleep 600; sleep 2; echo "panic: nil map"; exit 2
			    healthcheck: {test: [CMD-SHELL, "sleep 0.2; touch $$SCRATCH/asked"], interval: 5s}
			    restart: unless-stopped
			    x-tutti: *kind`)
		p.run("up", "-d")
		failed := p.with("V=2").try("up", "--wait", "--rollback-on-failure").exits(1).says("✗ api failed", "exited with code 2", "Rolled back: revision 1")
		_, evidence, _ := strings.Cut(failed.stderr, "✗ api failed")
		equal(t, "the lines of one run", strings.Count(evidence, "| starting 2")+strings.Count(evidence, "| panic: nil map"), 2)

		p.run("logs", "api").says("revision 2, which failed", "panic: nil map", "starting 1")
		p.run("history", "2").says("| panic: nil map")
		p.run("why", "--exit-code").says("nothing is wrong")
		p.with("V=3").run("up", "-d")
		p.run("logs", "api").omits("panic")
	})
}

func TestACrashSoonAfterUpFailsTheRevision(t *testing.T) {
	onEveryTarget(t, func(t *testing.T, p *project) {
		p.composeApps(`
			services:
			  api:
			    <<: *app
			    command: [sh, -c, 'until rm $$SCRATCH/die 2>/dev/null; do sleep 0.1; done; sleep 1; echo "panic in $$V"; exit 2']
			    healthcheck: {test: [CMD, "true"]}
			    restart: unless-stopped
			    x-tutti: *kind`)
		p.run("up", "-d")
		p.with("V=2").run("up", "-d")
		p.run("exec", "api", "sh", "-c", "touch $SCRATCH/die")
		p.run("daemon", "stop")
		awaitRestart(p)
		equal(t, "the outcomes", p.outcomes(), "1 succeeded, 2 failed")
		p.run("why").says("api", "crashed 1 time", "exited with code 2", "| panic in 2").omits("nothing is wrong")
		p.run("ps").says("crashed 1 time")

		p.with("V=3").run("up", "-d")
		p.run("rollback")
		p.run("history", "4").says("back to 1")
	})
}

// awaitRestart asks the runtime of the service api, so that no daemon starts.
func awaitRestart(p *project) {
	p.t.Helper()
	eventually(p.t, func() error {
		var told string
		switch {
		case p.onCluster():
			told = p.kubectl("get", "pods", "-o", `jsonpath={range .items[*]}{.status.containerStatuses[0].restartCount} {.status.containerStatuses[0].started};{end}`)
		case p.containers:
			told = p.other("docker", "inspect", "-f", "{{.RestartCount}} {{eq .State.Status \"running\"}}", p.name+"-api-1")
		default:
			told = p.other("sh", "-c", `grep -qs '"phase":"running".*"restarts":1' "$TUTTI_HOME"/stacks/*/processes/*.json && echo 1 true || true`)
		}
		if !strings.Contains(told, "1 true") {
			return fmt.Errorf("it has not restarted: %q", told)
		}
		return nil
	})
}

func TestAStartThatComputesAndThenFailsIsNotUp(t *testing.T) {
	onEveryTarget(t, func(_ *testing.T, p *project) {
		p.composeApps(`
			services:
			  app:
			    <<: *app
			    command: [sh, -c, 'end=$$(($$(date +%s) + 4)); while test $$(date +%s) -lt $$end; do :; done; echo ImportError; exit 1']
			    x-tutti: *kind`)
		up := p.start("up", "-d")
		if p.onCluster() { // which restarts it
			up.awaitOutput("its last line: ImportError")
			return
		}
		up.wait().exits(1).says("✗ app failed: exited with code 1", "| ImportError")
	})
}

func TestAWrongCheckIsGivenUp(t *testing.T) {
	onEveryTarget(t, func(_ *testing.T, p *project) {
		p.composeApps(`
			services:
			  api:
			    <<: *app
			    command: [sleep, "600"]
			    healthcheck: {test: "$CHECK", interval: 1s, retries: 2}
			    x-tutti: *kind`)
		p.with("CHECK=echo 404; false").try("up", "-d").exits(1).says("Docker would have given up on its check after 2s", "it has been idle for 10s", "404")
		p.with("CHECK=no-curl || exit 1").try("up", "-d").exits(1).says("the program of its check is missing", "no-curl")
	})
}

func TestEngineKeepsAStartInterval(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(`
			services:
			  db:
			    <<: *base
			    command: [sh, -c, "date +%s > started; exec sleep 600"]
			    healthcheck: {test: "date +%s >> checked", interval: 1h, start_period: 1h, start_interval: 3s}
			    x-tutti: {process: $HOST}`)
		p.run("up", "-d")
		var started, checked int
		_, err := fmt.Sscan(p.read("started")+p.read("checked"), &started, &checked)
		must(t, err)
		if strings.Count(p.read("checked"), "\n") != 1 || checked-started < 1 {
			t.Fatalf("it started at %d, and was checked at %q", started, p.read("checked"))
		}
	})
}

func TestAServerThatExitsWithZeroHasFailed(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(`
			services:
			  web:
			    <<: *base
			    command: [sh, -c, "test -z $$QUIT && exec $SERVER; true"]
			    environment: {QUIT: "${QUIT:-}", VERSION: one}
			    deploy: {update_config: {order: start-first, monitor: 0s}}
			    x-tutti: {process: $HOST, endpoints: {http: {port_env: PORT, protocol: http}}, ready: {http: /healthz}}`)
		p.run("up", "-d").omits("watching")
		p.with("QUIT=1").try("up", "-d").exits(1).says("exited with code 0, but a server has to go on running", "Revision 1 is still serving")
		equal(t, "the answer", strings.Fields(mustAnswer(t, p.endpointURL("web")))[0], "one")
		equal(t, "web's state", p.service("web").State, "degraded")
		p.try("why", "--exit-code").exits(3).says("web is degraded", "exited with code 0", "Revision 1 is still serving")

		p.compose(`
			services:
			  db: {<<: *base, command: ["true"], restart: "$RESTART", healthcheck: {test: "false"}, x-tutti: {process: $HOST}}
			  api: {<<: *base, command: [sleep, "600"], depends_on: {db: {condition: service_healthy}}, x-tutti: {process: $HOST}}`)
		for _, restart := range []string{"on-failure", "no", "no"} {
			p.with("RESTART="+restart).try("up", "-d").exits(1).says("db")
		}
	})
}

func TestAStoppedReplicaLeavesItsServiceServing(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(`services: {web: {command: sleep 600, scale: 3, x-tutti: {process: true}}}`)
	p.run("up", "-d")
	p.run("stop", "--index", "2", "web")
	p.run("ps").says("degraded", "2 of 3 replicas serving")
	p.try("why", "--exit-code").exits(3).says("web is degraded", "web-2: stopped", "Next: tutti start web")
	equal(t, "the outcomes", p.outcomes(), "1 succeeded")
}

func TestAFailureBeforeAnyChangeLeavesItsServiceServing(t *testing.T) {
	t.Parallel()
	p, port := newDockerProject(t), freePort(t)
	taken, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	must(t, err)
	defer taken.Close()
	p.compose(`services: {web: {build: {dockerfile_inline: "FROM busybox\nRUN ${STEP:-true}"}, command: sleep 600, ports: ["127.0.0.1:${PORT:-}:80"]}}`)
	p.run("up", "-d")
	for _, fault := range []string{"STEP=false", fmt.Sprint("PORT=", port)} {
		p.with(fault).try("up", "-d", "--build").exits(1).says("Revision 1 is still serving")
		p.run("ps").says("degraded", "it is still serving; ").omits("failed  ")
		p.try("why", "--exit-code").exits(3).says("web is degraded", "Revision 1 is still serving")
	}
	p.run("up", "-d")
	p.run("why", "--exit-code")
}

func TestEngineTellsAStopWithNoDaemonFromACrash(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.compose(`services: {web: {image: busybox, init: true, command: sleep 600, ports: ["127.0.0.1::80"]}}`)
	p.run("up", "-d")
	p.run("daemon", "stop")
	p.other("docker", "stop", p.name+"-web-1")
	equal(t, "the outcomes", p.outcomes(), "1 succeeded")
	p.run("up", "-d").omits("crashed")
}
