package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"tutti/internal/host/proc"
)

func TestReferencesInAllFourDirections(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	const both = `environment: {TO_HOST: "{{host.url}}", TO_BOX: "http://{{box.http.host}}:{{ box.port }}"}`
	p.compose("services:" + hostServer("host", "host", both) + server("box", "box", both) + hostServer("host2", "host2", both) + server("box2", "box2", both))
	before := p.environment("box")
	p.run("plan").says("create relay host")
	equal(t, "stacks after env and plan", p.stacks(), "")

	p.run("up", "-d")
	for _, caller := range []string{"host", "host2", "box", "box2"} {
		equal(t, caller+" to the host process", p.calls(caller, "TO_HOST"), "host")
		equal(t, caller+" to the container", p.calls(caller, "TO_BOX"), "box")
	}
	equal(t, "a container's address of the host process", p.variable("box", "TO_HOST"), "http://host:8080")
	equal(t, "by its name alone", versionAt(t, p.endpointURL("box")+"/call?url=http://host2:8080"), "host2")
	equal(t, "the address from before the start", before["TO_HOST"], p.endpointURL("host"))
	equal(t, "a host process's own", p.variable("host2", "TO_BOX"), before["TO_BOX"])
	p.run("plan", "--exit-code")

	// Every socket that the gateway listens on is on loopback.
	for _, service := range p.status().Services {
		port := service.Endpoints["http"].Port
		listeners, err := proc.Listeners(os.Getpid())
		must(t, err)
		listeners = slices.DeleteFunc(listeners, func(l proc.Listener) bool { return l.Port != port })
		if len(listeners) != 1 || !listeners[0].Address.IsLoopback() {
			t.Fatalf("%s is served on %v", service.Name, listeners)
		}
	}
	equal(t, "ports that the relay publishes", p.other("docker", "port", p.name+"-host-bridge"), "")

	p.run("daemon", "stop")
	equal(t, "with no daemon", versionAt(t, before["TO_BOX"]+"/call?name=TO_HOST"), "host")
	p.other("docker", "rm", "-f", p.name+"-host-bridge")
	equal(t, "without its relay", p.service("host").State, "unhealthy")
	box := p.idsOf("box")
	p.run("up", "-d")
	equal(t, "with it again", p.calls("box", "TO_HOST"), "host")
	equal(t, "the consumer", p.idsOf("box"), box)

	running := func() string {
		return p.other("docker", "ps", "-q", "--filter", "label=com.docker.compose.project="+p.name)
	}
	p.run("stop")
	equal(t, "containers after stop", running(), "")
	p.run("start")
	equal(t, "after start", p.calls("box", "TO_HOST"), "host")
	p.run("down")
	equal(t, "containers after down", running(), "")
}

func TestContainerReachesHostProcessOnItsFixedPort(t *testing.T) {
	t.Parallel()
	p, port := newDockerProject(t), freePort(t)
	p.compose("services:" + server("box", "box", `environment: {API: "{{api.url}}"}`) + fmt.Sprintf(`
		  api: {command: [%s/server], environment: {VERSION: api, PORT: %d}, x-tutti: {process: true, endpoints: {http: {port: %[2]d}}}}`, binDir, port))
	p.run("up", "-d", "box")
	equal(t, "what a reference starts", p.service("api").State, "")
	p.run("up", "-d", "api")
	equal(t, "the answer", p.calls("box", "API"), "api")
	p.run("run", "--rm", "-T", "box", "sh", "-c", "echo $API").says(fmt.Sprintf("http://api:%d", port))
}

func TestOnlyConsumersFollowAnAddress(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose("services:" + strings.Replace(server("api", "api", ""), "PORT}", "PORT, publish: $PUBLISH}", 1) +
		server("front", "front", `environment: {API: "{{api.url}}"}`) + server("other", "other", `environment: {API: "{{api.host}}"}`))
	p.with(fmt.Sprint("PUBLISH=", freePort(t))).run("up", "-d")
	front, other := p.instance("front").PID, p.instance("other").PID

	p = p.with(fmt.Sprint("PUBLISH=", freePort(t)))
	plan := decode[shownPlan](p.run("plan", "--json"))
	equal(t, "the plan", p.planned(), "update api, update front")
	equal(t, "what changes in front", plan.Steps[1].Changes[0].Field, "environment.API")
	equal(t, "what is left alone", plan.Unchanged[0].Service, "other")
	p.run("up", "-d", "api")
	p.awaitNewRun("front", front)
	equal(t, "the answer", p.calls("front", "API"), "api")
	equal(t, "what did not consume the port", p.instance("other").PID, other)
	p.run("plan", "--exit-code")

	p.run("rollback")
	equal(t, "the answer after a rollback", p.calls("front", "API"), "api")
}

func TestEnvFormats(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	const awkward = "it's \"$HOME\" `x` \\n\nline # two"
	encoded, err := json.Marshal(strings.ReplaceAll(awkward, "$", "$$"))
	must(t, err)
	p.compose(`
		services:
		  api: {command: [sleep, "600"], environment: {AWKWARD: ` + string(encoded) + `, SPACED: "a $$b"}, x-tutti: {process: true, endpoints: {http: {port_env: PORT}}, environment: {SELF: "{{api.url}}", LATE: "{{queue.url}}"}}}
		  queue: {provider: {type: queue}}
		x-tutti: {providers: {queue: {command: "touch ran"}}}`)
	p.run("env", "api").says("left out", "LATE", "SELF=http://127.0.0.1:")
	want := p.environment("api")
	equal(t, "the value", want["AWKWARD"], awkward)
	equal(t, "the port to listen on", "http://127.0.0.1:"+want["PORT"], want["SELF"])
	equal(t, "the provider ran", p.exists("ran"), false)

	p.write("api.sh", p.run("env", "api", "--format", "shell").stdout)
	equal(t, "through a shell", p.other("sh", "-c", `. ./api.sh; printf %s "$AWKWARD"`), awkward)
	p.write("api.env", p.run("env", "api").stdout)
	p.write("reader.yaml", "services: {api: {image: busybox, env_file: api.env}}")
	if got := decode[map[string]string](p.run("-f", "reader.yaml", "env", "api", "--json")); !maps.Equal(got, want) {
		t.Fatalf("read back as %v, want %v", got, want)
	}
	p.try("env", "apu").exits(2).says(`did you mean "api"`)
	p.try("env", "api", "--format", "xml").exits(2).says("dotenv, shell, json")
}

// Docker Desktop cannot run here. Its engine is a local one whose machine has another name.
// asDesktop has an engine behind a proxy say that it runs in a virtual machine.
func asDesktop(w http.ResponseWriter, r *http.Request) bool {
	if !strings.HasSuffix(r.URL.Path, "/info") {
		return false
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprint(w, `{"Name": "docker-desktop", "OperatingSystem": "Docker Desktop", "LoggingDriver": "json-file"}`)
	return true
}

func TestReferencesOnEnginesThatCannotRelay(t *testing.T) {
	t.Parallel()
	file := "services:" + hostServer("api", "api", "") + `
		  box: {<<: *base, command: [sleep, "600"], x-tutti: {environment: {API: "{{api.url}}"}}}`

	desktop := newDockerProject(t).behindProxy("127.0.0.1", asDesktop)
	desktop.compose(file)
	desktop.run("up", "-d")
	equal(t, "the address", desktop.variable("box", "API"), fmt.Sprint("http://host.docker.internal:", desktop.service("api").Endpoints["http"].Port))

	remote := newDockerProject(t).behindProxy("0.0.0.0", asDesktop)
	remote.compose(file)
	remote.try("up", "-d").exits(2).says("box.x-tutti.environment.API", "remote engine", "use an engine on this machine")
	equal(t, "stacks", remote.stacks(), "")
}
