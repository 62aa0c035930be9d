package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

const serverSite = `
	services:
	  web:
	    build: ./web
	    init: true
	    volumes: [./site:/site:ro]
	    configs: [motd]
	    secrets: [{source: key, uid: "1000", mode: 0400}]
	    healthcheck: {test: [CMD, wget, -qO-, 127.0.0.1], interval: 1s}
	    x-tutti: {endpoints: {http: {port: 80}}}
	configs: {motd: {file: ./motd}}
	secrets: {key: {file: ./key}}`

func (p *project) writeSite(version string) {
	p.write("web/Dockerfile", "FROM busybox\nCOPY version /\nCMD httpd -f -vv -h /site\n")
	for _, name := range []string{"web/version", "site/index.html", "motd", "key"} {
		p.write(name, name+" "+version+"\n")
	}
}

func (p *project) siteOnServer() string {
	p.t.Helper()
	return strings.Join(strings.Fields(p.run("exec", "web", "cut", "-d", " ", "-f2", "/version", "/site/index.html", "/motd", "/run/secrets/key").stdout), "")
}

func TestServerRunsAStackAndEveryCommandOnIt(t *testing.T) {
	t.Parallel()
	p := newServerProject(t).with("ONLY_ON_THE_LAPTOP=" + t.Name())
	p.composeForServer(serverSite)
	p.writeSite("1")
	equal(t, "the first plan", p.planned(), "create web")
	equal(t, "what a plan has made", p.onServer("docker ps -aq --filter name="+p.name+"; crontab -l 2>&1 | grep "+p.name+"; true"), "")
	p.run("up", "-d").says("first `up`", "Docker", "nothing as root", "@reboot", "sent ")
	equal(t, "the versions", p.siteOnServer(), "1111")
	equal(t, "what runs on the laptop", p.other("docker", "ps", "-aq", "--filter", "name="+p.name), "")
	equal(t, "files that hold the laptop's environment", p.onServer("grep -rl ONLY_ON_THE_LAPTOP "+p.name+" --exclude-dir=bin; true"), "")
	equal(t, "the state folder's mode", p.onServer("stat -c %a "+p.name), "700")
	p.run("up", "-d").omits("building", "copying", "first `up`", "sent ")

	mate := p.teammate().with("DOCKER_HOST=unix://" + p.path("no-engine"))
	equal(t, "a teammate's plan", mate.planned(), "")
	equal(t, "a teammate's ps", mate.states(), "web=ready")
	equal(t, "the target in ps", decode[struct{ Target string }](mate.run("ps", "--json")).Target, "ssh")
	p.writeSite("2")
	p.run("up", "-d")
	equal(t, "the versions after an update", p.siteOnServer(), "2222")
	mate.run("rollback")
	equal(t, "the versions after a teammate's rollback", p.siteOnServer(), "1111")
	equal(t, "history", p.outcomes(), "1 succeeded, 2 succeeded, 3 succeeded")

	feeding := p.command("tutti", "exec", "-T", "web", "sh", "-c", "tr a b; exit 7")
	feeding.Stdin = strings.NewReader(strings.Repeat("a", 1<<20))
	equal(t, "what exec has passed both ways", p.startCommand(feeding).wait().exits(7).stdout == strings.Repeat("b", 1<<20), true)
	equal(t, "a one-off's files", p.run("run", "--rm", "-u", "1000", "web", "cat", "/version", "/run/secrets/key").stdout, "web/version 2\nkey 2\n")
	p.write("docker/config.json", `{"proxies": {"default": {"httpProxy": "http://me:secret@laptop"}}}`)
	p.with("DOCKER_CONFIG="+p.path("docker")).run("run", "--rm", "web", "env").omits("secret@laptop")
	for _, source := range []string{"./site", p.path("site")} {
		p.try("run", "--rm", "-v", source+":/x", "web", "true").exits(2).says("a path of this machine")
	}
	p.run("cp", "motd", "web:/tmp/copied")
	p.run("cp", "web:/tmp/copied", "back")
	equal(t, "a file that was copied there and back", p.read("back"), "motd 2\n")

	logs, forward := p.start("logs", "-f", "-n", "0"), p.start("forward", "--json", "--auto-ports")
	forward.awaitOutput("}]}")
	address := regexp.MustCompile(`http://[\d.:]+`).FindString(forward.stdout.String())
	equal(t, "the page through forward", strings.TrimSpace(mustAnswer(t, address)), "site/index.html 1")
	logs.awaitOutput("response:200")
	forward.signal(syscall.SIGINT).wait().exits(130)

	ui := p.start("ui", "--json")
	ui.awaitOutput("/api/v1")
	opened := decode[struct{ API, Token string }](result{t: t, stdout: ui.stdout.String()})
	for token, want := range map[string]int{opened.Token: http.StatusOK, "wrong": http.StatusUnauthorized} {
		request, err := http.NewRequest(http.MethodGet, opened.API+"/stacks/"+p.name, nil)
		must(t, err)
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		response.Body.Close()
		equal(t, "the dashboard's answer", response.StatusCode, want)
	}
	equal(t, "the dashboard's own port on the server", p.onServer("ls "+p.name+" | grep dashboard; true"), "")
	ui.signal(syscall.SIGINT).wait()

	watching := p.start("watch")
	watching.awaitOutput("Watching")
	p.write("site/index.html", "site/index.html 3\n")
	eventually(t, func() error {
		if got := p.try("exec", "web", "cat", "/site/index.html"); !strings.Contains(got.stdout, "3") {
			return fmt.Errorf("%s\n%s", got, watching.stderr.String())
		}
		return nil
	})
	watching.signal(syscall.SIGINT).wait().says("`tutti --target prod down`")

	p.run("why")
	p.run("env", "web")
	p.run("doctor", "--timeout", timeout.String()).says("@reboot", "0 problems")
	p.run("down", "-v", "-t", "0")
	equal(t, "what is left", p.onServer("docker ps -aq --filter name="+p.name), "")
}

func TestServerKeepsWritableMountsLikeVolumes(t *testing.T) {
	t.Parallel()
	p := newServerProject(t)
	p.composeForServer(`
		services:
		  app: {` + idleContainer + `, volumes: [./data:/data, ./app.conf:/app.conf, ./absent:/absent]}
		  reader: {` + idleContainer + `, volumes: [./data/public:/public:ro, /etc/hostname:/server:ro]}`)
	p.write("data/public/seed", "draft")
	p.write("broken.yaml", "services: {broken: {build: {dockerfile_inline: NONSENSE}}}")
	p.try("-f", "compose.yaml", "-f", "broken.yaml", "up", "-d").exits(1).says("tutti --target prod")
	p.write("data/public/seed", "first")
	p.write("app.conf", "first")
	p.run("up", "-d").says("data is writable", "app.conf is writable").omits("absent is writable")
	p.run("exec", "app", "sh", "-c", "mkdir -m 700 /data/roots && echo row >/data/roots/row && printf ' written' >>/data/public/seed")
	equal(t, "the server's own file", p.run("exec", "reader", "cat", "/server").stdout, p.onServer("cat /etc/hostname")+"\n")

	p.write("data/public/seed", "second")
	p.write("app.conf", "second")
	equal(t, "the plan after an edit", p.planned(), "")
	p.run("down", "-t", "0")
	namesake := p.teammate()
	namesake.composeForServer("services: {blog: {" + idleContainer + ", volumes: [./data:/data, ./posts:/posts]}}")
	for _, command := range [][]string{{"up", "-d"}, {"plan"}, {"down", "-v"}, {"-p", p.name, "down", "-v"}, {"-p", p.name, "-f", "compose.yaml", "down", "-v"}} {
		namesake.try(command...).exits(2).says("another project", "app, reader", "`name`", "--yes")
	}
	p.run("up", "-d")
	equal(t, "what the reader sees", p.run("exec", "reader", "cat", "/public/seed").stdout, "first written")
	equal(t, "the writable file", p.run("exec", "app", "cat", "/app.conf").stdout, "first")

	p.write("other.yaml", strings.Replace(p.read("compose.yaml"), "./data:/data", "./data:/data:ro", 1))
	p.run("-f", "other.yaml", "plan").says("no longer mounts", "mounts/project/data")

	mounts := "ls " + p.name + "/projects/" + p.name + "/mounts/project"
	p.run("down", "-v", "--dry-run").says("mount-data", "mount-app-conf", "mount-absent")
	equal(t, "the folders before down -v", p.onServer(mounts), "absent\napp.conf\ndata")
	p.write("compose.yaml", strings.Replace(p.read("compose.yaml"), "./absent:", "./absent/inner:", 1))
	p.run("up", "-d", "-t", "0")
	p.write("compose.yaml", strings.Replace(p.read("compose.yaml"), "./absent/inner:", "./absent:", 1))
	p.run("up", "-d", "-t", "0")
	p.run("-p", p.name, "down", "-v", "-t", "0").omits("Kept")
	equal(t, "the folders and volumes after it", p.onServer(mounts+"; docker volume ls -q --filter name="+p.name), "")
	equal(t, "the plan of a namesake, once the name is free", namesake.planned(), "create blog")
	equal(t, "the laptop's file", p.read("data/public/seed"), "second")
}

// gatedJob waits until the file /go is made in it.
const gatedJob = `
	services:
	  job: {image: busybox, init: true, network_mode: none, command: [sh, -c, "until [ -e /go ]; do sleep 0.1; done"], x-tutti: {job: once}}
	  app:
	    {` + idleContainer + `, environment: {V: "${V:-1}"}, depends_on: {job: {condition: service_completed_successfully}}}`

func TestServerFinishesADeployWithoutItsLaptop(t *testing.T) {
	t.Parallel()
	p := newServerProject(t)
	p.composeForServer(gatedJob)
	first := p.start("up", "-d")
	first.awaitOutput("job: running")
	first.signal(syscall.SIGKILL).wait()
	eventually(t, func() error {
		if said := p.run("ps").stderr; !strings.Contains(said, "is still running on the server") {
			return fmt.Errorf("ps says %q", said)
		}
		return nil
	})
	p.onServer("docker exec -d " + p.name + "-job-1 touch /go")
	eventually(t, func() error {
		if said := p.run("ps").stderr; !strings.Contains(said, "has succeeded, as revision 1") {
			return fmt.Errorf("ps says %q", said)
		}
		return nil
	})
	p.run("ps").says("ready").omits("cut off")
}

func TestServerTakesTwoDeploysInTurn(t *testing.T) {
	t.Parallel()
	p := newServerProject(t)
	p.composeForServer(gatedJob)
	first := p.start("up", "-d")
	first.awaitOutput("job: running")
	mate := p.teammate().with("V=2")
	mate.write("compose.override.yaml", `services: {built: {build: ./built, init: true, network_mode: none, healthcheck: {test: [CMD, "true"]}}}`)
	mate.write("built/Dockerfile", "FROM busybox\nCOPY version /\nCMD sleep 600\n")
	mate.write("built/version", "good")
	second := mate.start("up", "-d")
	second.awaitOutput("waiting for a deploy by")
	mate.write("built/version", "half")
	p.onServer("docker exec -d " + p.name + "-job-1 touch /go")
	first.wait().exits(0)
	second.wait().exits(0)
	equal(t, "history", p.outcomes(), "1 succeeded, 2 succeeded")
	equal(t, "the version", p.run("exec", "app", "sh", "-c", "echo $V").stdout, "2\n")
	mate.write("built/version", "good")
	equal(t, "the plan, with the sources as they were before that build", mate.planned(), "update built")

	// The boot's command, after containers have ended as in a shutdown.
	p.onServer("docker stop " + p.name + "-app-1 && crontab -l | grep " + p.name + " | cut -d' ' -f2- | sh")
	p.awaitState("app", "ready")
	equal(t, "the job after a reboot", p.service("job").State, "completed")
}

func TestServerThatCannotBeUsedIsNamed(t *testing.T) {
	t.Parallel()
	p := newServerProject(t)
	p.composeForServer("services: {app: {" + idleContainer + "}}")
	for host, want := range map[string]string{
		"nobody@server.lab.test": "Permission denied", "deploy@other.lab.test": "Host key verification failed",
		"deploy@absent.elsewhere.test": "No route to host", "guest@server.lab.test": "usermod -aG docker",
	} {
		p.with("HOST_OF_SERVER="+host).try("up", "-d").exits(1).says(host, want).omits("copying")
	}
	p.with("HOST_OF_SERVER=-oProxyCommand=true").try("ps").exits(2).says("compose.yaml:2", "not one destination")
	for _, command := range [][]string{{"daemon", "stop"}, {"doctor"}, {"ui"}} {
		p.try(append([]string{"--target", "prodd"}, command...)...).exits(2).says(`no target is named "prodd"`)
	}
	equal(t, "what has run on the laptop instead", p.other("docker", "ps", "-aq", "--filter", "name="+p.name), "")
	equal(t, "what is on the server", p.onServer("ls | grep "+p.name+"; true"), "")
}

func TestServerInstallsAnApp(t *testing.T) {
	t.Parallel()
	p := newServerProject(t)
	p.composeForServer("services: {app: {image: busybox}}", "expose: {app.80: {host: not-the-apps.lab.test, tls: off}}")
	p.write("apps/note/compose.yaml", "services: {app: {"+idleContainer+`, volumes: [./text:/text:ro], environment: {WORD: "${WORD:?}"}}}`)
	p.write("apps/note/text", "from the catalog")
	p.run("catalog", "add", "team", p.path("apps"))
	name := p.name + "-note"
	p.run("install", "team/note", "--name", name, "--set", "WORD=oboe").omits("not-the-apps")
	equal(t, "the app's file and answer", p.run("-p", name, "exec", "app", "sh", "-c", `cat /text; echo " $WORD"`).stdout, "from the catalog oboe\n")
	equal(t, "the server's stacks", p.stacks(), name)
	p.run("uninstall", name, "-v", "-t", "0")
	equal(t, "what is left", p.onServer("docker ps -aq --filter name="+name+"; ls "+p.name+"/apps"), "")
}
