package e2e

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"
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
			        echo "starting $$V"; until test -e $$SCRATCH/asked$$V; do sleep 0.1; done;
			        test $$V != 2 && exec sleep 600; sleep 2; rm $$SCRATCH/asked$$V; echo "panic: nil map"; exit 2
			    healthcheck: {test: [CMD-SHELL, "touch $$SCRATCH/asked$$V"], interval: 5s}
			    restart: unless-stopped
			    x-tutti: *kind`)
		p.run("up", "-d")
		failed := p.with("V=2").try("up", "--wait", "--rollback-on-failure").exits(1).says("✗ api failed", "exited with code 2", "Rolled back: revision 1")
		_, evidence, _ := strings.Cut(failed.stderr, "✗ api failed")
		equal(t, "the lines of one run", strings.Count(evidence, "| starting 2")+strings.Count(evidence, "| panic: nil map"), 2)

		eventually(t, func() error { // a cluster takes its time to remove a pod, which has its own log until then
			if instances := p.service("api").Instances; len(instances) > 1 {
				return fmt.Errorf("the failed instance is still there: %+v", instances)
			}
			return nil
		})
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
			    command: [sleep, "600"]
			    healthcheck: {test: "date +%s >> checked", interval: 1h, start_period: 1h, start_interval: 3s}
			    x-tutti: {process: $HOST}`)
		p.run("up", "-d")
		type instance struct {
			StartedAt time.Time `json:"started_at"`
		}
		listed := decode[struct {
			Services []struct{ Instances []instance }
		}](p.run("ps", "--json"))
		started, checked := listed.Services[0].Instances[0].StartedAt.Unix(), int64(0)
		_, err := fmt.Sscan(p.read("checked"), &checked)
		must(t, err)
		if strings.Count(p.read("checked"), "\n") != 1 || started <= 0 || checked-started < 1 {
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

func TestWaitEndsWithAFreshPassOfTheCheck(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(`
		services:
		  api: {command: sleep 600, healthcheck: {test: mkdir passed-once, interval: 2s, retries: 2}, x-tutti: {process: true}}`)
	p.try("up", "--wait").exits(1).says("it turned unhealthy, before the 2s of --wait had passed")
}

func TestRollbackPassesOverARevisionThatKeptACrashingService(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(`
		services:
		  seed: {command: "echo ran >> runs; until test -e seeded; do sleep 0.1; done", x-tutti: {process: true}}
		  side: {command: sleep 600, environment: {V: $SIDE}, x-tutti: {process: true}}
		  web: {command: "until rm die 2>/dev/null; do sleep 0.1; done; exit 2", environment: {V: $WEB}, x-tutti: {process: true}}`)
	p.with("WEB=1", "SIDE=1").run("up", "-d")
	p.write("seeded", "")
	p.awaitState("seed", "completed")
	p.with("WEB=2", "SIDE=1").run("up", "-d", "web")
	p.with("WEB=2", "SIDE=2").run("up", "-d", "web", "side")
	p.write("die", "")
	p.awaitState("web", "failed")
	p.with("WEB=3", "SIDE=2").run("up", "-d", "web")
	p.run("rollback")
	p.run("history", "5").says("back to 1")
	equal(t, "the runs of a one-shot", p.read("runs"), "ran\n")
}

func TestFollowersRejoinWhatRestartsDuringUp(t *testing.T) {
	t.Parallel()
	p, port := newDockerProject(t), freePort(t)
	// api crashes once nginx and sidecar run, and comes back at the lower address that first has given up.
	p.compose(fmt.Sprintf(`
		services:
		  first: {<<: *base, command: [sh, -c, "until test -e leave; do sleep 0.1; done"]}
		  api:
		    <<: *base
		    command: [sh, -c, "test -e crashed && exec httpd -f -p 8080 -h /etc; until test -e crash; do sleep 0.1; done; touch crashed; exit 1"]
		    healthcheck: {test: [CMD, wget, -qO-, "http://127.0.0.1:8080/hosts"], interval: 1m}
		    restart: on-failure
		    depends_on: [first]
		  sidecar: {<<: *base, command: [httpd, -f, -p, "8081", -h, /etc], network_mode: "service:api"}
		  front:
		    image: nginx
		    ports: ["127.0.0.1:%d:80"]
		    depends_on: [api]
		    configs: [{source: site, target: /etc/nginx/conf.d/default.conf}]
		configs:
		  site: {content: "server { listen 80; location /hosts { proxy_pass http://api:8080; } location /hostname { proxy_pass http://api:8081; } }"}`, port))
	up := p.start("up", "-d")
	up.awaitOutput("front: running")
	up.awaitOutput("sidecar: running")
	p.write("leave", "")
	p.awaitState("first", "completed")
	p.write("crash", "")
	up.wait().exits(0).says("reloaded nginx")
	for _, path := range []string{"hosts", "hostname"} {
		mustAnswer(t, fmt.Sprintf("http://127.0.0.1:%d/%s", port, path))
	}
	p.run("why", "--exit-code")
}
