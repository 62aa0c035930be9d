package e2e

import (
	"fmt"
	"strings"
	"testing"
)

func TestClusterServersKeepTheirPasswordsWithTheirClaims(t *testing.T) {
	t.Parallel()
	p := newDeployedProject(t)
	// The jobs wait for the route, which a busy node may take any time to set up.
	p.compose(fmt.Sprintf(`
	services:
	  db: {provider: {type: postgres}}
	  cache: {provider: {type: redis}}
	  sql:
	    image: postgres
	    command: [sh, -c, 'until pg_isready -qh db; do sleep 0.1; done; psql "$$DB_URL" -Atq -c "create table if not exists runs(); insert into runs default values" -c "select count(*) || \$$\$$ rows\$$\$$ from runs"']
	    depends_on: [db]
	    tmpfs: [/var/lib/postgresql/data]
	    x-tutti: {job: always}
	  count:
	    image: redis
	    command: [sh, -c, 'until redis-cli -h cache ping; do sleep 0.1; done; echo "$$(redis-cli -u "$$SESSIONS" incr runs) visits"']
	    x-tutti: {job: always, environment: {SESSIONS: "{{cache.url}}"}}
	x-tutti: {targets: {kubernetes: {storage: {class: %s}}}}`, p.offerVolumes(2)))
	passwords := func() []string {
		return strings.Fields(p.kubectl("get", "secrets", "--selector=tutti.data", `--output=go-template={{range .items}}{{.data.password | base64decode}} {{end}}`))
	}

	up := p.run("up", "-d")
	first := passwords()
	equal(t, "passwords", len(first), 2)
	up.omits(first...)
	p.run("logs", "sql", "count").says("1 rows", "1 visits", "NOAUTH")
	if workloads := p.kubectl("get", "deployments,jobs", "--output=yaml"); strings.Contains(workloads, first[0]) || strings.Contains(workloads, first[1]) {
		t.Error("a workload shows a password")
	}

	p.asPlanned("down", "-t", "0").says("db-postgres", "cache-redis")
	mate := p.teammate()
	mate.run("up", "-d")
	mate.run("logs", "sql", "count").says("2 rows", "2 visits")
	equal(t, "the passwords after down", strings.Join(passwords(), " "), strings.Join(first, " "))

	p.kubectl("delete", "secret/db-postgres-password")
	mate.run("plan").says("Secret/db-postgres-password")
	mate.run("up", "-d")
	mate.run("logs", "sql").says("3 rows")
	equal(t, "the passwords after one was deleted", strings.Join(passwords(), " "), strings.Join(first, " "))
	mate.asPlanned("down", "-v", "-t", "0")
	equal(t, "what is left", p.objects("deploy,job,pod,svc,secret,cm,pvc"), "")
}

func TestClusterServersKeepTheirDataOnTheirClaims(t *testing.T) {
	t.Parallel()
	p := newDeployedProject(t)
	file := fmt.Sprintf(`
	services:
	  db17: {provider: {type: postgres, options: {image: "postgres:17"}}, volumes: ["home:/var/lib/postgresql"]}
	  db: %%s
	volumes: {home: {}}
	x-tutti: {targets: {kubernetes: {storage: {class: %s}}}}`, p.offerVolumes(2))
	p.compose(fmt.Sprintf(file, `{image: "postgres:17", environment: {POSTGRES_PASSWORD: mine}, healthcheck: {test: pg_isready -h 127.0.0.1}}`))
	p.run("up", "-d")
	p.noteAll("at first", "a", "db17", "db")
	p.compose(fmt.Sprintf(file, "{provider: {type: postgres}}"))
	p.run("up", "-d", "--force-recreate")
	p.noteAll("in new pods", "ab", "db17", "db")
	p.run("rollback")
	p.noteAll("after a rollback", "abc", "db")
	equal(t, "claims", len(strings.Fields(p.objects("pvc"))), 2)
}

// The lab's untagged postgres is 17, and so not the version that new data gets.
func TestClusterKeepsTheLastReleasesResources(t *testing.T) {
	t.Parallel()
	p, old := newDeployedProject(t), lastRelease(t)
	p.compose(fmt.Sprintf(`
	services:
	  db: {provider: {type: postgres}}
	  db-home: {provider: {type: postgres}, volumes: ["home:/var/lib/postgresql"]}
	  cache: {provider: {type: redis}}
	  plain: {image: "redis:7", healthcheck: {test: redis-cli ping}}
	volumes: {home: {}}
	x-tutti: {targets: {kubernetes: {storage: {class: %s}}}}`, p.offerVolumes(4)))
	p.other(old, "up", "-d")
	services := []string{"db", "db-home", "cache"}
	p.noteAll("at first", "a", services...)
	kept := func() string {
		return p.kubectl("get", "pods", "--output=name", "--selector=tutti.service in (db, cache)") + p.kubectl("get", "secret/db-postgres-password", "--output=jsonpath={.data}")
	}
	before := kept()
	p.kubectl("delete", "secret/db-postgres-password")

	p.try("stop", "db-home").exits(2).says(":/var/lib/postgresql/data", "run `tutti up` first")
	p.try("down", "plain").exits(2).says(":/data")
	p.run("down", "-t", "0", "--yes", "plain")
	p.run("up", "-d", "--no-recreate", "db-home").omits("copied")
	p.run("plan").says("is first copied")
	p.run("up", "-d").says("copied to its claim")
	equal(t, "the pods and the password after the upgrade", kept(), before)
	p.noteAll("after the upgrade", "ab", services...)
	p.run("plan", "--exit-code")
	p.run("down", "-t", "2")
	p.teammate().run("up", "-d")
	p.noteAll("after down", "abc", services...)
	equal(t, "the images", p.kubectl("get", "deployments", "--output=jsonpath={..image}"), "redis:8 postgres:17 postgres:17 redis:7")
}

// ticketProvider keeps no state of its own, so each run gives another ticket.
const ticketProvider = `
	x-tutti:
	  providers:
	    ticket:
	      image: busybox
	      timeout: ${LIMIT:-2m}
	      command: |
	        read -r request
	        echo "asked $$request"
	        case "$$request" in
	          *'"action":"down"'*) test -z "${STUBBORN:-}"; exit;;
	          *broken*) echo "no such seat" >&2; exit 3;;
	          *slow*) echo "thinking"; sleep 600;;
	        esac
	        echo "tutti.result: {\"token\": \"t-$$(cat /proc/sys/kernel/random/uuid)\"}"
	        case "$$request" in *lingering*) echo "handed over"; until [ -e /tmp/seen ]; do sleep 0.1; done;; esac`

func TestClusterProviderRunsAsAJobAndFeedsItsConsumers(t *testing.T) {
	t.Parallel()
	p := newDeployedProject(t)
	p.compose(`
	services:
	  pass: {provider: {type: ticket, options: {seat: "${SEAT:-one}"}}}
	  app:
	    <<: {` + idlePod + `}
	    x-tutti: {environment: {MODE: "Bearer {{pass.token}}"}}` + ticketProvider)
	token := func() string {
		return p.kubectl("get", "secret/app-outputs", "--output=go-template={{.data.PASS_TOKEN | base64decode}}")
	}
	const runs = "job,pod --selector=tutti.one-off"
	noRunIsLeft := func() {
		equal(t, runs, p.kubectl(append([]string{"get", "--output=name"}, strings.Fields(runs)...)...), "")
	}

	p.run("plan").says("create pass", "create app")
	up := p.run("up", "-d").says(`"action":"up"`, `"seat":"one"`)
	first := token()
	up.omits(first)
	noRunIsLeft()
	p.run("logs", "app").says("hello Bearer " + first)

	mate := p.teammate()
	mate.run("plan", "--exit-code")
	mate.run("up", "-d").says("revision 1").omits("asked")
	mate.run("logs", "pass").says("asked").omits(first)
	equal(t, "the teammate's token", token(), first)

	mate.with("SEAT=two").run("up", "-d").says(`"seat":"two"`)
	equal(t, "the token is the first", token() == first, false)
	p.run("logs", "app").says("hello Bearer " + token())

	p.with("STUBBORN=1").try("down", "-v", "-t", "0").exits(1).says(`"action":"down"`, "exited with code 1")
	noRunIsLeft()
	p.teammate().run("down", "-v").says(`"action":"down"`, `"seat":"two"`)
	equal(t, "what is left", p.objects("deploy,job,pod,svc,secret,cm"), "")
}

func TestClusterProvidersResultStaysOutOfItsPodsLog(t *testing.T) {
	t.Parallel()
	p := newDeployedProject(t)
	p.compose(`
	services:
	  pass: {provider: {type: ticket, options: {seat: lingering}}}
	  bare: {provider: {type: shellless}, profiles: [bare]}` + ticketProvider + `
	    shellless: {image: ` + p.publishWithVolume("bare", "", "bin/sh") + `, command: [echo, 'tutti.result: {}']}`)
	up := p.start("up", "-d")
	up.awaitOutput("handed over")
	result{t: t, stdout: p.kubectl("logs", "job/pass-provider")}.says("handed over").omits("tutti.result", `"t-`)
	p.startCommand(p.command("kubectl", "--namespace", p.name, "exec", "job/pass-provider", "--", "touch", "/tmp/seen")).wait() // which the pod's end may kill
	up.wait().exits(0).omits("log collector")
	p.run("up", "-d", "bare").says("log collector", "lacks /bin/sh")
}

func TestClusterProviderThatFailsLeavesNoJob(t *testing.T) {
	t.Parallel()
	p := newDeployedProject(t)
	file := `
	services:
	  pass: {provider: {type: ticket, options: {seat: "${SEAT:-one}"}}}` + ticketProvider
	p.compose(file)
	p.with("SEAT=broken").try("up", "-d").exits(1).says("exited with code 3", "no such seat")
	equal(t, "after a failure", p.objects("job,pod"), "")

	p.with("SEAT=slow", "LIMIT=1s").try("up", "-d").exits(1).says("timed out after 1s")
	equal(t, "after the deadline", p.objects("job"), "")
	p.awaitObjects("pod", "") // a busy controller may make one for a Job that has just gone

	p.compose(strings.Replace(file, "image: busybox", "image: busybox:no-such-tag", 1))
	p.try("up", "-d").exits(1).says("no such image busybox:no-such-tag")
	equal(t, "after a failed pull", p.objects("job,pod"), "")
}
