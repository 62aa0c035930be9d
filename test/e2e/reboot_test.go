package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"tutti/internal/host/proc"
)

// installUnit returns the command that the user's service manager would run at boot, with nothing of the test's
// environment but what keeps a race report.
func (p *project) installUnit() (boot func() *running) {
	p.t.Helper()
	if runtime.GOOS != "linux" {
		p.t.Skip("needs a systemd unit")
	}
	config := filepath.Join(filepath.Dir(p.home), "config")
	p.with("XDG_CONFIG_HOME="+config).run("daemon", "install")
	unit, err := os.ReadFile(filepath.Join(config, "systemd", "user", "default.target.wants", "tutti.service"))
	must(p.t, err)
	setting := func(name string) string {
		return string(regexp.MustCompile(`(?m)^` + name + `=(.*)$`).FindSubmatch(unit)[1])
	}
	return func() *running {
		command := p.command("/bin/sh", "-c", "export "+setting("Environment")+"; exec "+setting("ExecStart"))
		command.Dir, command.Env = "/", []string{"GORACE=" + proc.Env(command.Env).Get("GORACE")}
		return p.startCommand(command)
	}
}

// cutPower kills the state folder's daemon, supervisor and gateway and all that descends from them, so that none sees
// another end.
func (p *project) cutPower() {
	p.t.Helper()
	var frozen []proc.Identity
	for count := -1; count != len(frozen); {
		count = len(frozen)
		table, err := proc.Table()
		must(p.t, err)
		for _, process := range proc.WithDescendants(table, func(process proc.Process) bool {
			args := proc.Args(process.PID)
			return len(args) > 1 && args[0] == "tutti" && strings.HasPrefix(args[len(args)-1]+"/", p.home+"/")
		}) {
			if !slices.Contains(frozen, process.Identity) {
				frozen = append(frozen, process.Identity)
				_ = syscall.Kill(process.PID, syscall.SIGSTOP) // it may have just ended
			}
		}
	}
	// A stopped group that loses its parent is sent SIGCONT, so children go first.
	for _, process := range slices.Backward(frozen) {
		if process.Alive() {
			_ = syscall.Kill(process.PID, syscall.SIGKILL) // likewise
		}
	}
	for _, process := range frozen {
		awaitGone(p.t, process)
	}
}

// reuseIDs dates the supervisor's records to an earlier boot, and gives each the very id and start time of a stranger
// that leads a group. It returns a check that the stranger has had no signal.
func (p *project) reuseIDs() (checkStranger func()) {
	p.t.Helper()
	command := exec.Command("sleep", "3600")
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stranger := p.startCommand(command)
	identity := identify(p.t, stranger.Process.Pid).Identity
	paths, err := filepath.Glob(filepath.Join(p.home, "stacks", p.name, "processes", "*.json"))
	must(p.t, err)
	for _, path := range paths {
		data, err := os.ReadFile(path)
		must(p.t, err)
		var record map[string]json.RawMessage
		must(p.t, json.Unmarshal(data, &record))
		if record["boot"] != nil {
			record["boot"] = json.RawMessage(`"an earlier boot"`)
			record["process"] = fmt.Appendf(nil, `{"pid": %d, "start": %d}`, identity.PID, identity.Start)
		}
		data, err = json.Marshal(record)
		must(p.t, err)
		must(p.t, os.WriteFile(path, data, 0o600))
	}
	return func() {
		p.t.Helper()
		_ = stranger.Process.Signal(syscall.SIGVTALRM) // an earlier signal shows in its status
		stranger.wait()
		equal(p.t, "the signal that ended the stranger", stranger.ProcessState.Sys().(syscall.WaitStatus).Signal(), syscall.SIGVTALRM)
	}
}

// awaitAnswer waits for an endpoint without running tutti, which would start the daemon by itself.
func (p *project) awaitAnswer(url string) {
	p.t.Helper()
	eventually(p.t, func() error {
		response, err := (&http.Client{Timeout: timeout, Transport: &http.Transport{DisableKeepAlives: true}}).Get(url)
		if err != nil {
			return err
		}
		if response.Body.Close(); response.StatusCode != http.StatusOK {
			return fmt.Errorf("%s answers %s", url, response.Status)
		}
		return nil
	})
}

func TestChaosRebootFollowsRestartPolicies(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.home += " of 'mine'"
	p.compose(`
		x-serves: &serves {command: [$SERVER], x-tutti: {process: true, endpoints: {http: {port_env: PORT}}, ready: {http: /}}}
		x-sleeps: &sleeps {command: [sleep, "3600"], x-tutti: {process: true}}
		services:
		  always: {<<: *serves, restart: always}
		  always-stopped: {<<: *serves, restart: always}
		  unless: {<<: *serves, restart: unless-stopped}
		  unless-stopped: {<<: *sleeps, restart: unless-stopped}
		  on-failure: {<<: *sleeps, restart: on-failure}
		  never: {<<: *sleeps}
		  job: {command: "echo ran >> runs", x-tutti: {process: true, job: on-change}}`)
	p.run("up", "-d")
	var urls []string
	for _, service := range p.status().Services {
		if endpoint, has := service.Endpoints["http"]; has {
			urls = append(urls, endpoint.URL)
		}
	}
	p.run("stop", "always-stopped", "unless-stopped")
	attached := p.start("run", "-T", "never", "sh", "-c", "echo $$ > attached; exec sleep 3600")
	oneOff := p.awaitProcess("attached")
	boot := p.installUnit()

	killOutright(t, attached.Process.Pid)
	killOutright(t, oneOff.PID)
	p.cutPower()
	checkStranger := p.reuseIDs()
	boot().wait().exits(0).says("1 stack")
	equal(t, "endpoints", len(urls), 3)
	for _, url := range urls {
		p.awaitAnswer(url)
	}
	p.awaitState("always-stopped", "ready")
	equal(t, "the states", p.states(), "always=ready always-stopped=ready job=completed never=stopped on-failure=stopped unless=ready unless-stopped=stopped")
	p.run("ps", "--all", "--format", "json").omits("-run-")

	// What has been stopped since stays so, however many supervisors and daemons come and go in this boot.
	p.run("stop", "always")
	killOutright(t, identify(t, p.instance("unless").PID).Parent)
	p.run("daemon", "stop")
	boot().wait().exits(0)
	equal(t, "always, once stopped again", p.service("always").State, "stopped")

	p.run("up", "-d")
	equal(t, "the job's runs", p.read("runs"), "ran\n")
	p.run("down")
	checkStranger()
}

func TestEndpointsAnswerOnceTheFirstCommandHasReturned(t *testing.T) {
	t.Parallel()
	for _, first := range [][]string{{"daemon", "start"}, {"ps"}} {
		t.Run(first[0], func(t *testing.T) {
			t.Parallel()
			p := newProject(t)
			p.compose("services:" + server("api", "1", ""))
			p.run("up", "-d")
			url := p.service("api").Endpoints["http"].URL
			before := answerAt(t, url)
			p.run("daemon", "stop")
			killOutright(t, p.playing(gatewayRole)[0].PID)
			p.run(first...)
			equal(t, "the answer", answerAt(t, url), before)
		})
	}
}

func TestAnEndpointWhosePortWasTakenMeanwhileIsReportedAndComesBack(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	port := fmt.Sprint(freePort(t))
	address := "127.0.0.1:" + port
	p.compose(`
		services:
		  api: {command: [$SERVER], x-tutti: {process: true, endpoints: {http: {port_env: PORT, publish: ` + port + `}}, ready: {http: /}}}`)
	p.run("up", "-d")
	p.run("daemon", "stop")
	killOutright(t, p.playing(gatewayRole)[0].PID)
	stranger, err := net.Listen("tcp", address)
	must(t, err)
	defer stranger.Close()

	p.try("why", "--exit-code").exits(3).says("its endpoint is not served", "port "+port+" is taken")
	equal(t, "the states", p.states(), "api=unhealthy")
	must(t, stranger.Close())
	p.awaitAnswer("http://" + address)
	p.run("why", "--exit-code")
}

func TestChaosRebootWaitsForTheEngine(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	plug := &enginePlug{t: t, address: fmt.Sprint("127.0.0.1:", freePort(t)), socket: needEngineSocket(t)}
	plug.plugIn()
	t.Cleanup(plug.pull)
	p = p.with("DOCKER_HOST=tcp://" + plug.address)
	t.Cleanup(func() { p.try("down", "-t", "0") })
	p.compose(`
		services:
		  api: {<<: *base, command: [$SERVER], restart: always, x-tutti: {endpoints: {http: {port_env: PORT}}, ready: {http: /}}}`)
	p.run("up", "-d")
	url, boot := p.service("api").Endpoints["http"].URL, p.installUnit()
	p.cutPower()
	plug.pull()
	p.try("daemon", "start", "--wait-timeout", "0").exits(1).says("cannot watch "+p.name, "Docker")
	booting := boot()
	booting.awaitOutput("is waiting")
	plug.plugIn()
	booting.wait().exits(0)
	p.awaitAnswer(url)
}
