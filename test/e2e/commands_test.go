package e2e

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

func TestPsAndLsReport(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(threeServices)
		p.run("why").says("is not up")
		p.run("up", "-d", "api")
		status, api := p.status(), p.instance("api")
		equal(t, "the stack", fmt.Sprint(status.Stack, " ", status.Revision, status.OK), p.name+" 1 true")
		equal(t, "api's instance", api.Name, p.name+"-api-1")
		p.run("ps").says("INSTANCE", api.Name, "ready")
		for command, heading := range map[string]string{"ps": "IMAGE", "ls": "CONFIG FILES"} {
			asCompose := p.command("tutti", command)
			asCompose.Args[0] = "docker-compose"
			p.startCommand(asCompose).wait().exits(0).says(heading, p.name)
		}
		p.write("docker/config.json", `{"psFormat": "table {{.Service}}\\t{{.State}}"}`)
		configured := p.with("DOCKER_CONFIG=" + p.path("docker")).run("ps")
		equal(t, "ps with a psFormat", configured.stdout, "SERVICE   STATE\napi       running\ndb        running\n")
		equal(t, "ps -q", p.run("ps", "-q", "api").stdout, api.ID+"\n")
		line := decode[struct{ Name, Project, Service, State, Health string }](p.run("ps", "--format", "json", "api"))
		equal(t, "Compose's shape", fmt.Sprint(line), fmt.Sprintf("{%s %s api running healthy}", api.Name, p.name))

		elsewhere := p.with()
		elsewhere.dir = t.TempDir()
		elsewhere.run("ls").says(p.name)
		elsewhere.run("-p", p.name, "stop", "-t", "0", "api")
		elsewhere.try("ps").exits(2)
		equal(t, "running services", p.run("ps", "--services").stdout, "db\n")
		equal(t, "all services", p.run("ps", "--services", "-a").stdout, "api\ndb\n")
		p.run("why").says("api is stopped", "tutti start api")
		equal(t, "why's verdict on db", decode[struct{ OK bool }](p.run("why", "--json", "db")).OK, true)

		equal(t, "down's verdict", decode[struct{ OK bool }](p.run("down", "--json")).OK, true)
		elsewhere.run("ls").omits(p.name)
		p.run("down").says("nothing to remove")
	})
}

func TestStopStartRestartKillAndRm(t *testing.T) {
	underRace(t)
	forBothKinds(t, func(t *testing.T, p *project) {
		p.write("app", `#!/bin/sh
			trap 'sleep $2; echo "stop $1" >> order; exit' TERM
			trap 'echo reloaded > reload' HUP
			echo "start $1" >> order; echo ok
			while :; do sleep 0.1; done`)
		p.compose(`
			x-app: &app {<<: *base, restart: always, x-tutti: {process: $HOST, ready: {log: ok}}}
			services:
			  db: {<<: *app, command: [./app, db, "0"]}
			  api: {<<: *app, command: [./app, api, "0.3"], depends_on: {db: {condition: service_healthy}}}`)
		does := func(order, states string, args ...string) {
			t.Helper()
			p.write("order", "")
			p.run(args...)
			equal(t, fmt.Sprint("the order of ", args), strings.Join(strings.Fields(p.read("order")), " "), order)
			equal(t, fmt.Sprint("the states after ", args), p.states(), states)
		}
		does("start db start api", "api=ready db=ready", "up", "-d")
		ids := fmt.Sprint(p.instanceIDs())
		does("stop api stop db", "api=stopped db=stopped", "stop")
		does("start db start api", "api=ready db=ready", "start")
		does("stop db start db", "api=ready db=ready", "restart", "db")
		does("", "api=ready db=ready", "kill", "-s", "HUP", "db")
		p.awaitFile("reload")
		does("", "api=stopped db=ready", "kill", "api")
		p.try("kill", "-s", "NOPE").exits(2)
		p.pipeInto("n\n", "rm").exits(2).says("Remove " + p.name + "-api-1?")
		equal(t, "the instances", fmt.Sprint(p.instanceIDs()), ids)

		does("", "api=stopped db=ready", "rm", "-f")
		equal(t, "api's instances", len(p.service("api").Instances), 0)
		does("start api", "api=ready db=ready", "up", "-d")
		does("stop api stop db", "", "down")
	})
}

func TestIndexPicksOneReplica(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(threeServices)
	p.run("up", "-d", "--scale", "db=2", "db")
	before := p.service("db").Instances
	p.run("restart", "--index", "2", "db")
	after := p.service("db").Instances
	equal(t, "the first replica", after[0], before[0])
	equal(t, "the second replica has its old pid", after[1].PID == before[1].PID, false)
	equal(t, "its log", p.run("logs", "--index", "2", "db").stdout, "db-2  | ok\ndb-2  | ok\n")
	p.run("exec", "--index", "2", "db", "sh", "-c", "echo $TUTTI_INSTANCE").says(after[1].Name)
	p.try("stop", "--index", "3", "db").exits(2).says("#3; it has 1, 2")
	p.try("cp", "db:/etc", ".").exits(2).says("host process")
}

func TestCpAndPortOnAContainer(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	port := strconv.Itoa(freePort(t))
	p.write("site/deep/page", "content")
	p.compose(`
		services:
		  web: {<<: *base, command: [$SERVER], environment: {PORT: 8080}, ports: ["127.0.0.1:` + port + `:8080"], x-tutti: {ready: {log: listening}}}`)
	p.run("up", "-d").says("http://127.0.0.1:" + port)
	equal(t, "the published port", p.run("port", "web", "8080").stdout, "127.0.0.1:"+port+"\n")
	p.try("port", "web", "81").exits(2).says("8080/tcp")

	p.run("cp", "site", "web:/")
	equal(t, "the copy in the container", p.run("exec", "web", "cat", "/site/deep/page").stdout, "content")
	p.run("cp", "web:/site/deep", "back")
	p.run("cp", "web:/site/deep/page", "renamed")
	equal(t, "the copies from it", p.read("back/page")+" "+p.read("renamed"), "content content")
	p.try("cp", "web:/missing", ".").exits(1).says("/missing")
	p.try("cp", "site", "back").exits(2)
}

func TestEventsTellAnInstancesLife(t *testing.T) {
	underRace(t)
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(threeServices)
		events := p.start("events", "--json", "--since", "1h", "db")
		p.run("up", "-d", "api")
		p.run("down")
		events.awaitOutput("destroy")
		live := events.signal(syscall.SIGINT).wait().exits(130).stdout
		var actions []string
		for line := range strings.Lines(live) {
			var event struct{ Service, Action string }
			must(t, json.Unmarshal([]byte(line), &event))
			actions = append(actions, event.Action)
			equal(t, "an event's service", event.Service, "db")
		}
		equal(t, "the actions", strings.Join(actions, ", "), "create, start, health_status: healthy, die, stop, destroy")
		p.run("daemon", "stop")
		equal(t, "the stored events", p.run("events", "--json", "--since", "1h", "--until", "0s", "db").stdout, live)
	})
}
