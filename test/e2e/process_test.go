package e2e

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"tutti/internal/host/proc"
)

// awaitProcess returns the process whose id a service writes to a file.
func (p *project) awaitProcess(file string) proc.Identity {
	p.t.Helper()
	pid, err := strconv.Atoi(p.awaitFile(file))
	must(p.t, err)
	return identify(p.t, pid).Identity
}

func identify(t *testing.T, pid int) proc.Process {
	t.Helper()
	table, err := proc.Table()
	must(t, err)
	for _, process := range table {
		if process.PID == pid {
			return process
		}
	}
	t.Fatalf("process %d does not run", pid)
	return proc.Process{}
}

func awaitGone(t *testing.T, process proc.Identity) {
	t.Helper()
	eventually(t, func() error {
		if process.Alive() {
			return fmt.Errorf("process %d still runs", process.PID)
		}
		return nil
	})
}

// killOutright ends one of the test's own processes with SIGKILL.
func killOutright(t *testing.T, pid int) {
	t.Helper()
	process := identify(t, pid)
	must(t, syscall.Kill(pid, syscall.SIGKILL))
	awaitGone(t, process.Identity)
}

// stateFilesWith lists the files in the state folder that hold a text.
func (p *project) stateFilesWith(text string) (paths []string) {
	p.t.Helper()
	must(p.t, filepath.WalkDir(p.home, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if data, _ := os.ReadFile(path); bytes.Contains(data, []byte(text)) {
				paths = append(paths, path)
			}
		}
		return err
	}))
	return paths
}

// answerAt returns the body of a GET, made on a connection of its own.
func answerAt(t *testing.T, url string) string {
	t.Helper()
	response, err := (&http.Client{Timeout: timeout, Transport: &http.Transport{DisableKeepAlives: true}}).Get(url)
	must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	equal(t, "the status of "+url, response.StatusCode, http.StatusOK)
	return strings.TrimSpace(string(body))
}

func TestProcessCommandsAndEnvironment(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.write("app.env", "A=file\nB=file\nC='two words'\n")
	p.write("sub/tool", "#!/bin/sh\nprintf '[%s]' \"$@\" > ../list\n")
	p.compose(`
		x-job: &job {process: true, job: always}
		services:
		  env: {command: 'echo "$$A $$B $$C $$D" > env', env_file: app.env, environment: {B: inline}, x-tutti: *job}
		  string: {command: "true && (echo 'a  b' | cat) > string", x-tutti: *job}
		  list:
		    image: not-used-here
		    command: [not, used]
		    x-tutti: {job: always, process: {command: [./tool, "a b", "&&", "$$A"], working_dir: sub}}`)
	p.with("A=inherited", "B=inherited", "D=inherited").run("up", "-d")
	equal(t, "the variables", p.read("env"), "file inline two words inherited\n")
	equal(t, "the string's output", p.read("string"), "a  b\n")
	equal(t, "the list's arguments", p.read("list"), "[a b][&&][$A]")
}

func TestProcessInheritsFromItsUp(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(`
		services:
		  api: {command: 'echo "$$TOKEN/$$OTHER" > seen; echo ok; exec sleep 600', x-tutti: {process: true, ready: {log: ok}}}
		  idle: {command: sleep 600, x-tutti: {process: true}}`)
	p.with("TOKEN=of-the-daemon", "OTHER=of-the-daemon").run("up", "-d", "idle")
	p.with("TOKEN=first-hunter2").run("up", "-d")
	equal(t, "what api saw", p.read("seen"), "first-hunter2/\n")

	before := p.instance("api")
	p.with("TOKEN=second-hunter2").run("up", "-d")
	equal(t, "api after another environment", p.instance("api"), before)

	p.run("daemon", "stop")
	p.with("TOKEN=third").run("exec", "api", "sh", "-c", "echo $TOKEN").says("hunter2")
	equal(t, "state files with the token", strings.Join(p.stateFilesWith("hunter2"), " "), "")
}

func TestProcessRestartPolicies(t *testing.T) {
	underRace(t)
	t.Parallel()
	p := newProject(t)
	p.compose(`
		x-crash: &crash {command: "until test -e go; do sleep 0.1; done; printf x >> $$OUT; exit $$CODE", x-tutti: {process: true}}
		services:
		  never: {<<: *crash, environment: {OUT: never, CODE: 1}}
		  clean: {<<: *crash, environment: {OUT: clean, CODE: 0}, restart: on-failure}
		  capped: {<<: *crash, environment: {OUT: capped, CODE: 1}, restart: "on-failure:2"}
		  always: {<<: *crash, environment: {OUT: always, CODE: 0}, restart: always}`)
	p.run("up", "-d")
	p.run("daemon", "stop")
	p.write("go", "")
	eventually(t, func() error {
		if runs := p.read("always"); len(runs) < 4 {
			return fmt.Errorf("always has run %d times with no daemon", len(runs))
		}
		return nil
	})
	p.awaitState("never", "failed")
	p.awaitState("clean", "completed")
	p.awaitState("capped", "failed")
	equal(t, "the runs", p.read("never")+" "+p.read("clean")+" "+p.read("capped"), "x x xxx")

	// The backoff soon leaves it restarting for most of the time.
	p.awaitState("always", "restarting")
	p.run("stop", "always")
	equal(t, "always after stop", p.service("always").State, "stopped")
}

func TestStopSignalAndGrace(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(`
			services:
			  polite:
			    <<: *base
			    command: [sh, -c, "trap 'sleep 0.3; echo flushed > farewell; exit' USR1; echo ok; while :; do sleep 0.1; done"]
			    stop_signal: SIGUSR1
			    stop_grace_period: 1h
			    x-tutti: {process: $HOST, ready: {log: ok}}
			  deaf:
			    <<: *base
			    command: [sh, -c, "trap '' TERM; echo ok; sleep 600"]
			    stop_grace_period: 1s
			    x-tutti: {process: $HOST, ready: {log: ok}}`)
		p.run("up", "-d")
		p.run("stop")
		equal(t, "the farewell", p.read("farewell"), "flushed\n")
		for _, service := range p.status().Services {
			equal(t, service.Name+"'s state", service.State, "stopped")
		}
	})
}

func TestDownLeavesNoDescendant(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.write("child", "#!/bin/sh\necho $$ > \"$1\"\nexec sleep 600\n")
	p.write("parent", `#!/bin/sh
		./child forked &
		(trap '' TERM; exec ./child deaf) &
		env -i PATH="$PATH" ./child bare &
		(./child orphan &)
		$DETACH ./child session &
		($DETACH ./child daemon &)
		(trap '' TERM; env -i PATH="$PATH" $DETACH ./child hidden &)
		wait`)
	p.compose(`
		services:
		  tree: {command: [./parent], environment: {DETACH: $DETACH}, stop_grace_period: 1s, x-tutti: {process: true}}`)
	setsid, err := proc.Env(os.Environ()).LookPath("setsid", p.dir)
	if err != nil {
		t.Log("with no setsid program, every descendant stays in the session")
	}
	p.with("DETACH="+setsid).run("up", "-d")
	descendants := map[string]proc.Identity{}
	for _, name := range []string{"forked", "deaf", "bare", "orphan", "session", "daemon", "hidden"} {
		descendants[name] = p.awaitProcess(name)
	}
	p.run("down")
	for name, process := range descendants {
		if process.Alive() {
			t.Errorf("%s (pid %d) is left", name, process.PID)
			killOutright(t, process.PID)
		}
	}
}

func TestProcessReplicasShareAnEndpoint(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	fixed := strconv.Itoa(freePort(t))
	p.compose(`
		services:
		  api:
		    command: [$SERVER]
		    deploy: {replicas: 3}
		    x-tutti: {process: true, endpoints: {http: {port_env: PORT}}, ready: {http: /healthz}}
		  fixed:
		    command: [$SERVER]
		    environment: {PORT: ` + fixed + `, VERSION: direct}
		    x-tutti: {process: true, endpoints: {http: {port: ` + fixed + `}}, ready: {tcp: true}}`)
	address := strings.TrimSpace(p.run("port", "api", "http").stdout)
	equal(t, "services after port", len(p.status().Services), 0)
	p.run("up", "-d").says("http://"+address, "http://127.0.0.1:"+fixed)
	answers := map[string]bool{}
	for range 9 {
		answers[answerAt(t, "http://"+address)] = true
	}
	equal(t, "replicas that answered", len(answers), 3)
	equal(t, "the fixed port's server", strings.Fields(answerAt(t, "http://127.0.0.1:"+fixed))[0], "direct")

	p.run("down")
	p.run("up", "-d")
	equal(t, "the address after down and up", p.service("api").Endpoints["http"].URL, "http://"+address)
	p.try("port", "api", "htp").exits(2).says(`"http"`)
	p.try("up", "-d", "--scale", "fixed=2").exits(2).says("port_env")
}

func TestHooksRunAroundTheService(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(`
		services:
		  api:
		    command: "test -e order && echo ok && exec sleep 600"
		    environment: {WHO: api}
		    pre_start: [{command: [sh, -c, "echo pre_start $$WHO >> order"]}]
		    post_start: [{command: [sh, -c, "echo post_start $$WHO >> order"], environment: {WHO: hook}}]
		    pre_stop: [{command: [sh, -c, "echo pre_stop $$WHO >> order"]}]
		    x-tutti: {process: true, ready: {log: ok}}
		  broken:
		    command: sleep 600
		    post_start: [{command: [sh, -c, "echo no schema; exit 5"]}]
		    x-tutti: {process: true}`)
	p.run("up", "-d", "api")
	p.run("stop")
	equal(t, "the hooks", p.read("order"), "pre_start api\npost_start hook\npre_stop api\n")
	p.try("up", "-d", "broken").exits(1).says("✗ broken failed", "post_start", "no schema")
	p.try("up", "-d", "broken").exits(1).says("✗ broken failed", "post_start")
}

func TestWorkloadOutlivesAKilledDaemon(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(`
			services:
			  api: {<<: *base, command: [$SERVER], x-tutti: {process: $HOST, endpoints: {http: {port_env: PORT}}, ready: {http: /healthz}}}
			  task:
			    <<: *base
			    command: [sh, -c, "until test -e go; do sleep 0.1; done; echo said unwatched; echo done > done; exit 9"]
			    x-tutti: {process: $HOST}`)
		p.run("up", "-d")
		before, url := p.instance("api"), p.service("api").Endpoints["http"].URL
		killOutright(t, p.daemonPID())
		p.write("go", "")
		p.awaitFile("done")
		answerAt(t, url)

		equal(t, "api under a new daemon", p.instance("api"), before)
		equal(t, "task's reason", p.awaitState("task", "failed").Reason, "exited with code 9")
		p.run("logs", "task").says("said unwatched")
	})
}

func TestKilledSupervisorIsReplaced(t *testing.T) {
	underRace(t)
	t.Parallel()
	p := newProject(t)
	p.compose(`
		services:
		  api: {command: "echo run with $$TOKEN; exec $SERVER", x-tutti: {process: true, endpoints: {http: {port_env: PORT}}, ready: {http: /healthz}}}
		  job: {command: "echo $$$$ >> job; exec sleep 600", x-tutti: {process: true, job: always}}`)
	up := p.with("TOKEN=inherited").start("up", "-d")
	up.awaitOutput("api: ready")
	job, api := p.awaitProcess("job"), identify(t, p.instance("api").PID)
	killOutright(t, api.Parent)

	up.wait().exits(1).says("✗ job failed", "supervisor")
	awaitGone(t, job)
	awaitGone(t, api.Identity)
	answerAt(t, p.awaitState("api", "ready").Endpoints["http"].URL)
	equal(t, "api's runs", strings.Count(p.run("logs", "api").stdout, "run with inherited"), 2)
	equal(t, "the job's runs", strings.Count(p.read("job"), "\n"), 1)
}
