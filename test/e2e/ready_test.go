package e2e

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

func TestFailedDependencyStopsUpAtOnce(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(`
			services:
			  db:
			    <<: *base
			    command: [sh, -c, "printf 'no space for tables' >&2; exit 7"]
			    healthcheck: {test: [CMD, "false"]}
			    x-tutti: {process: $HOST}
			  api:
			    <<: *base
			    command: [touch, started]
			    depends_on: {db: {condition: service_healthy}}
			    x-tutti: {process: $HOST}`)
		evidence := []string{"✗ db failed: exited with code 7", "db-1 | no space for tables", "api is waiting for db", "Next: tutti logs db"}
		p.try("up", "-d").exits(1).says(evidence...)
		equal(t, "api's reason", p.service("api").Reason, "waiting for db")
		p.run("logs", "db").says("no space for tables")

		p.run("daemon", "stop")
		equal(t, "db's state under a new daemon", p.service("db").State, "failed")
		p.run("why", "api").says(evidence...)
		equal(t, "the file that api would write", p.exists("started"), false)
	})
}

func TestCleanExitIsCompleted(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(`
			services:
			  task: {<<: *base, command: ["true"], x-tutti: {process: $HOST}}`)
		p.run("up", "--wait")
		equal(t, "task's state", p.awaitState("task", "completed").Reason, "")
		equal(t, "ok", p.status().OK, true)
	})
}

func TestEarlyCheckFailuresDoNotCount(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(`
			services:
			  db:
			    <<: *base
			    command: [sh, -c, "sleep 3; touch warm; exec sleep 600"]
			    healthcheck: {test: [CMD, test, -e, warm], interval: 1s, retries: 1}
			    x-tutti: {process: $HOST}
			  api:
			    <<: *base
			    command: [sh, -c, "test -e warm && exec sleep 600"]
			    depends_on: {db: {condition: service_healthy}}
			    x-tutti: {process: $HOST}`)
		p.run("up", "-d")
		equal(t, "db's state", p.service("db").State, "ready")
		equal(t, "api's state", p.service("api").State, "running")
	})
}

func TestDeathWhileOthersStartFailsUp(t *testing.T) {
	underRace(t)
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(`
			services:
			  early:
			    <<: *base
			    command: [sh, -c, "until test -e die; do sleep 0.1; done; exit 1"]
			    x-tutti: {process: $HOST}
			  slow:
			    <<: *base
			    command: [sleep, "600"]
			    x-tutti: {process: $HOST, ready: {log: never}, ready_timeout: 1h}`)
		up := p.start("up", "-d")
		up.awaitOutput("early: running")
		p.write("die", "")
		up.wait().exits(1).says("✗ early failed: exited with code 1").omits("slow failed")
	})
}

func TestTwoCrashesAndARecoverySucceed(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(`
			services:
			  flaky:
			    <<: *base
			    command: [sh, -c, "echo >> runs; test $$(wc -l < runs) -ge 3 && echo steady && exec sleep 600"]
			    restart: on-failure
			    x-tutti: {process: $HOST, ready: {log: steady}}`)
		p.run("up", "-d")
		equal(t, "restarts", p.instance("flaky").Restarts, 2)
		equal(t, "state", p.service("flaky").State, "ready")
	})
}

func TestCrashLoopFailsUp(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(`
			services:
			  api:
			    <<: *base
			    command: [sh, -c, "test -e fixed && echo serving && exec sleep 600; echo no database >&2; exit 3"]
			    restart: always
			    x-tutti: {process: $HOST, ready: {log: serving}, ready_timeout: 1h}`)
		up := p.start("up", "-d")
		up.awaitOutput("exited with code 3; restart")
		failure := up.wait().exits(1).says("api-1 | no database")
		// The delay doubles from 100 ms, so only a few exits fit into the 30 s that it is given.
		if !regexp.MustCompile(`✗ api failed: exited with code 3, ([3-9]|1[01]) times in ([3-5]\d|\d+m)`).MatchString(failure.stderr) {
			t.Fatalf("want a few exits in 30 s or more: %s", failure)
		}
		equal(t, "state", p.service("api").State, "failed")

		p.write("fixed", "")
		p.run("restart", "api")
		equal(t, "state once fixed", p.service("api").State, "ready")
	})
}

func TestPostgresSetUpServerIsNotReady(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	tries, err := strconv.Atoi(cmp.Or(os.Getenv("TUTTI_TEST_TRIES"), "3"))
	must(t, err)
	p.compose(`
		services:
		  db:
		    image: postgres
		    environment: {POSTGRES_PASSWORD: shop, POSTGRES_DB: shop}
		    healthcheck: {test: [CMD, pg_isready, -U, postgres], interval: 1s}
		  client:
		    image: postgres
		    command: [psql, "postgres://postgres:shop@db/shop", -c, "select 'connected'"]
		    depends_on: {db: {condition: service_healthy}}
		    x-tutti: {job: always}`)
	for range tries {
		p.run("up", "-d")
		p.run("logs", "client").says("connected")
		p.run("down", "-v", "-t", "0")
	}
}

func TestTakenPortNamesItsHolder(t *testing.T) {
	const published = `
		services:
		  web: {<<: *base, command: [$SERVER], x-tutti: {process: $HOST, endpoints: {http: {port_env: PORT, publish: %d}}}}`
	forBothKinds(t, func(t *testing.T, p *project) {
		port := freePort(t)
		listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port))
		must(t, err)
		defer listener.Close()
		p.compose(fmt.Sprintf(published, port))
		p.try("up", "-d").exits(1).says(strconv.Itoa(port), strconv.Itoa(os.Getpid()))
		must(t, listener.Close())
		p.run("up", "-d")

		t.Cleanup(func() { p.run("-p", p.name+"b", "down", "-t", "0") })
		p.try("-p", p.name+"b", "up", "-d").exits(1).says(strconv.Itoa(port), "stack "+p.name)
	})
}

func TestTakenDockerPortNamesTheContainer(t *testing.T) {
	t.Parallel()
	holder, p, port := newDockerProject(t), newDockerProject(t), freePort(t)
	for _, each := range []*project{holder, p} {
		each.compose(fmt.Sprintf(`
			services:
			  web: {<<: *base, command: [sleep, "600"], ports: ["127.0.0.1:%d:80"]}`, port))
	}
	holder.run("up", "-d")
	p.try("up", "-d").exits(1).says(strconv.Itoa(port), holder.name+"-web-1")
}

func TestMissingBindFileIsWarnedOfFirst(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.compose(`
		services:
		  web: {image: busybox, command: ["true"], volumes: ["./app.conf:/etc/app.conf"]}`)
	first, _, _ := strings.Cut(p.run("up", "-d").stderr, "\n")
	if !strings.HasPrefix(first, "warning:") || !strings.Contains(first, "app.conf") {
		t.Fatalf("the first line is %q, want a warning about app.conf", first)
	}
}

func TestTurningUnhealthyShowsTheCheck(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(`
			services:
			  db:
			    <<: *base
			    command: [sleep, "600"]
			    healthcheck: {test: "! cat trouble 2>/dev/null", interval: 300ms, retries: 2}
			    x-tutti: {process: $HOST}`)
		p.run("up", "-d")
		p.write("trouble", "too many clients")
		p.awaitState("db", "unhealthy")
		p.run("ps").says("unhealthy", "too many clients")
		p.run("why").says("db is unhealthy", "too many clients")
		equal(t, "ok", p.status().OK, false)

		must(t, os.Remove(p.path("trouble")))
		p.awaitState("db", "ready")
		equal(t, "why's verdict", decode[struct{ OK bool }](p.run("why", "--json")).OK, true)
	})
}

func TestReadyChecksHoldUpUntilTheyPass(t *testing.T) {
	underRace(t)
	forBothKinds(t, func(t *testing.T, p *project) {
		p.write("sick", "")
		p.compose(`
			services:
			  http:
			    <<: *base
			    command: [$SERVER]
			    environment: {SICK_FILE: sick}
			    x-tutti: {process: $HOST, endpoints: {http: {port_env: PORT}}, ready: {http: /healthz}}
			  tcp:
			    <<: *base
			    command: [sh, -c, "while test -e sick; do sleep 0.1; done; exec $SERVER"]
			    x-tutti: {process: $HOST, endpoints: {main: {port_env: PORT}}, ready: {tcp: true}}
			  log:
			    <<: *base
			    command: [sh, -c, "echo not up; while test -e sick; do sleep 0.1; done; echo up in 3ms; exec sleep 600"]
			    x-tutti: {process: $HOST, ready: {log: '^up in \d+ms$$'}}`)
		up := p.start("up", "-d")
		for _, complaint := range []string{"503 Service Unavailable: feeling sick", "tcp: starting: ", "no line of its log matches"} {
			up.awaitOutput(complaint)
		}
		for _, service := range p.status().Services {
			equal(t, service.Name+"'s state", service.State, "starting")
		}
		must(t, os.Remove(p.path("sick")))
		up.wait().exits(0)
		for _, service := range p.status().Services {
			equal(t, service.Name+"'s state", service.State, "ready")
		}
	})
}

func TestOnlyAnEagerCheckRunsBeforeItsInterval(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(`
			services:
			  web:
			    <<: *base
			    command: [sleep, "600"]
			    healthcheck: {test: [CMD, touch, checked], interval: 1h}
			    x-tutti: {process: $HOST, eager: $EAGER}`)
		p.with("EAGER=false").try("up", "-d", "--wait-timeout", "3").exits(1).says("web failed", "not ready in 3")
		equal(t, "a check has run", p.exists("checked"), false)
		p.with("EAGER=true").run("up", "-d")
	})
}

func TestDeadlinesNameTheirBlocker(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		timeout string
		flags   []string
	}{
		"ready_timeout": {"2s", nil},
		"wait-timeout":  {"1h", []string{"--wait-timeout", "2"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newProject(t)
			p.compose(`
				services:
				  db:
				    command: sleep 600
				    healthcheck: {test: "echo still recovering; test -e recovered", interval: 200ms}
				    x-tutti: {process: true, ready_timeout: $TIMEOUT}
				  api: {command: sleep 600, depends_on: {db: {condition: service_healthy}}, x-tutti: {process: true}}`)
			p.with("TIMEOUT=1h").interruptUpAt("still recovering")
			p.with("TIMEOUT="+c.timeout).try(append([]string{"up", "-d"}, c.flags...)...).exits(1).
				says("✗ db failed: it was not ready in 2", "still recovering", "api is waiting for db")
			equal(t, "db's state", p.service("db").State, "failed")
			p.write("recovered", "")
			p.awaitState("db", "ready")
		})
	}
}

func TestMissingProgramFailsAtOnce(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		for _, command := range []string{"[no-such-program]", "[sh, -c, no-such-program]"} {
			p.compose(`
				services:
				  api: {<<: *base, command: ` + command + `, restart: always, x-tutti: {process: $HOST, ready: {log: never}}}`)
			p.try("up", "-d").exits(1).says("✗ api failed", "no-such-program").omits("not ready in")
		}
	})
}

func TestOptionalDependencyDoesNotHoldItsUserBack(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(`
		services:
		  cache: {command: exit 4, x-tutti: {process: true, ready: {log: never}}}
		  tracer: {command: sleep 600, profiles: [debug], x-tutti: {process: true}}
		  api:
		    command: sleep 600
		    depends_on:
		      cache: {condition: service_healthy, required: false}
		      tracer: {condition: service_started, required: false}
		    x-tutti: {process: true}`)
	p.run("up", "-d").says("warning: api: it goes ahead without cache", "✗ cache failed: exited with code 4", "up without cache")
	p.try("up", "--wait").exits(1).says("✗ cache failed: exited with code 4")
	equal(t, "api's state", p.service("api").State, "running")
	equal(t, "tracer's instances", len(p.service("tracer").Instances), 0)
}

func TestJobsRunAsOftenAsTheyAsk(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(`
			x-job: &job {<<: *base, environment: {V: $V}}
			services:
			  always: {<<: *job, command: [sh, -c, "printf x >> always"], x-tutti: {process: $HOST}}
			  changed: {<<: *job, command: [sh, -c, "printf x >> changed"], x-tutti: {process: $HOST, job: on-change}}
			  once:
			    <<: *job
			    command: [sh, -c, "test -e always && printf x >> once"]
			    depends_on: {always: {condition: service_completed_successfully}}
			    x-tutti: {process: $HOST, job: once}`)
		for _, step := range [][2]string{{"1", "x x x"}, {"1", "xx x x"}, {"2", "xxx xx x"}} {
			p.with("V="+step[0]).run("up", "-d")
			equal(t, "the runs", p.read("always")+" "+p.read("changed")+" "+p.read("once"), step[1])
		}
	})
}

func TestFailedJobRunsAgain(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(`
		services:
		  seed: {command: test -e fixed, x-tutti: {process: true, job: once}}
		  api: {command: sleep 600, depends_on: {seed: {condition: service_completed_successfully}}, x-tutti: {process: true}}`)
	p.try("up", "-d").exits(1).says("✗ seed failed: exited with code 1", "api is waiting for seed")
	p.write("fixed", "")
	p.run("up", "-d")
	equal(t, "api's state", p.service("api").State, "running")
}

func TestWhyCountsTheRestartsOfAStartingService(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(`
		services:
		  api:
		    command: "test -e crashed && touch again && exec sleep 600; touch crashed; exit 1"
		    restart: on-failure
		    x-tutti: {process: true, ready: {log: never}}`)
	p.run("up", "--no-wait")
	eventually(t, func() error {
		_, err := os.Stat(p.path("again"))
		return err
	})
	p.awaitState("api", "starting")
	p.run("why").says("api is starting: it has crashed 1 time; the last run exited with code 1")
}

func TestContainerTakenAwayFailsUp(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.compose(gatedService)
	up := p.start("up", "-d")
	p.awaitFile("starts")
	p.other("docker", "rm", "-f", p.instance("api").ID)
	up.wait().exits(1).says("✗ api failed")
	p.write("open-1", "")
	p.run("up", "-d")
}
