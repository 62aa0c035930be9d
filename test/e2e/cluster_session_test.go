package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
)

// withManualsRole returns the project with no rights but those that the manual asks for.
func (p *project) withManualsRole() *project {
	p.t.Helper()
	server, authority, token := p.labAccess()
	return p.withKubeconfig("../kubeconfig", server, authority, "{token: "+token+"}")
}

func TestClusterExecAndCopy(t *testing.T) {
	underRace(t)
	t.Parallel()
	p := newDeployedProject(t).withManualsRole()
	p.compose(`
	services:
	  app: {` + idlePod + `, environment: {V: "1"}, scale: 2}`)
	p.try("exec", "app", "true").exits(1).says("app has no instance")
	p.run("up", "-d")

	input := strings.Repeat("\x00\xff\r\n\x04line\n", 50_000)
	ended := p.pipeInto(input, "exec", "-e", "W=it's $(a)", "-w", "/etc", "app", "sh", "-c", `cat; echo "$V $W $PWD" >&2; exit 42`).exits(42)
	equal(t, "exec passes bytes through", ended.stdout == input, true)
	equal(t, "its standard error", ended.stderr, "1 it's $(a) /etc\n")
	p.try("exec", "app", "no-such-program").exits(127).says(`no program "no-such-program"`)
	p.try("exec", "-u", "nobody", "app", "true").exits(2).says("only as", "tutti run --user")
	equal(t, "the second replica", p.run("exec", "--index", "2", "app", "hostname").stdout, p.service("app").Instances[1].Name+"\n")
	p.useTerminal("exec", "-e", "W=unseen", "app").omits("unseen")

	const awkward = "-r a;$(b) *.txt"
	p.write("data/"+awkward, input)
	p.write("data/deep/file", "deep")
	must(t, os.Symlink("deep/file", p.path("data/link")))
	p.run("cp", "data", "app:/tmp/new")
	p.run("cp", "data/deep/file", "app:/tmp/new/")
	p.run("cp", "--index", "2", "app:/tmp/new", "back")
	equal(t, "a file that went there and back", p.read("back/"+awkward) == input, true)
	equal(t, "the others", p.read("back/link")+p.read("back/file"), "deepdeep")
	p.run("cp", "-L", "app:/tmp/new/link", "followed")
	equal(t, "what a link leads to", p.read("followed"), "deep")
	p.pipeInto(p.run("cp", "app:/tmp/new/deep", "-").stdout, "cp", "--index", "1", "-", "app:/tmp").exits(0)
	p.awaitInside(1, "cat /tmp/deep/file", "deep")
	p.write("large", strings.Repeat("x", 16<<20))
	p.try("cp", "large", "app:/proc").exits(1).says("tar exited", "large")
	p.try("cp", "app:/absent", "here").exits(1).says("has no file or folder /absent")
	p.try("cp", "data", "app:/absent/new").exits(1).says("has no folder /absent")
}

// useTerminal takes the words before a command, and checks keys, sizes, Ctrl-C and the terminal's mode.
func (p *project) useTerminal(args ...string) result {
	p.t.Helper()
	const script = `echo begun; trap 'exit 7' INT; test -t 0 && read -r word && echo "heard $word"; while :; do stty size; sleep 0.1; done`
	untouched := p.startOnTerminal("version").mode()
	session := p.startOnTerminal(append(args, "sh", "-c", script)...)
	session.awaitOutput("begun")
	session.press("hello\r")
	session.awaitOutput("heard hello")
	session.awaitOutput("30 100")
	must(p.t, pty.Setsize(session.keyboard, &pty.Winsize{Rows: 41, Cols: 123}))
	session.awaitOutput("41 123")
	session.press("\x03")
	session.running.wait().exits(7)
	equal(p.t, "the terminal's mode after "+args[0], session.mode(), untouched)
	return session.wait()
}

func (p *project) awaitObjects(kinds, want string) {
	p.t.Helper()
	eventually(p.t, func() error {
		if got := p.objects(kinds); got != want {
			return fmt.Errorf("the namespace has %q, want %q", got, want)
		}
		return nil
	})
}

func TestClusterRun(t *testing.T) {
	t.Parallel()
	admin := newDeployedProject(t)
	class, p := admin.offerVolumes(1), admin.withManualsRole()
	p.compose(`
	services:
	  queue: {provider: {type: queue}}
	  db: {` + idlePod + `, x-tutti: {endpoints: {sql: {port: 5432}}}}
	  app:
	    <<: {` + idlePod + `}
	    depends_on: [queue]
	    environment: {V: hush-hush}
	    configs: [note]
	    volumes: [data:/data]
	    x-tutti: {environment: {DB: "{{db.host}}:{{db.port}}"}}
	configs: {note: {content: noted}}
	volumes: {data: {}}
	x-tutti:
	  providers: {queue: {image: busybox, command: [echo, 'tutti.result: {"url": "q://jobs"}']}}
	  targets: {kubernetes: {storage: {class: ` + class + `}}}`)
	p.try("run", "--rm", "--no-deps", "app").exits(1).says("QUEUE_", "leave out --no-deps")
	p.pipeInto("typed\n", "run", "--rm", "-e", "W=flag", "app", "sh", "-c", "cat >/data/kept; echo $V $W $DB $QUEUE_URL $(cat /note /data/kept); exit 42").
		exits(42).says("hush-hush flag db:5432 q://jobs notedtyped\n")
	equal(t, "the states", p.states(), "queue=ready")
	admin.awaitObjects("configmap", "")

	name := strings.TrimSpace(p.run("run", "-d", "-e", "DB=other", "-e", "QUEUE_URL=mine", "app").stdout)
	p.run("ps").says(name, "started by run")
	equal(t, "its variable and volume", admin.kubectl("exec", name, "--", "sh", "-c", "echo $DB $QUEUE_URL $(cat /data/kept)"), "other mine typed")
	admin.tryKubectl("", "get", "pod", name, "--output=yaml").exits(0).omits("hush-hush", "tutti.service:", "tutti.inputs")
	p.try("run", "--name", name, "app").exits(2).says("has a pod named " + name)

	equal(t, "the plan, to which the one-off is no replica", p.planned("app"), "create app")
	p.run("down", "-t", "0")
	equal(t, "pods after down", admin.objects("pod"), "")
	admin.awaitObjects("configmap,pvc", "persistentvolumeclaim/data")
}

func TestClusterRunEnds(t *testing.T) {
	t.Parallel()
	admin := newDeployedProject(t)
	p := admin.withManualsRole()
	p.compose(`
	services:
	  app: {` + idlePod + `}
	  db: {provider: {type: postgres}}
	  client: {` + idlePod + `, depends_on: [db]}
	  absent: {image: "${LAB_REGISTRY}/absent"}
	  huge: {` + idlePod + `, deploy: {resources: {reservations: {cpus: "999"}}}, x-tutti: {ready_timeout: "${TIMEOUT:-1h}"}}`)
	p.try("run", "-p", "8080:80", "app").exits(2).says("cannot publish a port")
	p.try("run", "-v", ".:/src", "app").exits(2).says("bind mount")
	p.try("run", "db").exits(2).says("a second server")

	unread := p.startCommand(p.command("sh", "-c", `"$BIN/tutti" run --rm --no-deps client sh -c 'while echo $DB_URL; do sleep 0.1; done' | head -1`))
	missing, absent, huge := p.start("run", "app", "no-such-program"), p.start("run", "absent"), p.start("run", "huge")
	late := p.with("TIMEOUT=1s").start("run", "huge")
	trapping := p.start("run", "--rm", "app", "sh", "-c", "trap 'exit 3' TERM; echo trapped; while :; do sleep 0.1; done")
	deaf := p.start("run", "--rm", "app")
	equal(t, "how often a terminal shows the first line", strings.Count(p.useTerminal("run", "--rm", "app").stdout, "begun"), 1)
	trapping.awaitOutput("trapped\n")
	deaf.awaitOutput("hello")
	deaf.signal(syscall.SIGHUP)
	trapping.signal(syscall.SIGTERM).wait().exits(3)
	deaf.wait().exits(129).says("Stopping the pod")
	missing.wait().exits(127).says(`no program "no-such-program"`)
	absent.wait().exits(1).says("no such image", "pull_secrets")
	late.wait().exits(1).says("has not started")
	huge.awaitOutput("no node fits")
	huge.signal(syscall.SIGINT).wait().exits(130)
	unread.wait().says("postgresql://postgres:", "@db:5432/").omits("error:")
	admin.awaitObjects("pod,deployment", "")
}
