package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// reader exits at once if its config has a typo. BusyBox's sleep would not end on SIGTERM.
const reader = `
	  app:
	    image: busybox
	    command: [sh, -c, 'grep -q good /conf && exec sleep 600']
	    user: "1234"
	    read_only: true
	    stop_grace_period: 0s
	    healthcheck: {test: [CMD, grep, -q, good, /conf], interval: 200ms}
	    deploy: {update_config: {order: start-first, monitor: 0s}}
	    configs: [conf, sites]
	    secrets: [key]
	configs: {conf: {file: ./conf}, sites: {file: ./sites}}
	secrets: {key: {file: ./key}}`

func (p *project) writeReadersFiles() {
	p.compose("services:" + reader)
	p.write("conf", "good-1 ")
	p.write("sites/a", "site-1 ")
	p.write("key", "hush-hush-1")
}

func (p *project) mounted() string {
	p.t.Helper()
	return p.run("exec", "-T", "app", "cat", "/conf", "/sites/a", "/run/secrets/key").stdout
}

func (p *project) storedCopies() []string {
	copies, _ := filepath.Glob(filepath.Join(p.home, "stacks", "*", "files", "*"))
	return copies
}

func TestEngineRollbackMountsTheRevisionsConfigsAndSecrets(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.writeReadersFiles()
	p.run("up", "-d")
	const first = "good-1 site-1 hush-hush-1"

	// The instance that start-first keeps sees an edit in place, and could not start again.
	must(t, os.WriteFile(p.path("conf"), []byte("typo"), 0o644))
	p.try("up", "-d", "--rollback-on-failure").exits(1).says("a stored copy is mounted")
	p.run("restart")
	equal(t, "what the rollback mounts", p.mounted(), first)
	equal(t, "the user's file", p.read("conf"), "typo")
	restored := p.instance("app").ID
	p.try("up", "-d", "--rollback-on-failure").exits(1)
	equal(t, "the instance after the same typo", p.instance("app").ID, restored)

	p.write("conf", "good-2 ")
	p.write("sites/a", "site-2 ")
	p.write("key", "hush-hush-2")
	p.run("up", "-d")
	must(t, os.WriteFile(p.path("conf"), []byte("good-3 "), 0o644))
	equal(t, "what an up mounts", p.mounted(), "good-3 site-2 hush-hush-2")

	must(t, os.Remove(p.path("key")))
	p.run("rollback", "1", "--dry-run").says("secrets.key.content: (hidden) → (hidden)", "key is gone since revision 1").omits("hush-hush", "good-")
	p.run("rollback", "1")
	equal(t, "what a later rollback mounts", p.mounted(), first)

	p.run("down", "-v")
	equal(t, "copies after down -v", len(p.storedCopies()), 0)
}

func TestRollbackSaysWhatItsRevisionHoldsNoCopyOf(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.writeReadersFiles()
	must(t, os.Truncate(p.path("sites/a"), 17<<20))
	p.run("up", "-d").says("a rollback cannot restore it: it is larger than 16 MiB")
	for _, stored := range p.storedCopies() { // as in the state of an earlier release
		must(t, os.RemoveAll(stored))
	}
	p.write("conf", "good-2")
	p.run("up", "-d").omits("larger than")
	running := p.instance("app").ID
	p.run("rollback").says("conf has changed since revision 1, which holds no copy of it")
	equal(t, "the instance", p.instance("app").ID, running)
}

func TestClusterRollbackMountsTheRevisionsConfigsAndSecrets(t *testing.T) {
	t.Parallel()
	p := newDeployedProject(t)
	p.writeReadersFiles()
	p.run("up", "-d")
	p.write("conf", "good-2 ")
	p.write("sites/a", "site-2 ")
	p.write("key", "hush-hush-2")
	p.run("up", "-d")
	must(t, os.Remove(p.path("key")))
	p.run("rollback", "--dry-run").says("secrets.key.content").omits("hush-hush", "good-")
	p.run("rollback")
	equal(t, "what the rollback mounts", p.mounted(), "good-1 site-1 hush-hush-1")
}

func (p *project) serviceNames() string {
	p.t.Helper()
	var names []string
	for _, service := range p.status().Services {
		names = append(names, service.Name)
	}
	return strings.Join(names, " ")
}

// rollBackOverARename takes a function that writes a file's only service, with a command.
func rollBackOverARename(p *project, service func(name, command string) string) {
	p.t.Helper()
	p.compose(service("other", "sleep 600"))
	p.write("other.yaml", p.read("compose.yaml"))
	p.compose(service("old", "sleep 600"))
	p.run("up", "-d")
	p.compose(service("new", "sleep 600"))
	p.run("up", "-d", "--remove-orphans")
	p.run("-f", "other.yaml", "up", "-d")

	p.run("rollback", "1")
	equal(p.t, "the services of revision 1", p.serviceNames(), "old other")
	p.run("rollback", "2", "--dry-run").says("remove old", "create new").omits("remove other")
	p.run("rollback", "2")
	equal(p.t, "the services of revision 2", p.serviceNames(), "new other")
}

func TestRollbackRunsExactlyItsRevisionAfterARename(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		service := func(name, command string) string {
			return "services: {" + name + ": {<<: *base, command: '" + command + "', x-tutti: {process: $HOST}}}"
		}
		rollBackOverARename(p, service)

		p.compose(service("newer", "false"))
		p.try("up", "-d", "--remove-orphans", "--rollback-on-failure").exits(1)
		equal(t, "the services after a failed rename", p.serviceNames(), "new")
	})
}

func TestClusterRollbackRunsExactlyItsRevisionAfterARename(t *testing.T) {
	t.Parallel()
	p := newDeployedProject(t)
	rollBackOverARename(p, func(name, command string) string {
		return "services: {" + name + ": {image: busybox, command: " + command + ", stop_grace_period: 0s}}"
	})
	equal(t, "the deployments", p.objects("deployments"), "deployment.apps/new deployment.apps/other")
}

func TestRollbackRemovesOnlyWhatCameLaterOrTookItsPlace(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	write := func(file, name, seconds string) {
		p.write(file, "services: {"+name+": {command: sleep "+seconds+", x-tutti: {process: true}}}")
	}
	for _, revision := range [][2]string{{"left", "600"}, {"app", "600"}, {"app", "601"}} {
		write("compose.yaml", revision[0], revision[1])
		p.run("up", "-d")
	}
	p.run("rollback", "2", "--dry-run").says("update app").omits("remove left")

	write("other.yaml", "other", "600")
	p.run("-f", "other.yaml", "up", "-d", "--remove-orphans")
	p.run("rollback", "3", "--dry-run").says("create app", "remove other")
}

func TestCopiesOfSecretsGoWithTheirRevisions(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.compose("services: {app: {image: busybox, scale: 0, network_mode: none, secrets: [key]}}\nsecrets: {key: {file: ./key}}")
	for revision := range 22 {
		p.write("key", strings.Repeat("k", revision+1))
		p.run("up", "-d")
	}
	equal(t, "copies", len(p.storedCopies()), 20)
}
