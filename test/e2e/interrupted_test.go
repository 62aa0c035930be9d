package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
)

// These pin the moments at which the trials of `make chaos` have found bugs.

// killWithDaemon leaves a command's operation half done.
func (p *project) killWithDaemon(command *running) {
	p.t.Helper()
	daemon := p.daemonPID()
	command.signal(syscall.SIGKILL).wait()
	killOutright(p.t, daemon)
}

func TestOnceJobRunsAgainWhenAKilledDownHasDroppedAResource(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(`
		services:
		  disk: {provider: {type: disk}}
		  seed: {command: echo sown >> data/seeds, depends_on: [disk], x-tutti: {process: true, job: once}}
		x-tutti:
		  providers:
		    disk:
		      command: |
		        if grep -q '"action":"down"'; then rm -r data; test -e dropped && exit; echo yes > dropped; sleep 600; fi
		        mkdir data; echo 'tutti.result: {}'`)
	p.run("up", "-d")
	down := p.start("down", "-v")
	p.awaitFile("dropped")
	p.killWithDaemon(down)
	p.run("up", "-d")
	equal(t, "the seeds", p.read("data/seeds"), "sown\n")
}

func TestScaleSupersedesAStopThatIsUnderWay(t *testing.T) {
	underRace(t)
	t.Parallel()
	p := newProject(t)
	p.compose(`
		services:
		  api:
		    command: |
		      trap 'echo yes > stopping; until test -e go; do sleep 0.05; done; exit' TERM
		      if test -e stopping; then touch go; until test -e open; do sleep 0.05; done; fi
		      echo ok; sleep 600 & wait
		    stop_grace_period: 10m
		    x-tutti: {process: true, ready: {log: ok}}`)
	p.run("up", "-d")
	old := identify(t, p.instance("api").PID)
	stop := p.start("stop")
	p.awaitFile("stopping")
	scale := p.start("scale", "api=2")
	stop.wait().exits(1).says("superseded by `tutti scale`")
	awaitGone(t, old.Identity)
	p.write("open", "")
	scale.wait().exits(0)
}

// lateCreation keeps a request to create a container, for the engine to carry out when its asker is long dead.
func lateCreation(t *testing.T, r *http.Request) (carryOut func()) {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	socket, url := needEngineSocket(t), "http://docker"+r.URL.RequestURI()
	return func() {
		engine := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", socket) }}}
		response, err := engine.Post(url, "application/json", bytes.NewReader(body))
		if err != nil || response.Body.Close() != nil || response.StatusCode != http.StatusCreated {
			t.Errorf("the engine has not made the container: %v %v", response, err)
		}
	}
}

func createdName(r *http.Request) string {
	if !strings.HasSuffix(r.URL.Path, "/containers/create") {
		return ""
	}
	return r.URL.Query().Get("name")
}

func TestNameTakenByAKilledDaemonsRequestIsTakenBack(t *testing.T) {
	t.Parallel()
	needEngineSocket(t)
	var asked sync.Map
	p := newDockerProject(t).behindProxy("127.0.0.1", func(_ http.ResponseWriter, r *http.Request) bool {
		if name := createdName(r); name != "" {
			if _, again := asked.LoadOrStore(name, true); !again {
				lateCreation(t, r)()
			}
		}
		return false
	})
	p.compose(`
		services:
		  pass: {provider: {type: ticket}}
		x-tutti:
		  providers:
		    ticket: {image: busybox, command: "echo 'tutti.result: {}'"}`)
	p.run("up", "-d")
	_, taken := asked.Load(p.name + "-pass-provider")
	equal(t, "the provider's name was taken", taken, true)
	equal(t, "containers", p.other("docker", "ps", "-aq", "--filter", "name="+p.name), "")
}

func TestContainerThatAKilledDaemonAskedForIsRemoved(t *testing.T) {
	t.Parallel()
	needEngineSocket(t)
	held := make(chan func(), 1)
	p := newDockerProject(t).behindProxy("127.0.0.1", func(_ http.ResponseWriter, r *http.Request) bool {
		if !strings.HasSuffix(createdName(r), "-late-1") {
			return false
		}
		held <- lateCreation(t, r)
		<-r.Context().Done()
		return true
	})
	p.compose("services: {late: {image: busybox}}")
	killed := p.start("up", "-d")
	var carryOut func()
	select {
	case carryOut = <-held:
	case <-killed.done:
		t.Fatal(killed.wait())
	}
	p.killWithDaemon(killed)

	p.compose(gatedService)
	up := p.start("up", "-d", "--remove-orphans")
	p.awaitFile("starts")
	carryOut()
	p.write("open-1", "")
	up.wait().exits(0)
	equal(t, "containers", p.other("docker", "ps", "-a", "--format", "{{.Names}}", "--filter", "name="+p.name), p.name+"-api-1")
}

// A new daemon waits a moment for a check that has no verdict yet, and only then asks the gateway what it serves.
func TestCommandsThatMeetAtANewDaemonKnowTheirOwnPorts(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(`
		services:
		  api:
		    command: [$SERVER]
		    healthcheck: {test: "echo yes > asked; until test -e open; do sleep 0.05; done", timeout: 10m}
		    x-tutti: {process: true, endpoints: {http: {port_env: PORT}}}`)
	first := p.start("up", "-d")
	p.awaitFile("asked")
	p.killWithDaemon(first)
	ups := []*running{p.start("up", "-d"), p.start("up", "-d")}
	eventually(t, func() error {
		if said := ups[0].stderr.String() + ups[1].stderr.String(); !strings.Contains(said, "api") {
			return fmt.Errorf("neither has come to api: %s", said)
		}
		return nil
	})
	p.write("open", "")
	for _, up := range ups {
		up.wait().exits(0)
	}
}

// A removal that a killed `down` or another tool has begun can take seconds. Here it takes until tutti asks for it too.
func TestUpReplacesAContainerThatIsBeingRemoved(t *testing.T) {
	t.Parallel()
	ask := engineClient(t)
	var removing atomic.Pointer[string]
	p := newDockerProject(t).behindProxy("127.0.0.1", func(w http.ResponseWriter, r *http.Request) bool {
		switch id := removing.Load(); {
		case id == nil:
			return false
		case strings.HasSuffix(r.URL.Path, *id+"/start"):
			http.Error(w, "container is marked for removal and cannot be started", http.StatusConflict)
		case strings.HasSuffix(r.URL.Path, "/containers/json"), strings.HasSuffix(r.URL.Path, *id+"/json"):
			status, body := ask(r)
			w.WriteHeader(status)
			_, _ = io.WriteString(w, strings.ReplaceAll(string(body), `"exited"`, `"removing"`))
		default:
			return false
		}
		return true
	})
	p.compose(`services: {app: {image: busybox, command: [sleep, "600"], stop_grace_period: 0s}}`)
	p.run("up", "-d")
	old := p.instance("app").ID
	p.run("stop")
	removing.Store(&old)
	p.run("up", "-d").says("app-1: it is half removed")
	if now := p.instance("app"); now.ID == old || now.Name != p.name+"-app-1" {
		t.Fatalf("the container was not replaced under its own name: %+v", now)
	}
}
