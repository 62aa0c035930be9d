package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"tutti/internal/host/proc"
)

func (p *project) startInterceptable() {
	p.t.Helper()
	p.compose("services:" + server("api", "${VERSION:-real}", `heal: true, environment: {FRONT: "{{front.url}}"}`) + server("front", "front", `environment: {API: "{{api.url}}"}`))
	p.run("up", "-d")
}

func TestInterceptWithACommand(t *testing.T) {
	underRace(t)
	forBothKinds(t, func(t *testing.T, p *project) {
		p.startInterceptable()
		debugger := []string{"intercept", "api", "--", "sh", "-c", `echo $$ >pid; VERSION=debug-$VERSION exec "$0"`, filepath.Join(binDir, "server")}
		intercept := p.start(debugger...)
		intercept.awaitOutput("listening on")
		equal(t, "the state", p.service("api").State, "intercepted")
		equal(t, "its own instance", p.instance("api").State, "stopped")
		equal(t, "by endpoint", versionAt(t, p.endpointURL("api")), "debug-real")
		equal(t, "from another service", p.calls("front", "API"), "debug-real")
		equal(t, "its own call", p.calls("api", "FRONT"), "front")
		p.try("intercept", "api").exits(2).says("already intercepted")
		p.try("restart", "api").exits(2).says("is intercepted")

		// Nothing brings the instances back meanwhile, and an edit waits for them.
		p.with("VERSION=edited").run("up", "-d").says("intercepted")
		p.run("daemon", "stop")
		p.run("restart")
		equal(t, "after up and restart", p.calls("front", "API"), "debug-real")
		must(t, intercept.Process.Signal(os.Interrupt))
		intercept.wait().exits(0)
		equal(t, "the state afterwards", p.service("api").State, "ready")
		equal(t, "the call afterwards", p.calls("front", "API"), "edited")

		p.try("intercept", "api", "--", "sh", "-c", "exit 7").exits(7)
		equal(t, "after a command that failed", p.calls("front", "API"), "edited")

		intercept = p.start(debugger...)
		intercept.awaitOutput("listening on")
		pid, err := strconv.Atoi(p.awaitFile("pid"))
		must(t, err)
		must(t, intercept.Process.Kill())
		p.awaitState("api", "ready")
		equal(t, "the call after a kill", p.calls("front", "API"), "edited")
		if process, err := proc.Find(pid); err == nil && process.Alive() {
			t.Fatal("the command has outlived a killed intercept")
		}
		equal(t, "healings", p.healings(), 0)
	})
}

func TestInterceptForAnIDE(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.startInterceptable()
		begin := func() (*running, map[string]string) {
			intercept := p.start("intercept", "api", "--json")
			intercept.awaitOutput("Start your program")
			intercept.awaitOutput("}\n") // stdout is read apart from stderr, and may lag behind it
			answer := decode[struct {
				Ports       map[string]int
				Environment map[string]string
			}](result{t: t, stdout: intercept.stdout.String()})
			equal(t, "the port", answer.Environment["PORT"], strconv.Itoa(answer.Ports["http"]))
			return intercept, answer.Environment
		}
		intercept, environment := begin()
		equal(t, "what env says meanwhile", p.environment("api")["PORT"], environment["PORT"])
		must(t, intercept.Process.Signal(os.Interrupt))
		intercept.wait().exits(0)
		intercept, again := begin()
		equal(t, "the port of the next time", again["PORT"], environment["PORT"])

		ide := p.startCommand(p.with("VERSION=ide", "PORT="+environment["PORT"]).command(filepath.Join(binDir, "server")))
		ide.awaitOutput("listening on")
		equal(t, "the call", p.calls("front", "API"), "ide")

		// The next daemon finds out what happened while there was none.
		p.run("daemon", "stop")
		must(t, intercept.Process.Kill())
		p.awaitState("api", "ready")
		equal(t, "the call after a kill", p.calls("front", "API"), "real")

		intercept = p.start("intercept", "api", "--port", environment["PORT"])
		intercept.awaitOutput("Start your program")
		equal(t, "the call to a program that already runs", p.calls("front", "API"), "ide")
		p.run("down")
		intercept.wait().exits(1).says("taken down")
		equal(t, "the user's program after down", versionAt(t, "http://127.0.0.1:"+environment["PORT"]), "ide")
	})
}

func TestInterceptOfAPlainComposeService(t *testing.T) {
	t.Parallel()
	p, published, inside := newDockerProject(t), freePort(t), freePort(t)
	p.compose("services:" + server("front", "front", "") + fmt.Sprintf(`
		  api: {<<: *base, command: [$SERVER], environment: {VERSION: real, PORT: %d}, ports: ["%d:%[1]d"], networks: {default: {aliases: [backend]}}}
		  caller: {<<: *base, profiles: [never], environment: {API: "http://backend:%[1]d", FRONT: "http://front:8080", CLOSED: "http://api:1"}}`, inside, published))
	fromHost := p.run("env", "caller", "--json").says("warning: CLOSED ")
	p.run("up", "-d")
	p.run("env", "caller").says("warning: CLOSED ")
	for key, want := range map[string]string{"API": "real", "FRONT": "front"} {
		equal(t, "the answer at "+key, versionAt(t, decode[map[string]string](fromHost)[key]), want)
	}
	check := func(want string) {
		t.Helper()
		equal(t, "on its published port", versionAt(t, fmt.Sprint("http://127.0.0.1:", published)), want)
		for _, name := range []string{"api", "backend"} {
			equal(t, "as "+name, versionAt(t, fmt.Sprintf("%s/call?url=http://%s:%d", p.endpointURL("front"), name, inside)), want)
		}
	}
	intercept := p.start("intercept", "api", "--", "env", "VERSION=debug", filepath.Join(binDir, "server"))
	intercept.awaitOutput(fmt.Sprint("listening on ", inside))
	check("debug")
	must(t, intercept.Process.Signal(syscall.SIGTERM))
	intercept.wait().exits(0)
	check("real")
}

func TestInterceptOfAContainerThatDeclaresNothing(t *testing.T) {
	t.Parallel()
	p, port := newDockerProject(t), strconv.Itoa(freePort(t))
	p.compose("services:" + server("front", "front", "") + `
		  api: {<<: *base, command: [$SERVER], environment: {PATH: /app/bin, VERSION: real, PORT: ` + port + `}}`)
	p.run("up", "-d")
	intercept := p.start("intercept", "api", "--port", port, "--", "env", "VERSION=debug", filepath.Join(binDir, "server"))
	intercept.awaitOutput("listening on")
	equal(t, "the call", versionAt(t, p.endpointURL("front")+"/call?url=http://api:"+port), "debug")
	p.run("down")
	intercept.wait().exits(1).says("inside of the container: PATH", "taken down")
}

func TestBadIntercepts(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.startInterceptable()
	pid, port := p.instance("api").PID, strconv.Itoa(p.service("api").Endpoints["http"].Port)
	p.try("intercept", "apu").exits(2).says(`did you mean "api"`)
	p.try("intercept", "api", "sleep").exits(2).says("put -- before")
	p.try("intercept", "api", "--", "no-such-program").exits(2).says("no-such-program")
	p.try("intercept", "api", "--port", "htp=3000").exits(2).says(`did you mean "http"`)
	p.try("intercept", "api", "--port", port).exits(2).says("where callers arrive")
	equal(t, "the instance", p.awaitState("api", "ready").Instances[0].PID, pid)

	p.run("stop", "api")
	p.run("intercept", "api", "--", "true")
	equal(t, "a service that was stopped", p.service("api").State, "stopped")
	p.run("down")
	p.try("intercept", "api").exits(2).says("tutti up -d api")
}
