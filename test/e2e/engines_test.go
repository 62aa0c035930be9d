package e2e

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestEngineHealthIsFollowedAfterTheStart(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.compose(healedAPI + `
		  lazy:
		    <<: *base
		    command: [sleep, "600"]
		    healthcheck: {test: [CMD, test, "!", -e, tired], interval: 500ms, retries: 2}
		    x-tutti: {eager: false}
		  retried: {<<: *base, restart: on-failure, command: [sh, -c, "echo >> tries; test $$(wc -l < tries) -gt 1 && exec sleep 600"]}`)
	p.run("up", "-d")
	pid := p.instance("api").PID
	p.write("sick", "the pool is empty")
	p.write("tired", "yes")
	p.awaitNewRun("api", pid)
	p.awaitState("lazy", "unhealthy")
	equal(t, "the engine's own verdict", p.other("docker", "inspect", "-f", "{{.State.Health.Status}}", p.name+"-lazy-1"), "unhealthy")
	must(t, os.Remove(p.path("tired")))
	p.awaitState("lazy", "ready")

	p.other("docker", "stop", p.name+"-retried-1")
	p.awaitState("retried", "stopped")
	product := map[bool]string{false: "Docker ", true: "Podman "}[engineIsPodman()]
	p.with("DOCKER_HOST=unix://"+needEngineSocket(t)).forDoctor().doctor().finds("engine docker ok", product)
}

// Podman refuses to remove what is in use in more cases than Docker, and says so in other ways.
func TestEngineReplacesWhatIsInUse(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.sleepers(`
		services:
		  owner: {<<: *idle}
		  sidecar: {<<: *idle, network_mode: "service:owner", volumes: [/kept]}
		networks:
		  default: {labels: {release: "${RELEASE:-1}"}}`)
	stranger := p.other("docker", "create", "--name", p.name+"-owner-1", "busybox")
	p.try("up", "-d").exits(1).says("the name " + p.name + "-owner-1 is taken")
	p.other("docker", "rm", stranger)
	p.run("up", "-d")
	p.run("exec", "sidecar", "touch", "/kept/row")
	p.with("RELEASE=2").run("up", "-d")
	p.run("exec", "sidecar", "ls", "/kept/row")

	stranger = p.other("docker", "run", "-d", "--init", "--network", p.name+"_default", "busybox", "sleep", "600")
	t.Cleanup(func() { p.other("docker", "rm", "-f", stranger) })
	p.run("down", "--dry-run").says("a container outside this stack uses it")
	p.run("down", "-v", "--yes").says("the network " + p.name + "_default stays")
}

func TestEngineTellsTheEndOfAQuickRun(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.compose("services: {app: {image: busybox}}")
	for _, flags := range [][]string{{"run"}, {"run", "--rm"}} {
		for range 3 {
			p.try(append(flags, "app", "sh", "-c", "echo done; exit 5")...).exits(5).says("done")
		}
	}
}

func TestEngineLogsAreCutAtExactTimes(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.compose(`services: {app: {image: busybox, network_mode: none, command: [sh, -c, "for n in 1 2 3 4; do echo $$n; sleep 0.02; done"], x-tutti: {job: always}}}`)
	p.run("up", "-d")
	written := map[string]string{} // Podman gives one time to all the lines that it reads at once
	for line := range strings.Lines(p.run("logs", "--no-log-prefix", "-t").stdout) {
		stamp, text, _ := strings.Cut(line, " ")
		written[stamp] += text
	}
	for stamp, text := range written {
		equal(t, "the lines at "+stamp, p.run("logs", "--no-log-prefix", "--since", stamp, "--until", stamp).stdout, text)
	}
}

// listenAt passes a unix socket on to the engine's, until the function that it returns is called.
func listenAt(t *testing.T, path string) (stop func()) {
	t.Helper()
	socket := needEngineSocket(t)
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	listener, err := net.Listen("unix", path)
	must(t, err)
	go forward(listener, "unix", socket)
	stop = func() { _ = listener.Close() }
	t.Cleanup(stop)
	return stop
}

// forward joins each connection to an address, until the listener closes.
func forward(listener net.Listener, network, address string) {
	for {
		front, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer front.Close()
			back, err := net.Dial(network, address)
			if err != nil {
				return
			}
			defer back.Close()
			go func() {
				_, _ = io.Copy(back, front)
				_ = back.(interface{ CloseWrite() error }).CloseWrite()
			}()
			_, _ = io.Copy(front, back)
		}()
	}
}

func TestEngineThatIsStoppedKeepsItsStacks(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	runtimeDir := shortDir(t)
	socket := filepath.Join(runtimeDir, "podman/podman.sock")
	stop := listenAt(t, socket)
	p.sleepers(`services: {app: {<<: *idle, network_mode: none}}`)
	p.with("DOCKER_HOST=unix://"+socket).run("up", "-d")

	unnamed := p.with("DOCKER_HOST=", "DOCKER_CONTEXT=", "DOCKER_CONFIG="+p.path("docker"), "XDG_RUNTIME_DIR="+runtimeDir)
	unnamed.run("up", "-d")
	unnamed.run("exec", "app", "true")
	equal(t, "its engine", decode[struct{ Engine string }](unnamed.run("ps", "--json")).Engine, "unix://"+socket)
	stop()
	p.run("daemon", "stop")
	unnamed.try("up", "-d").exits(1).says("Podman is not running", socket)
	listenAt(t, socket)
	unnamed.run("down", "-t", "0")
}

func TestEngineIsUsedFromOneOfItsContainers(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.compose("services:" + server("api", "inside", ""))
	inContainer := func(network, script string) result {
		t.Helper()
		args := []string{"run", "--rm", "--init", "--network", network, "--security-opt", "label=disable", "-w", p.dir, "-e", "HOST=false", "-e", "TUTTI_HOME=/state",
			"-e", "SERVER=" + filepath.Join(binDir, "server-linux"), "-e", "PATH=/bin:/usr/bin:" + binDir, "-v", needEngineSocket(t) + ":/var/run/docker.sock"}
		for _, path := range append(libraries(t, filepath.Join(binDir, "tutti")), p.dir, binDir) {
			args = append(args, "-v", fmt.Sprintf("%s:%[1]s:ro", path))
		}
		return p.startCommand(p.command("docker", append(args, "busybox", "sh", "-ec", script)...)).wait()
	}
	inContainer("none", "tutti up -d").exits(2).says("api.x-tutti", "--network host")
	inContainer("host", `tutti up -d; wget -qO- "http://$(tutti port api http)"; tutti down -t 0`).exits(0).says("inside")
}

// libraries lists the shared libraries that a program loads.
func libraries(t *testing.T, program string) (paths []string) {
	t.Helper()
	out, _ := exec.Command("ldd", program).Output() // it fails for a static program, which needs none
	for word := range strings.FieldsSeq(string(out)) {
		if strings.HasPrefix(word, "/") {
			paths = append(paths, word)
		}
	}
	return paths
}
