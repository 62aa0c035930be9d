package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"tutti/internal/host/proc"
)

// withProvider writes a file whose resource `queue` is provided by a script, which runs in the project's folder
// as a command or in an image.
func (p *project) withProvider(script, more string) {
	p.t.Helper()
	p.write("provider.sh", "cd "+p.dir+"\nread -r request\necho \"$request\" >>requests\n"+script)
	where, mounts := "", ""
	if p.containers {
		where, mounts = "image: busybox, ", fmt.Sprintf(", volumes: [%q]", p.dir+":"+p.dir)
	}
	p.compose(`
		services:
		  queue: {provider: {type: queue, options: {size: "${SIZE:-1}", label: "${LABEL:-a}"}}` + mounts + `}
		  worker: {<<: *base, command: [sleep, "600"], depends_on: [queue], x-tutti: {process: $HOST}}
		  other: {<<: *base, command: [sleep, "600"], x-tutti: {process: $HOST}}
		x-tutti:
		  providers:
		    queue: {` + where + `command: [sh, ` + p.path("provider.sh") + `], options: {properties: {size: {type: integer}}}, ` + more + `}`)
}

func (p *project) requests() int { return strings.Count(p.read("requests"), "\n") }

func (p *project) checkProviderGone() {
	p.t.Helper()
	p.run("ps", "--json").omits("one_offs")
	if p.containers {
		equal(p.t, "the provider's container", p.other("docker", "ps", "-aq", "--filter", "name="+p.name+"-queue-provider"), "")
	} else if pid, err := strconv.Atoi(strings.TrimSpace(p.read("pid"))); err == nil {
		if process, err := proc.Find(pid); err == nil && process.Alive() {
			p.t.Fatalf("the provider's child %d is left", pid)
		}
	}
}

func TestDeclaredProvider(t *testing.T) {
	underRace(t)
	forBothKinds(t, func(t *testing.T, p *project) {
		p.withProvider(`
			size=$(echo "$request" | sed 's/.*"size":\([0-9]*\).*/\1/')
			echo "making a queue" >&2
			while [ ! -e go ]; do sleep 0.05; done
			# One write, since a line is held back only briefly for the result that makes it secret.
			printf '%s\n' "its pin will be open-sesame" "tutti.result: {\"size\": $size, \"pin\": \"open-sesame\", \"admin-url\": \"amqp://u:swordfish@h\"}"`,
			`result: {properties: {size: {type: integer}, pin: {writeOnly: true}, admin-url: {}}}`)
		p.run("plan").says("create queue")
		equal(t, "runs for a plan", p.requests(), 0)

		up := p.start("up", "-d", "--json")
		up.awaitOutput("making a queue")
		equal(t, "the resource meanwhile", p.service("queue").State, "starting")
		equal(t, "its consumer", p.service("worker").Reason, "waiting for queue")
		p.write("go", "")
		up.wait().exits(0).says("its pin will be (hidden)", "size=1").omits("open-sesame", "swordfish")
		equal(t, "the request", p.read("requests"), fmt.Sprintf(`{"action":"up","stack":%q,"name":"queue","options":{"label":"a","size":1}}`+"\n", p.name))
		equal(t, "an output", p.variable("worker", "QUEUE_ADMIN_URL"), "amqp://u:swordfish@h")
		p.run("logs", "queue").says("making a queue", "result: ").omits("open-sesame", "swordfish")
		p.checkProviderGone()

		p.run("plan", "--exit-code")
		p.run("down").says("Kept the data of queue")
		p.run("up", "-d")
		p.run("restart")
		equal(t, "runs with nothing changed", p.requests(), 1)

		worker, other := p.instance("worker").ID, p.instance("other").ID
		p = p.with("LABEL=b")
		p.run("plan").says("update queue", "known after apply")
		p.run("up", "-d")
		equal(t, "runs after a change", p.requests(), 2)
		equal(t, "the consumer of the same outputs", p.instance("worker").ID, worker)

		revision := p.status().Revision
		p = p.with("SIZE=2")
		p.run("up", "-d")
		equal(t, "a changed output", p.variable("worker", "QUEUE_SIZE"), "2")
		equal(t, "what consumes none", p.instance("other").ID, other)
		p.run("up", "-d")
		equal(t, "the revision", p.status().Revision, revision+1)
		p.run("rollback")
		equal(t, "runs after a rollback", p.requests(), 3)

		p.run("down")
		p.run("down", "-v")
		if last := strings.Split(p.read("requests"), "\n")[3]; !strings.Contains(last, `"action":"down"`) || !strings.Contains(last, `"size":2`) {
			t.Fatalf("the last request is %s", last)
		}
		p.run("down", "-v")
		equal(t, "runs in all", p.requests(), 4)
	})
}

func TestProviderFailures(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		for _, c := range []struct{ script, timeout, want string }{
			{"", "2m", "printed no result line"},
			{`echo 'tutti.result: {"n": 1}'; echo 'namespace.provision.result: {"n": 1}'`, "2m", "more than one result line"},
			{`echo 'tutti.result: {"n": '`, "2m", "not valid JSON"},
			{`echo 'tutti.result: {"n": "one", "token": "open-sesame"}'`, "2m", "does not fit its schema: at n, got string, want integer"},
			{`echo 'tutti.result: {"n": 1}'; exit 7`, "2m", "exited with code 7"},
			{"setsid sleep 600 & echo $! >pid; trap '' TERM; sleep 600", "5s", "timed out after 5s"},
		} {
			p.withProvider("echo 'the quota is used up'\n"+c.script, "timeout: "+c.timeout+", result: {properties: {n: {type: integer}}}")
			up := p.try("up", "-d").exits(1).says("queue failed: its provider queue", c.want, "worker is waiting for queue").omits("open-sesame")
			why := p.run("why").says(c.want)
			if !p.containers || c.timeout != "5s" { // a busy engine can use that up before the script starts
				up.says("queue | the quota is used up")
				why.says("the quota is used up")
			}
			equal(t, "the consumer's instances", len(p.service("worker").Instances), 0)
			p.checkProviderGone()
		}

		// What a failed run has made is dropped too, and a drop that fails holds up nothing else.
		p.withProvider("exit 3", "")
		p.try("down", "-v").exits(1).says("exited with code 3")
		equal(t, "stacks", p.stacks(), "")
		p.withProvider("touch dropped", "")
		p.run("down", "-v")
		equal(t, "dropped", p.exists("dropped"), true)
	})
}

func TestProviderOutlivesNoKilledDaemon(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.withProvider(`[ -e pid ] || { echo $$ >pid; sleep 600; }; echo 'tutti.result: {"n": 1}'`, "")
		up := p.start("up", "-d")
		p.awaitFile("pid")
		must(t, syscall.Kill(p.daemonPID(), syscall.SIGKILL))
		up.wait().exits(0)
		equal(t, "the output", p.variable("worker", "QUEUE_N"), "1")
		p.checkProviderGone()
	})
}

func TestProviderThatCannotBeRemoved(t *testing.T) {
	t.Parallel()
	var refuse atomic.Bool
	p := newDockerProject(t).behindProxy("127.0.0.1", func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method != http.MethodDelete || !refuse.Load() {
			return false
		}
		http.Error(w, "the device is busy", http.StatusInternalServerError)
		return true
	})
	defer refuse.Store(false)
	for script, code := range map[string]int{"exit 7": 1, `echo 'tutti.result: {}'`: 0} {
		refuse.Store(true)
		p.withProvider(script, "")
		up := p.try("up", "-d", "queue").exits(code).says("could not be removed", "the device is busy")
		if code != 0 {
			up.says("exited with code 7")
		}
		refuse.Store(false)
		p.withProvider("", "")
		p.run("down", "-v")
		p.checkProviderGone()
	}
}

// The program follows docs/extension.md of Compose, and knows nothing of tutti.
const composeProvider = `#!/bin/sh
[ "$2" != metadata ] || { echo '{"description": "d", "up": {"parameters": [{"name": "size", "required": true}, {"name": "tag"}]}, "down": {"parameters": []}, "stop": {"parameters": []}}'; exit; }
echo "$(printf '%s\n' "$@" | sort | xargs) $FROM_DOTENV" >>"$CALLS"
[ -z "$REFUSE" ] || { echo '{"type": "error", "message": "no quota"}'; exit 1; }
echo '{"type": "info", "message": "pulling 50%"}'
printf '{\n "type": "debug",\n "message": "x"\n}'
echo '{"type": "setenv", "message": "URL=https://cloud/db?a=b"}{"type": "rawsetenv", "message": "REGION=eu"}'
`

func TestComposeProviderUnderBothTools(t *testing.T) {
	t.Parallel()
	compose := needCompose(t)
	p := newDockerProject(t)
	p.write("bin/awesomecloud", composeProvider)
	p.write(".env", "FROM_DOTENV=yes")
	p.compose(`
		services:
		  database: {provider: {type: awesomecloud, options: {size: 256, tag: [a, b], unlisted: x}}}
		  app: {image: busybox, init: true, command: [sleep, "600"], environment: {REGION: us}, depends_on: [database]}`)
	p = p.with("PATH=" + p.path("bin") + ":" + os.Getenv("PATH"))

	var seen []string
	for _, tool := range [][]string{compose, {"tutti"}} {
		calls := filepath.Base(tool[0]) + ".calls"
		run := func(args ...string) string {
			return p.with("CALLS="+p.path(calls)).other(tool[0], append(tool[1:], args...)...)
		}
		run("up", "-d")
		variables := run("exec", "-T", "app", "sh", "-c", "echo $DATABASE_URL $REGION")
		run("up", "-d")
		run("stop")
		run("down")
		seen = append(seen, variables+"\n"+p.read(calls))
	}
	equal(t, "what tutti did", seen[1], seen[0])
	if !strings.HasPrefix(seen[0], "https://cloud/db?a=b eu\n") || strings.Count(seen[0], "--size=256 --tag=a --tag=b compose database up yes") != 2 {
		t.Fatalf("under Compose: %s", seen[0])
	}

	p = p.with("CALLS=" + p.path("more.calls"))
	p.run("up", "-d").says("pulling 50%")
	app := p.idsOf("app")
	p.run("stop", "--dry-run").says("stop database: its provider is told")
	p.run("down", "--dry-run").says("- remove resource database")
	p.run("up", "-d")
	equal(t, "the consumer after a second up", p.idsOf("app"), app)
	p.with("REFUSE=1").try("up", "-d").exits(1).says("reported an error: no quota")
	p.compose("services: {database: {provider: {type: awesomecloud}}}")
	p.try("up", "-d").exits(1).says("requires the option size")
}

func TestProviderFollowsWhatItConsumes(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.write("first.sh", `echo "tutti.result: {\"v\": $(sed 's/.*"v":"\([0-9]*\).*/\1/')}"`)
	p.write("second.sh", `echo $FIRST_V >>runs; echo "tutti.result: {\"saw\": \"$FIRST_V\"}"`)
	p.compose(`
		services:
		  first: {provider: {type: first, options: {v: "${V:-1}", other: "${OTHER:-a}"}}}
		  second: {provider: {type: second}, depends_on: [first]}
		  app: {command: [sleep, "600"], depends_on: [second], x-tutti: {process: true}}
		x-tutti: {providers: {first: {command: sh first.sh}, second: {command: sh second.sh}}}`)
	p.run("up", "--no-start")
	equal(t, "runs with --no-start", p.read("runs"), "")
	p.run("start")
	app := p.instance("app").ID
	p.with("OTHER=b").run("up", "-d")
	equal(t, "runs for the same output", p.read("runs"), "1\n")
	equal(t, "the consumer", p.instance("app").ID, app)

	p = p.with("V=2")
	p.run("plan").says("update second", "environment.SECOND_SAW: (hidden) → (known after apply)")
	p.run("up", "-d")
	equal(t, "the value at the end of the chain", p.variable("app", "SECOND_SAW"), "2")
	p.run("plan", "--exit-code")
}

func TestProviderHasItsDependenciesForDown(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.compose(fmt.Sprintf(`
		services:
		  cache: {provider: {type: redis}}
		  seed: {provider: {type: seed}, depends_on: [cache], volumes: [%q]}
		x-tutti: {providers: {seed: {image: redis, command: [sh, /here/seed.sh]}}}`, p.dir+":/here"))
	p.write("seed.sh", `
		if grep -q '"down"'; then [ ! -e /here/refuse ] && redis-cli -u "$CACHE_URL" get k >/here/dropped; exit; fi
		redis-cli -u "$CACHE_URL" incr k && echo 'tutti.result: {}'`)
	p.run("up", "-d")
	p.run("down")
	p.write("refuse", "")
	p.try("down", "-v").exits(1).says("the remaining data is kept", p.name+"_cache-redis")
	p.run("up", "-d").says("its provider's last run did not succeed")

	p.run("stop")
	must(t, os.Remove(p.path("refuse")))
	p.run("down", "-v")
	equal(t, "what the provider found", p.read("dropped"), "2\n")
	equal(t, "volumes", p.other("docker", "volume", "ls", "-q", "--filter", "name="+p.name), "")
	equal(t, "stacks", p.stacks(), "")
}

func TestProviderOfAnotherStacksServiceAndItsConfig(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	billing := p.sibling()
	billing.compose("services:" + server("api", "billing", ""))
	p.write("hook.sh", `cat >>requests; bash -c 'exec 3<>/dev/tcp/127.0.0.1/$AT' && echo 'tutti.result: {}'`)
	p.compose(`
		services:
		  seed: {command: "echo ran >>runs", x-tutti: {process: true, job: always}}
		  hook: {provider: {type: hook, options: {n: 4, tags: [a]}}, depends_on: {seed: {condition: service_completed_successfully}}, x-tutti: {environment: {AT: "{{api.port}}"}}}
		x-tutti: {uses: {api: {` + billing.pathTo() + `, wait: true}}, providers: {hook: {command: sh hook.sh}}}`)
	p.run("up", "-d")
	p.write("elsewhere/printed.yaml", p.run("config").stdout)
	p.run("-f", "elsewhere/printed.yaml", "plan", "--yes").says("left alone: hook")

	for _, first := range []string{"stop", "down"} {
		p.run("up", "-d")
		p.run(first)
		p.write("runs", "")
		p.write("requests", "")
		p.run("down", "-v")
		equal(t, "requests after "+first, strings.Count(p.read("requests"), `"down"`), 1)
		equal(t, "runs of the job", p.read("runs"), "")
		equal(t, "stacks", p.stacks(), "")
	}
}
