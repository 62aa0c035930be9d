package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// hostApp is an app of one host process, which counts its starts in a file beside it.
func hostApp(extension string) string {
	return `x-tutti:
  app:
    title: Greeter
    inputs:
      required: [GREETING]
      properties:
        GREETING: {type: string, description: What it says}
        WORKERS: {type: integer, default: 1}
        ADMIN_PASSWORD: {generate: password}
` + extension + `
services:
  web:
    command: sh run.sh
    environment: {VERSION: '${GREETING}', WORKERS: '${WORKERS}', ADMIN_PASSWORD: '${ADMIN_PASSWORD}', INTERPOLATED: '${LEAK:-}'}
    x-tutti: {process: true, endpoints: {http: {port_env: PORT}}, ready: {http: '/healthz?key=${ADMIN_PASSWORD}'}}
`
}

func hostScript(edition string) string {
	return fmt.Sprintf("echo >>starts; EDITION=%s STARTS=$(wc -l <starts) exec %s", edition, filepath.Join(binDir, "server"))
}

// installed returns the project as the commands about one instance see it.
func (p *project) installed(name string) *project {
	p.t.Cleanup(func() { p.removeStack(name) })
	return p.with("COMPOSE_PROJECT_NAME=" + name)
}

// served returns the variables of the test server that is the service web.
func (p *project) served(names ...string) string {
	p.t.Helper()
	url, values := p.endpointURL("web"), make([]string, len(names))
	for i, name := range names {
		values[i] = strings.TrimSpace(mustAnswer(p.t, url+"/env?name="+name))
	}
	return strings.Join(values, " ")
}

func (p *project) answers(name string) map[string]string {
	p.t.Helper()
	return decode[struct{ Answers map[string]string }](p.run("catalog", "answers", name, "--show-values", "--json")).Answers
}

// reinstallsUnchanged runs an install whose plan must be empty.
func (p *project) reinstallsUnchanged(args ...string) {
	p.t.Helper()
	install := append([]string{"install"}, args...)
	plan := decode[shownPlan](p.run(slices.Concat(install, []string{"--dry-run", "--json"})...))
	equal(p.t, "the plan of a second install", fmt.Sprint(plan.Steps, plan.Resources), "[] []")
	p.run(install...)
}

func (p *project) commit(folder string) {
	p.t.Helper()
	git := p.with("GIT_CONFIG_GLOBAL=/dev/null")
	git.other("git", "init", "-q", folder)
	git.other("git", "-C", folder, "add", ".")
	git.other("git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "Change")
}

func TestAnInstanceFromInstallToUninstall(t *testing.T) {
	t.Parallel()
	p := newProject(t).with("LEAK=hush")
	p.write("apps/greeter/compose.yaml", hostApp(""))
	p.write("apps/greeter/run.sh", hostScript("first"))
	p.write("apps/torn.yaml", "services: [")
	p.commit("apps")
	p.try("catalog", "add", "team", "file://"+p.path("absent")).exits(1).says("cannot fetch")
	p.run("catalog", "add", "team", "file://"+p.path("apps")).says("with 1 app", "team/torn is broken")
	p.run("catalog", "ls").says("Greeter", "broken: ", "builtin")
	found := decode[struct{ Apps []struct{ Name string } }](p.run("catalog", "search", "greet", "--json")).Apps
	equal(t, "the apps that were found", fmt.Sprint(found), "[{greeter}]")
	p.run("catalog", "show", "greeter").says("GREETING", "(required)", "(generated)", "host process")

	p.try("install", "greeter", "--set", "WORKERS=many").exits(2).says("GREETING is required", "WORKERS must be a whole number")
	p.try("install", "greeter", "--set", "GREETING=hi").exits(2).says("web runs as a host process", "--yes")
	p.run("install", "greeter", "--set", "GREETING=hi", "--dry-run").says("+ create web", "needs consent")
	if _, err := os.Stat(filepath.Join(p.home, "apps")); err == nil || p.stacks() != "" {
		t.Fatal("a refusal or a dry run has left something")
	}

	one, two := p.installed("greeter"), p.installed("two")
	p.write("two.yaml", "GREETING: $LEAK {{web.url}}")
	first := p.run("install", "greeter", "--set", "GREETING=hi", "--yes").says(one.endpointURL("web"))
	p.run("install", "team/greeter", "--name", "two", "--values", "two.yaml", "--yes")
	password, address := one.served("ADMIN_PASSWORD"), one.endpointURL("web")
	first.omits(password)
	p.run("catalog", "answers", "greeter").says("GREETING=hi").omits(password)
	equal(t, "the password on request", p.answers("greeter")["ADMIN_PASSWORD"], password)
	equal(t, "the user's environment", one.served("LEAK", "INTERPOLATED"), " ")
	equal(t, "the second instance", two.served("VERSION", "STARTS"), "$LEAK {{web.url}} 1")
	equal(t, "they share a password", two.served("ADMIN_PASSWORD") == password, false)

	p.run("install", "greeter", "--set", "WORKERS=3").says("~ update web", "environment.WORKERS").omits(password, "consent")
	equal(t, "after an update", one.served("VERSION", "WORKERS", "ADMIN_PASSWORD", "STARTS"), "hi 3 "+password+" 2")
	p.run("-p", "greeter", "rollback")
	p.reinstallsUnchanged("greeter")
	equal(t, "after a rollback", one.served("WORKERS")+" "+one.endpointURL("web"), "1 "+address)
	earlier := two.served("ADMIN_PASSWORD")
	p.run("install", "greeter", "--name", "two", "--set", "ADMIN_PASSWORD=changed-by-hand").says("x-tutti.ready.http").omits(earlier, "changed-by-hand")
	p.run("-p", "two", "history", "--json").says("x-tutti.ready.http").omits(earlier, "changed-by-hand")

	p.write("apps/greeter/run.sh", hostScript("second"))
	p.commit("apps")
	p.run("catalog", "update")
	p.run("install", "greeter").says("app.files")
	p.run("catalog", "remove", "team")
	p.run("-p", "two", "restart")
	p.run("install", "greeter", "--name", "two", "--set", "GREETING=alone").says("its own copy")
	equal(t, "editions", one.served("EDITION")+" "+two.served("EDITION", "VERSION"), "second first alone")

	p.run("uninstall", "greeter", "--dry-run").says("- remove web", "= keep app greeter")
	p.run("uninstall", "greeter", "-v", "--dry-run").says("- remove web", "- remove app greeter").omits(password)
	p.run("uninstall", "greeter").says("keeps its data")
	equal(t, "stacks", p.stacks(), "two")
	p.try("-p", "greeter", "rollback").exits(2).says("tutti install greeter --name greeter")
	p.run("install", "greeter")
	equal(t, "data and password after uninstall", one.served("STARTS", "ADMIN_PASSWORD"), "5 "+password)
	p.run("uninstall", "greeter", "-v")
	p.try("uninstall", "greeter").exits(2).says("nothing is installed")
	p.run("catalog", "add", "team", "apps")
	equal(t, "the revision after -v", decode[status](p.run("install", "greeter", "--set", "GREETING=anew", "--yes", "--json")).Revision, 1)
	equal(t, "data after -v", one.served("STARTS"), "1")
	equal(t, "the password outlasts -v", one.served("ADMIN_PASSWORD") == password, false)

	p.compose("services:" + hostServer("web", "mine", ""))
	p.run("up", "-d")
	p.try("install", "greeter", "--name", p.name, "--set", "GREETING=hi", "--yes").exits(2).says("not installed from a catalog")
	p.try("uninstall", p.name).exits(2).says("not installed from a catalog")
}

func TestInstallAsksOnATerminal(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.write("apps/greeter/compose.yaml", strings.Replace(hostApp("        API_TOKEN: {minLength: 8}"), "[GREETING]", "[GREETING, API_TOKEN]", 1))
	p.write("apps/greeter/run.sh", hostScript("first"))
	p.run("catalog", "add", "team", "apps")
	untouched := p.startOnTerminal("version").mode()
	session := p.startOnTerminal("install", "greeter", "--name", p.name, "--set", "GREETING=hi")
	session.awaitOutput("API_TOKEN")
	session.press("\x03")
	session.running.wait().exits(130)
	equal(t, "the terminal after Ctrl-C", session.mode(), untouched)

	session = p.startOnTerminal("install", "greeter", "--name", p.name)
	for _, turn := range [][2]string{{"What it says", "hello there"}, {"API_TOKEN", "hush"}, {"at least 8 characters\r\n\x1b[1mAPI_TOKEN", "hush-hush"}, {"Allow this?", "y"}} {
		session.awaitOutput(turn[0])
		session.press(turn[1] + "\r")
	}
	session.wait().exits(0).says("host process", "http://127.0.0.1:").omits("hush")
	equal(t, "answers", p.installed(p.name).served("VERSION")+" "+p.answers(p.name)["API_TOKEN"], "hello there hush-hush")
}

func TestInstallsThatCrossShareOnePassword(t *testing.T) {
	underRace(t)
	t.Parallel()
	p := newProject(t)
	p.write("apps/greeter/compose.yaml", hostApp(""))
	p.write("apps/greeter/run.sh", hostScript("first"))
	p.run("catalog", "add", "team", "apps")
	args := []string{"install", "greeter", "--name", p.name, "--set", "GREETING=hi", "--yes"}
	for _, install := range []*running{p.start(args...), p.start(args...)} {
		install.wait().exits(0)
	}
	equal(t, "one start", p.installed(p.name).served("STARTS", "ADMIN_PASSWORD"), "1 "+p.answers(p.name)["ADMIN_PASSWORD"])
}

func TestAStackNeedsACatalogsApp(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.write("apps/greeter/compose.yaml", hostApp("  requires: [helper]"))
	p.write("apps/greeter/run.sh", hostScript("first"))
	p.write("apps/helper.yaml", "services:"+hostServer("web", "helper", ""))
	p.run("catalog", "add", "team", "apps")
	greeter, _ := p.installed("greeter"), p.installed("helper")
	front := "services:" + hostServer("front", "front", `environment: {PEER: "{{hi.url}}"}`)
	p.compose(front + "\nx-tutti: {uses: {hi: {app: greetr, service: web}}}")
	p.try("up", "-d").exits(2).says("compose.yaml:4", `did you mean "greeter"`)
	p.compose(front + "\nx-tutti: {uses: {hi: {app: greeter, service: web}}}")
	p.try("up", "-d").exits(2).says("GREETING is required", "`inputs`")
	p.compose(front + "\nx-tutti: {uses: {hi: {app: greeter, service: web, inputs: {GREETING: hello}}}}")
	p.run("plan").says("stack greeter: it is needed, and will be installed from team/greeter")
	p.try("up", "-d").exits(2).says("team/greeter needs consent", "team/helper needs consent")
	equal(t, "stacks without consent", p.stacks(), "")

	p.run("up", "-d", "--yes").says("stack greeter: fetching greeter from the catalog team", "stack helper: up")
	equal(t, "the answer", p.calls("front", "PEER"), "hello")
	password := greeter.served("ADMIN_PASSWORD")
	p.try("uninstall", "greeter").exits(2).says("is used by " + p.name)
	p.run("down", "-v")
	equal(t, "stacks after down", p.stacks(), "")
	p.write("apps/meddler.yaml", "services:"+hostServer("web", "meddler", "")+"\nx-tutti: {requires: [{app: greeter, inputs: {GREETING: hello, ADMIN_PASSWORD: known}}]}")
	p.try("install", "meddler").exits(2).says("meddler changes its answer to ADMIN_PASSWORD").omits("GREETING")
	p.run("catalog", "remove", "team")
	p.run("up", "-d")
	equal(t, "the second time", greeter.served("STARTS", "ADMIN_PASSWORD"), "2 "+password)
}

func TestACoolifyTemplateRunsTwice(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.write("apps/site.yaml", fmt.Sprintf(`# slogan: A site
services:
  web:
    image: busybox
    container_name: %s-fixed
    stop_signal: SIGKILL
    command: /start.sh
    ports: ['127.0.0.1:%d:8000']
    environment: [SERVICE_URL_WEB_8000, 'SECRET=$SERVICE_PASSWORD_WEB']
    healthcheck: {test: 'nc -z 127.0.0.1 8000 || wget -qO- 127.0.0.1:8000', interval: 5s}
    volumes:
      - site_data:/data
      - type: bind
        source: ./start.sh
        target: /start.sh
        content: |
          #!/bin/sh
          echo "$SECRET $SERVICE_URL_WEB_8000" >>/data/index.html
          exec httpd -f -p 8000 -h /data
`, p.name, freePort(t)))
	p.run("catalog", "add", "team", "apps")
	lineOf := func(name string) string {
		return p.answers(name)["SERVICE_PASSWORD_WEB"] + " " + p.installed(name).endpointURL("web")
	}
	pageOf := func(name string) string {
		return strings.TrimSpace(mustAnswer(t, p.installed(name).endpointURL("web")))
	}
	p.run("install", "site", "--name", p.name)
	p.run("install", "site", "--name", p.name+"-b").says("was taken")
	first := lineOf(p.name)
	equal(t, "the first page", pageOf(p.name), first)
	equal(t, "the second page", pageOf(p.name+"-b"), lineOf(p.name+"-b"))
	p.reinstallsUnchanged("site", "--name", p.name+"-b")
	p.run("uninstall", p.name).says(p.name + "_site_data")
	p.run("install", "site", "--name", p.name)
	equal(t, "data, password and address after uninstall", pageOf(p.name), first+"\n"+first)
	p.run("uninstall", p.name, "-v")
	equal(t, "volumes after -v", p.other("docker", "volume", "ls", "-q", "--filter", "name="+p.name), p.name+"-b_site_data")
}

func TestBuiltInAppsRun(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	cache, database := p.installed(p.name+"-cache"), p.installed(p.name+"-db")
	installs := []*running{
		p.start("install", "hello", "--name", p.name, "--set", "MESSAGE=<b>$5"),
		p.start("install", "redis", "--name", p.name+"-cache"),
		p.start("install", "postgres", "--name", p.name+"-db"),
	}
	for _, install := range installs {
		install.wait().exits(0).says("://127.0.0.1:")
	}
	equal(t, "the page", strings.TrimSpace(mustAnswer(t, p.installed(p.name).endpointURL("web"))), "<b>$5")
	cache.try("exec", "-T", "redis", "env", "-u", "REDISCLI_AUTH", "redis-cli", "ping").says("NOAUTH")
	database.run("exec", "-T", "-e", "PGPASSWORD="+p.answers(p.name + "-db")["PASSWORD"], "postgres", "psql", "-h", "postgres", "-U", "app", "-tc", "select 6*7").says("42")
}

func TestEveryCoolifyTemplatePlans(t *testing.T) {
	t.Parallel()
	corpus := needCorpus(t, "coolify")
	p := newDockerProject(t)
	p.run("catalog", "add", "coolify", corpus)
	templates, _ := filepath.Glob(filepath.Join(corpus, "*.yaml"))
	apps := decode[struct {
		Apps []struct{ Name, Description, Problem string }
	}](p.run("catalog", "ls", "coolify", "--json")).Apps
	equal(t, "apps", len(apps), max(1, len(templates)))
	for _, app := range apps {
		if app.Problem != "" || app.Description == "" {
			t.Errorf("listed as %+v", app)
		}
		args := []string{"install", "coolify/" + app.Name, "--name", p.name, "--dry-run"}
		planned := p.try(args...)
		if planned.code == 2 {
			for line := range strings.Lines(planned.stderr) {
				if name, missing := strings.CutSuffix(strings.TrimSpace(line), " is required"); missing {
					args = append(args, "--set", name+"=answer")
				}
			}
			planned = p.try(args...)
		}
		planned.exits(0).says("+ create").omits("warning")
	}
}

func TestAnInstanceOnAClusterIsUpdatedFromAnotherMachine(t *testing.T) {
	t.Parallel()
	p := newClusterProject(t)
	t.Cleanup(p.logCluster)
	p.write("apps/worker.yaml", `services:
  web:
    image: busybox
    command: [sh, -c, 'trap exit TERM; sleep 3600 & wait']
    stop_grace_period: 1s
    environment: ['VALUES=${COLOUR:?} ${SIZE:-small} ${SERVICE_PASSWORD_ADMIN}']
x-tutti: {targets: {mine: {type: kubernetes, namespace: kube-system}}}`)
	mate := p.teammate()
	for _, user := range []*project{p, mate} {
		user.run("catalog", "add", "team", "apps")
	}
	targets := "prod: {type: kubernetes, namespace: " + p.name + ", expose: {other: {type: NodePort}}}"
	must(t, os.WriteFile(filepath.Join(p.home, "targets.yaml"), []byte(targets), 0o600))
	mate.write("compose.yaml", "services: {other: {image: '${UNSET:?}'}}\nx-tutti: {targets: {"+targets+"}}")

	p.write("apps/first.yaml", "services:"+hostServer("web", "first", ""))
	p.run("install", "first", "--name", "worker", "--yes")
	p.run("uninstall", "worker", "-v")
	p.try("install", "worker", "--target", "mine").exits(2).says("needs consent", "kube-system")
	p.try("install", "worker", "--target", "absent").exits(2).says("targets.yaml")
	p.run("install", "worker", "--target", "prod", "--set", "COLOUR=red")
	password := p.answers("worker")["SERVICE_PASSWORD_ADMIN"]
	mate.run("install", "worker", "--target", "prod", "--set", "SIZE=large").says("~ update web").omits(password)
	p.awaitInPod("web", "echo $VALUES", "red large "+password)
	p.reinstallsUnchanged("worker")
	p.run("-p", "worker", "history").says("update web")
	newcomer := p.teammate()
	must(t, os.Mkdir(newcomer.home, 0o700))
	must(t, os.WriteFile(filepath.Join(newcomer.home, "targets.yaml"), []byte("targets: {"+targets+"}"), 0o600))
	newcomer.run("-p", "worker", "--target", "prod", "history").says("update web")
	mate.run("uninstall", "worker")
	equal(t, "the password after uninstall", p.answers("worker")["SERVICE_PASSWORD_ADMIN"], password)
	p.run("uninstall", "worker", "-v")
	equal(t, "what is left", p.objects("deployments,secrets"), "")
}
