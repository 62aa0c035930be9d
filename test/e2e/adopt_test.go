package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

const composeProject = `
	services:
	  cache:
	    image: redis
	    restart: unless-stopped
	    volumes: [data:/var/cache]
	    healthcheck: {test: [CMD, redis-cli, ping], interval: 1s}
	    networks: {back: {aliases: [store]}}
	    mem_limit: 256m
	  web:
	    image: busybox
	    init: true
	    command: [sh, -c, "echo serving $$GREETING; exec sleep 600"]
	    environment: {GREETING: "${GREETING:-hello}", PRICE: "$$5"}
	    labels: {team: shop}
	    ports: ["127.0.0.1::80"]
	    volumes: [/scratch, ./site:/site:ro]
	    tmpfs: [/run]
	    cap_drop: [NET_RAW]
	    ulimits: {nofile: 1024}
	    networks: [back, default]
	    depends_on: {cache: {condition: service_started}}
	    deploy: {replicas: 2}
	  sidecar:
	    image: busybox
	    init: true
	    command: [sleep, "600"]
	    network_mode: service:cache
	networks: {back: }
	volumes: {data: }`

var engineIsPodman = sync.OnceValue(func() bool {
	out, _ := exec.Command("docker", "version").Output() // without an engine the test is skipped
	return strings.Contains(string(out), "Podman Engine")
})

// startedByCompose returns a project that Docker Compose has brought up, and a way to run Compose on it.
func startedByCompose(t *testing.T, yaml string) (*project, func(args ...string) string) {
	t.Helper()
	program := needCompose(t)
	p := newDockerProject(t)
	compose := func(args ...string) string {
		t.Helper()
		return p.other(program[0], slices.Concat(program[1:], args)...)
	}
	p.compose(yaml)
	p.write("site/index.html", "hello")
	compose("up", "-d")
	return p, compose
}

func (p *project) runsOfContainers() string {
	p.t.Helper()
	ids := strings.Fields(p.other("docker", "ps", "-aq", "--filter", "label=com.docker.compose.project="+p.name))
	slices.Sort(ids)
	return p.other("docker", append([]string{"inspect", "-f", "{{.Name}} {{.Id}} {{.State.StartedAt}}"}, ids...)...)
}

func TestAdoptWhatComposeStarted(t *testing.T) {
	t.Parallel()
	p, compose := startedByCompose(t, strings.Replace(composeProject, "    tmpfs:", "    configs: [motd]\n    tmpfs:", 1)+`
		configs: {motd: {content: "${MOTD:-welcome}"}}`)
	before := p.runsOfContainers()
	p.run("ls", "--filter", "name="+p.name).says(p.name, "not managed", "4 running")
	equal(t, "the plan", p.planned(), "")
	p.with("GREETING=hi").run("plan", "--show-values").says("~ update web", "environment.GREETING: hello → hi", "left alone: cache (adopted), sidecar (adopted)")
	equal(t, "the plan for another config", p.with("MOTD=go away").planned(), "update web")

	p.run("up", "-d")
	p.run("daemon", "stop")
	p.run("up", "-d")
	equal(t, "containers after adoption", p.runsOfContainers(), before)
	equal(t, "the managed stacks", p.stacks(), p.name)

	cache := p.idsOf("cache")
	p.run("exec", "web", "touch", "/scratch/kept")
	p.with("GREETING=hi").run("up", "-d")
	p.run("exec", "web", "ls", "/scratch/kept")
	equal(t, "cache after updating web", p.idsOf("cache"), cache)
	equal(t, "the plan for a new host of the sidecar", p.with("GREETING=hi").planned("--force-recreate", "cache", "sidecar"), "replace cache, replace sidecar")

	equal(t, "Compose's ps", compose("ps", "--format", "{{.Name}}", "web"), p.name+"-web-1\n"+p.name+"-web-2")
	equal(t, "Compose's logs", compose("logs", "--no-log-prefix", "web"), "serving hi\nserving hi")
	compose("down", "-v", "-t", "0")
	equal(t, "what Compose's down left", p.other("docker", "ps", "-aq", "--filter", "name="+p.name)+p.other("docker", "network", "ls", "-q", "--filter", "name="+p.name), "")
}

func TestAdoptByImportNeedsNoFile(t *testing.T) {
	t.Parallel()
	p, _ := startedByCompose(t, composeProject)
	before := p.runsOfContainers()
	must(t, os.Remove(p.path("compose.yaml")))
	p.try("import", p.name+"x").exits(2).says("no Compose project named")
	p.run("import", p.name, "--dry-run").says("+ import web").omits("Imported", "nothing to do")
	p.run("import", p.name).omits("does not capture")
	equal(t, "history", p.with("COMPOSE_PROJECT_NAME="+p.name).outcomes(), "1 succeeded")
	p.run("-p", p.name, "ps").says(p.name+"-web-2", p.name+"-cache-1")

	p.other("sh", "-c", `"$0" -p "$1" config > compose.yaml`, filepath.Join(binDir, "tutti"), p.name)
	for _, want := range []string{"network_mode: service:cache", "PRICE: $$5", "- store", "restart: unless-stopped"} {
		if !strings.Contains(p.read("compose.yaml"), want) {
			t.Fatalf("want %q in:\n%s", want, p.read("compose.yaml"))
		}
	}
	equal(t, "the plan for the printed file", p.planned(), "")
	p.run("up", "-d")
	equal(t, "containers", p.runsOfContainers(), before)
	p.try("import", p.name).exits(2).says("already manages")
}

func TestAdoptionSeesSmallDifferences(t *testing.T) {
	t.Parallel()
	links, edits := `["db:${LINK:-primary}"]`, map[string]string{
		"ALIAS=store2": ".aliases", "LINK=other": ".links", "SIZE=9m": "volumes./scratch.tmpfs.size", "SIGNAL=SIGQUIT": "stop_signal", "CAP=KILL": "cap_add",
		"BACKLOG=200": "Sysctls", "LOG=2m": "logging", "FILES=512": "Ulimits", "ADDRESS=0.0.0.0": "ports", "CPUS=0.25": "cpus", "RUN=noexec": "tmpfs",
	}
	if engineIsPodman() {
		links = "[]"
		delete(edits, "LINK=other")
	}
	p, _ := startedByCompose(t, `
		services:
		  db: {image: busybox, init: true, command: [sleep, "600"], networks: {default: {aliases: [store, "${ALIAS:-extra}"]}}}
		  web:
		    image: busybox
		    init: true
		    command: [sleep, "600"]
		    links: `+links+`
		    tty: true
		    stop_signal: ${SIGNAL:-SIGINT}
		    cap_drop: [ALL]
		    cap_add: [NET_ADMIN, "${CAP:-CHOWN}"]
		    security_opt: ["no-new-privileges:true"]
		    sysctls: {net.core.somaxconn: "${BACKLOG:-100}"}
		    logging: {driver: json-file, options: {max-size: "${LOG:-1m}"}}
		    ulimits: {nofile: "${FILES:-1024}"}
		    ports: ["${ADDRESS:-127.0.0.1}::80", "81"]
		    cpus: ${CPUS:-0.5}
		    tmpfs: ["/run:${RUN:-size=1m}"]
		    volumes: [{type: tmpfs, target: /scratch, tmpfs: {size: "${SIZE:-1m}"}}, "./site:/site:z", {type: bind, source: ./site, target: /long}]`)
	equal(t, "the plan", p.planned(), "")
	for edit, field := range edits {
		p.with(edit).run("plan").says("it differs from the file", field)
	}
}

func TestAdoptLeavesAWayBack(t *testing.T) {
	t.Parallel()
	p, _ := startedByCompose(t, `
		services:
		  db: {image: busybox, init: true, command: [sleep, "600"]}
		  web: {image: busybox, init: true, command: [sh, -c, "${COMMAND:-exec sleep 600}"], volumes: [/data]}`)
	db := p.idsOf("db")
	p.run("exec", "web", "touch", "/data/row")
	p.with("COMMAND=exit 3").try("up", "-d", "--rollback-on-failure").exits(1).says("Rolled back: revision 1 is serving again")
	p.run("exec", "web", "ls", "/data/row")
	equal(t, "the container that needed no change", p.idsOf("db"), db)
}

func TestAdoptionPlansForAnImageThatIsNotThereYet(t *testing.T) {
	t.Parallel()
	p, _ := startedByCompose(t, `
		services:
		  web: {image: "${IMAGE:-busybox}", init: true, command: [sleep, "600"]}`)
	p.with("IMAGE="+p.name+"-next").run("plan").says("~ update web", "the image "+p.name+"-next is not there yet")
}

// Podman records the newest name of an image that it is given by id, and now and then of one that it is given by name.
func TestAdoptionTakesNoPinForAnImagesName(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.forgetImages()
	name, pin := p.name+"-app", "tutti-revision:"+p.name+"-other.0123456789ab"
	id := p.markedImage(name, "one")
	p.other("docker", "tag", id, pin)
	p.compose(`
		services:
		  web: {image: "` + id + `", init: true, command: [sleep, "600"]}`)
	p.byCompose("up", "-d")
	p.other("docker", "rmi", pin)
	must(t, os.Remove(p.path("compose.yaml")))

	p.run("import", p.name)
	printed := p.run("-p", p.name, "config").omits(pin)
	if engineIsPodman() {
		printed.says("image: " + name)
	}
	p.write("compose.yaml", printed.stdout)
	equal(t, "the plan for the printed file", p.planned(), "")
}
