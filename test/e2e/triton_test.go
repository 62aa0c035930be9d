package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"tutti/internal/target/triton/tritontest"
)

// withoutTriton hides whatever data centre and keys the one who runs the tests has.
func (p *project) withoutTriton() *project {
	env := []string{"HOME=" + p.dir, "SSH_AUTH_SOCK=", "DOCKER_CERT_PATH="}
	for _, entry := range slices.Concat(os.Environ(), p.env) {
		if key, _, _ := strings.Cut(entry, "="); strings.HasPrefix(key, "TRITON_") || strings.HasPrefix(key, "SDC_") || key == "TUTTI_TARGET" {
			env = append(env, key+"=")
		}
	}
	return p.with(env...)
}

// onCloudAPI returns a project whose commands go to a data centre with no Docker endpoint.
func onCloudAPI(t *testing.T) (*project, *tritontest.DataCentre) {
	t.Parallel()
	centre := tritontest.New(t)
	return onTriton(t, centre), centre
}

func onTritonWithDocker(t *testing.T) (*project, *tritontest.DataCentre) {
	t.Helper()
	socket := tritontest.EngineSocket()
	if socket == "" {
		lacks(t, "a Docker engine")
	}
	t.Parallel()
	centre := tritontest.New(t).WithDocker(socket)
	centre.Set(tritontest.Faults{Lag: 200 * time.Millisecond})
	return onTriton(t, centre), centre
}

func onTriton(t *testing.T, centre *tritontest.DataCentre) *project {
	p := newProject(t)
	p.env = p.withoutTriton().with("TUTTI_TARGET=local").env // for its clearing up, which the stand-in does better
	return p.with(append(centre.Env(), "TUTTI_TARGET=triton")...)
}

func (p *project) machines(args ...string) string {
	p.t.Helper()
	var states []string
	for _, service := range decode[status](p.run(append(args, "ps", "--json")...)).Services {
		for _, instance := range service.Instances {
			states = append(states, instance.Name+" "+instance.State)
		}
	}
	return strings.Join(states, ", ")
}

func TestTritonWithCloudAPIAlone(t *testing.T) {
	p, centre := onCloudAPI(t)
	for n := range 2 {
		centre.Add(tritontest.Composed("wiki", "web", n+1))
	}
	centre.Add(tritontest.Composed("wiki", "db", 1))
	centre.Add(tritontest.Composed("blog", "web", 1))
	centre.Add(tritontest.Machine{Name: "bastion", State: "running", Tags: map[string]any{"com.docker.compose.project": "wiki", "role": 7}})
	centre.Set(tritontest.Faults{Lag: 300 * time.Millisecond, PageSize: 2, Throttled: 2})

	p.run("ls").says("wiki", "3 running", "blog", "not managed").omits("bastion")
	equal(t, "ps", p.machines("-p", "wiki"), "wiki_db_1 running, wiki_web_1 running, wiki_web_2 running")
	p.run("-p", "wiki", "stop", "web")
	equal(t, "after stop", centre.States(), `{"running":3,"stopped":2}`)
	p.run("import", "wiki").says("CloudAPI does not tell the image's name")
	p.run("-p", "wiki", "config").says("pull_policy: never", "scale: 2")
	p.try("-p", "wiki", "logs").exits(2).says("needs Triton's Docker endpoint")
	p.try("-p", "wiki", "exec", "db", "true").exits(2).says("needs Triton's Docker endpoint")
	p.write("wiki.yaml", "services: {web: {image: nginx}}")
	p.try("-p", "wiki", "-f", "wiki.yaml", "up", "-d", "--yes").exits(2).says("needs Triton's Docker endpoint")

	// What is stored leads a new daemon back there, with no variable and no --target.
	p.run("daemon", "stop")
	bare := p.withoutTriton()
	bare.run("ls").says("wiki", "triton ("+centre.URL).omits("blog")
	bare.run("-p", "wiki", "start")
	equal(t, "after start", centre.States(), `{"running":5}`)
	centre.Requests()
	p.run("-p", "wiki", "restart", "db")
	actions := slices.DeleteFunc(centre.Requests(), func(request string) bool { return strings.HasPrefix(request, "GET") })
	if len(actions) != 2 || !strings.HasSuffix(actions[0], "=stop") || !strings.HasSuffix(actions[1], "=start") {
		t.Errorf("restart asked for %q", actions)
	}
	p.try("-p", "wiki", "down").exits(2).says("wiki_db_1:/", "--yes") // CloudAPI does not tell whether it has volumes
	p.run("-p", "wiki", "down", "-v")
	equal(t, "after down", centre.States(), `{"deleted":3,"running":2}`)
	p.run("ls", "-a").says("blog").omits("wiki")

	key, err := os.ReadFile(centre.KeyFile)
	must(t, err)
	stored, _ := filepath.Glob(filepath.Join(p.home, "*.*"))
	for _, path := range stored {
		if data, _ := os.ReadFile(path); strings.Contains(string(data), strings.Split(string(key), "\n")[4]) {
			t.Errorf("%s holds the key", path)
		}
	}
}

func TestTritonStatesAndFaults(t *testing.T) {
	p, centre := onCloudAPI(t)
	ids := map[string]string{}
	for _, state := range []string{"provisioning", "ready", "running", "stopping", "stopped", "offline", "deleted", "failed", "unknown", "novel"} {
		machine := tritontest.Composed("zoo", state, 1)
		machine.Name, machine.State, machine.Protected = state+":", state, true
		ids[state] = centre.Add(machine)
	}
	zoo := p.with("COMPOSE_PROJECT_NAME=zoo")
	all := "failed: failed, novel: unknown, offline: unknown, provisioning: starting, ready: restarting, running: running, stopped: stopped, stopping: stopping, unknown: unknown"
	equal(t, "the states", zoo.machines(), all)
	zoo.try("stop", "offline").exits(1).says("offline: is left as it is: its compute node does not answer")
	zoo.try("down", "stopped", "--yes").exits(1).says("deletion_protection")

	// What follows needs the machines that were seen before, and the daemon soon forgets those of a stack that is not its own.
	zoo.run("import", "zoo")
	centre.Set(tritontest.Faults{Unlisted: []string{ids["running"]}})
	equal(t, "with a machine passed over", zoo.machines(), all)
	for _, faults := range []tritontest.Faults{{PageSize: 4, BrokenFrom: 4}, {ShortPages: true}} {
		centre.Set(faults)
		equal(t, "the machines of unknown state", strings.Count(zoo.machines(), ": unknown"), 9)
		zoo.try("down").exits(1).says("CloudAPI at " + centre.URL)
		p.try("ls").exits(1).says("CloudAPI at " + centre.URL)
	}
	centre.Set(tritontest.Faults{})
	centre.Change(ids["running"], "deleted")
	zoo.run("down", "failed")
	centre.Change(ids["stopped"], "running")
	equal(t, "afterwards", zoo.machines(), strings.NewReplacer("failed: failed, ", "", "stopped: stopped", "stopped: running", "running: running, ", "").Replace(all))
}

func TestTritonListsALargeStackInOneRequestAPage(t *testing.T) {
	p, centre := onCloudAPI(t)
	for n := range 2500 {
		centre.Add(tritontest.Composed("big", fmt.Sprint("s", n%5), n/5+1))
	}
	equal(t, "machines that run", strings.Count(p.machines("-p", "big"), " running"), 2500)
	equal(t, "requests", strings.Join(centre.Requests(), " "), strings.TrimSpace(fmt.Sprintf(strings.Repeat("GET /acme/machines?limit=1000&offset=%d&tombstone=true ", 3), 0, 1000, 2000)))
}

func TestTritonSettings(t *testing.T) {
	p, centre := onCloudAPI(t)
	p = p.withoutTriton()
	centre.Add(tritontest.Composed(p.name, "web", 1))
	key, stranger := tritontest.NewKey(t, "rsa"), tritontest.NewKey(t, "ecdsa256")
	centre.Admit(key.Public)
	p.try("--target", "triton", "ls").exits(2).says("TRITON_URL")
	old := p.with("SDC_URL="+centre.URL, "SDC_ACCOUNT=acme", "SDC_KEY_ID="+ssh.FingerprintSHA256(key.Public))
	old.try("--target", "triton", "ls").exits(2).says("SSH_AUTH_SOCK")
	old.with("SSH_AUTH_SOCK="+tritontest.NewAgent(t, stranger)).try("--target", "triton", "ls").exits(1).says("does not hold the key")
	old.with("SSH_AUTH_SOCK="+tritontest.NewAgent(t, stranger, key)).run("--target", "triton", "ls").says(p.name)

	file := func(settings string) {
		p.write("compose.yaml", "services: {web: {image: nginx}}\nx-tutti:\n  targets:\n    dc: {type: triton, account: acme, url: '"+centre.URL+"', "+settings+"}\n")
	}
	file("key_file: " + stranger.File)
	p.try("--target", "dc", "ps").exits(1).says("does not accept the key")
	file("key_file: " + key.File + ", namespace: x")
	p.try("--target", "dc", "plan").exits(2).says("compose.yaml:4", "not on Triton")
	must(t, os.Rename(key.File, p.path("key")))
	file("key_file: key")
	equal(t, "with the file's settings", p.machines("--target", "dc"), p.name+"_web_1 running")
	p.run("--target", "dc", "ls").says("dc (" + centre.URL)
	p.try("--target", "dc", "render").exits(2).says("has no objects")
}

func TestTritonPlanNamesWhatItCannotHonour(t *testing.T) {
	p, centre := onTritonWithDocker(t)
	p.compose(`services:
		  db: {image: redis, healthcheck: {test: [CMD, "true"]}, init: true, networks: [back]}
		  web:
		    image: busybox
		    networks: [back]
		    depends_on: {db: {condition: service_healthy}}
		    x-tutti: {endpoints: {http: {port: 80}}, ready: {http: /}}
		networks: {back: }`)
	p.run("plan").says("on Triton, in the account acme", "services.db.healthcheck: Triton runs no health checks", "services.db.init: has no effect",
		"services.db.networks.back", "db has no check on Triton", "port 80 is not published").omits("network " + p.name)
	p.compose(`services:
		  web: {image: busybox, ports: ["8080:80", "127.0.0.1:81:81"], volumes: [".:/src"], read_only: true}`)
	p.try("up", "-d").exits(2).says("compose.yaml:3", `write "80:80"`, "open to everyone", "cannot mount", "read_only")
	p.compose(`services: {web: {command: "true", x-tutti: {process: true}}}`)
	p.try("up", "-d").exits(2).says("only an image runs on Triton")
	equal(t, "machines", centre.States(), `{}`)
}

func fetch(t *testing.T, url string) string {
	t.Helper()
	response, err := http.Get(url)
	must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	return string(body)
}

const tritonStack = `services:
	  seed:
	    image: busybox
	    command: [sh, -c, "echo seeded >>/data/log"]
	    volumes: [data:/data]
	    x-tutti: {job: on-change}
	  api:
	    image: busybox
	    command: [sh, -c, "trap exit TERM; echo $V >/tmp/index.html; cat /data/log /motto; httpd -f -p 80 -h /tmp & wait"]
	    ports: ["80:80"]
	    volumes: [data:/data]
	    environment: {API_PASSWORD: only-its-own}
	    configs: [motto]
	    depends_on: {seed: {condition: service_completed_successfully}}
	    deploy: {update_config: {order: start-first, monitor: 0s}}
	    x-tutti: {endpoints: {http: {port: 80}}, ready: {http: /}}
	  front:
	    image: busybox
	    command: [sh, -c, "trap exit TERM; sleep 999 & wait"]
	    depends_on: {api: {condition: service_healthy}}
	    x-tutti: {environment: {API: "{{api.url}}"}}
	volumes: {data: }
	configs: {motto: {file: motto}}`

func TestTritonUpUpdateAndRollBack(t *testing.T) {
	underRace(t)
	p, centre := onTritonWithDocker(t)
	key := tritontest.NewKey(t, "rsa")
	centre.Admit(key.Public)
	p = p.with(centre.SecureDocker(key)...)
	p.compose(tritonStack)
	p.write("motto", "festina lente\n")
	one, two := p.with("V=one"), p.with("V=two")
	one.run("up", "-d")
	equal(t, "machines", centre.States(), `{"running":2,"stopped":1}`)
	equal(t, "ps", p.machines(), strings.ReplaceAll("@-api-1 ready, @-front-1 running, @-seed-1 completed", "@", p.name))
	equal(t, "its answer", fetch(t, p.service("api").Endpoints["http"].URL), "one\n")
	p.run("logs", "api").says("seeded", "festina lente")
	p.run("logs", "--since", "0s", "api").omits("seeded")
	p.try("exec", "-e", "A=b c", "-w", "/tmp", "front", "sh", "-c", `echo "$A" $PWD; exit 4`).exits(4).says("b c /tmp")
	p.run("exec", "front", "env").says("API_NAME=").omits("only-its-own")
	p.run("start", "seed") // which ends before any listing shows it running
	p.run("daemon", "stop")
	one.run("plan", "--exit-code")

	two.run("plan").says("a machine that it is linked to is replaced")
	two.run("up", "-d")
	equal(t, "machines", centre.States(), `{"deleted":2,"running":2,"stopped":1}`)
	p.run("exec", "front", "sh", "-c", "timeout 10 wget -qO- $API").says("two")
	p.run("rollback")
	p.run("exec", "front", "sh", "-c", "timeout 10 wget -qO- $API").says("one")
	p.run("scale", "api=2")
	equal(t, "machines", centre.States(), `{"deleted":4,"running":3,"stopped":1}`)

	p.run("--dry-run", "down", "-v").says(p.name+"_data", "deleted with its disk")
	p.run("down").says(p.name + "_data")
	equal(t, "machines", centre.States(), `{"deleted":8}`)
	one.try("run", "--rm", "seed", "sh", "-c", "cat /data/log; exit 3").exits(3).says("seeded")
	one.run("down", "-v").says("volume " + p.name + "_data")
}

func TestTritonChecksCertificatesBothWays(t *testing.T) {
	p, centre := onTritonWithDocker(t)
	key := tritontest.NewKey(t, "ecdsa256")
	variables := centre.SecureDocker(key)
	_, host, _ := strings.Cut(variables[1], "=")
	_, dir, _ := strings.Cut(variables[3], "=")
	p.write("compose.yaml", "services: {web: {image: busybox}}\nx-tutti: {targets: {triton: {type: triton, docker_host: '"+host+"', cert_path: '"+dir+"'}}}")
	p.try("plan").exits(1).says(host, "the certificate is not the account's", "triton profile docker-setup")
	centre.Admit(key.Public)
	p.run("plan").says("create web")

	p.run("daemon", "stop")
	must(t, os.Remove(filepath.Join(dir, "ca.pem")))
	p.try("plan").exits(1).says(host, "certificate signed by unknown authority")
	p.with("TRITON_TLS_INSECURE=1").run("plan").says("create web")
}

func TestTritonRemovesNoDataUnasked(t *testing.T) {
	p, centre := onTritonWithDocker(t)
	p.compose(`services:
		  cache: {image: "redis:7", scale: 3}
		  web: {image: "redis:7", tmpfs: [/data]}`)
	p.run("up", "-d")
	data := p.name + "-cache-3:/data"
	p.try("down").exits(2).says(data, "--yes, or -v")
	p.try("rm", "-sf", "cache").exits(2).says(data, "-v or --yes")
	equal(t, "needs_yes", decode[dryRun](p.run("down", "--dry-run", "--json")).NeedsYes, true)
	p.run("scale", "cache=2", "--dry-run").says("the volume at /data is deleted with " + p.name + "-cache-3")
	p.try("scale", "cache=2").exits(2).says(data, "--yes").omits("cache-2:")
	p.compose(`services: {web: {image: "redis:7", tmpfs: [/data]}}`)
	p.try("up", "-d", "--remove-orphans").exits(2).says(data, "--yes")
	equal(t, "machines", centre.States(), `{"running":4}`)
	p.run("scale", "cache=2", "--yes")
	p.run("kill", "web")
	p.run("daemon", "stop")
	equal(t, "what was killed, to a new daemon", p.service("web").State, "stopped")

	// Its tags tell someone who has only CloudAPI.
	other := onTriton(t, centre).with("TRITON_DOCKER_HOST=", "COMPOSE_PROJECT_NAME="+p.name)
	other.try("down").exits(2).says(p.name + "-cache-1:/data")
	other.run("down", "web")
	other.try("down", "-v").exits(2).says(p.name+"-cache-1:/data", "--yes") // cache has left the file
	other.run("down", "-v", "--remove-orphans")
	equal(t, "machines", centre.States(), `{"deleted":4}`)
}

func TestTritonFailures(t *testing.T) {
	p, centre := onTritonWithDocker(t)
	p.compose(`services:
		  app: {image: busybox, command: [sh, -c, "${DO:-trap exit TERM; sleep 999 & wait}"], volumes: [/scratch], deploy: {update_config: {monitor: "${MONITOR:-0s}"}}}`)
	centre.Set(tritontest.Faults{Lag: 200 * time.Millisecond, Unprovisioned: 1})
	p.try("up", "-d").exits(1).says("failed to provision")
	equal(t, "its state", p.service("app").State, "failed")

	// It ends sooner than CloudAPI can show. The monitor is for a busy engine, which goes on calling it running.
	p.with("DO=echo oops; sleep 0.2; exit 5", "MONITOR=1m").try("up", "-d").exits(1).says("exited with code 5", "oops")
	p.try("up", "-d").exits(1).says("would lose the data in /scratch", "--renew-anon-volumes")
	p.run("logs").says("oops")

	// The daemon dies while CloudAPI has yet to show the new machine.
	centre.Set(tritontest.Faults{Lag: time.Second, Throttled: 1})
	centre.Requests()
	up := p.start("up", "-d", "-V")
	eventually(t, func() error {
		if !slices.Contains(centre.Requests(), "docker POST /v1.21/containers/create") {
			return fmt.Errorf("no machine has been asked for")
		}
		return nil
	})
	must(t, syscall.Kill(p.daemonPID(), syscall.SIGKILL))
	up.wait().exits(0)
	equal(t, "ps", p.machines(), p.name+"-app-1 running")
}

func TestTritonAdoptsWhatAnotherToolStarted(t *testing.T) {
	p, centre := onTritonWithDocker(t)
	script := "trap exit TERM; sleep 999 & wait"
	arguments := []string{"--host", centre.DockerHost, "create", "--name", p.name + "_app_1", "-e", "MODE=a", "-v", "/kept"}
	for _, label := range []string{"project=" + p.name, "service=app", "container-number=1", "oneoff=False"} {
		arguments = append(arguments, "--label", "com.docker.compose."+label)
	}
	docker := p.with("DOCKER_API_VERSION=1.21", "DOCKER_HOST=")
	docker.other("docker", append(arguments, "busybox", "sh", "-c", script)...)
	docker.other("docker", "--host", centre.DockerHost, "start", p.name+"_app_1")
	p.with("COMPOSE_PROJECT_NAME="+p.name).awaitState("app", "running")
	p.try("-p", p.name, "down").exits(2).says(p.name + "_app_1:/kept")
	p.run("import", p.name)
	p.run("-p", p.name, "config").says("image: busybox", "MODE: a", "com.joyent.package")

	p.compose(`services: {app: {image: busybox, command: [sh, -c, "` + script + `"], environment: [MODE], volumes: [/kept]}}`)
	p.with("MODE=b").run("plan").says("environment.MODE")
	p.with("MODE=a").run("up", "-d")
	equal(t, "machines", centre.States(), `{"running":1}`)
}

func TestTritonThroughTheAPI(t *testing.T) {
	p, centre := onCloudAPI(t)
	centre.Add(tritontest.Composed("wiki", "web", 1))
	p.run("import", "wiki")
	id := decode[struct{ ID string }](p.run("-p", "wiki", "ps", "--json")).ID
	p.run("daemon", "stop")
	d, stack := describedBy(p.withoutTriton().ui()), "/stacks/"+id
	d.fits("get /stacks", d.get("/stacks")).is(http.StatusOK, id, `"target":"triton"`)
	d.fits("get /stacks/{stack}", d.get(stack)).is(http.StatusOK, "wiki_web_1")
	equal(t, "a stop", d.outcome(d.post(stack+"/operations", `{"kind": "stop"}`)), "succeeded")
	equal(t, "machines", centre.States(), `{"stopped":1}`)
}
