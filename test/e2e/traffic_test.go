package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"tutti/internal/host/proc"
)

// exchange spells out the published JSON.
type exchange struct {
	Method, Path, Caller, Instance string
	Status                         int
	DurationMS                     float64 `json:"duration_ms"`
	Time                           time.Time
	Open                           bool
	Peer                           struct{ PID int }
}

type trafficReport struct {
	Stack, Service string
	Exchanges      []exchange
}

// awaitExchange waits until the last of api's exchanges is as wanted.
func (p *project) awaitExchange(wanted func(exchange) bool) (last exchange) {
	p.t.Helper()
	eventually(p.t, func() error {
		all := decode[trafficReport](p.run("traffic", "--json", "-n", "1", "api")).Exchanges
		if len(all) != 1 || !wanted(all[0]) {
			return fmt.Errorf("the last exchange is %+v", all)
		}
		last = all[0]
		return nil
	})
	return last
}

func TestTrafficShowsPastExchangesMasked(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(rollingAPI)
		p.run("up", "-d")
		equal(t, "the output before any call", p.run("traffic", "api").says("no recent HTTP exchanges").stdout, "")
		none := decode[trafficReport](p.run("traffic", "api", "--json")).Exchanges
		equal(t, "the exchanges are an empty list", none != nil && len(none) == 0, true)

		url := p.endpointURL("api")
		mustAnswer(t, url+"/first")
		request, err := http.NewRequest(http.MethodPost, url+"/login?wait=50ms&token=hunter2", strings.NewReader("{\"user\":\"ada\",\"password\":\"hunter2\"}\x1b[2J"))
		must(t, err)
		request.Header = http.Header{"Authorization": {"Bearer hunter2"}, "Cookie": {"id=hunter2"}, "X-Trace": {"visible"}}
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		must(t, response.Body.Close())

		x := p.awaitExchange(func(x exchange) bool { return x.Method == http.MethodPost && !x.Open })
		equal(t, "the exchange", fmt.Sprint(x.Path, x.Status, x.DurationMS >= 50, x.Time.IsZero()), fmt.Sprint("/login?wait=50ms&token=(hidden)", 200, true, false))
		equal(t, "the replica", x.Instance, p.name+"-api-1")
		report := decode[trafficReport](p.run("traffic", "api", "--json"))
		equal(t, "the report", fmt.Sprintf("%s %s %d", report.Stack, report.Service, len(report.Exchanges)), p.name+" api 2")

		p.run("traffic", "api").says("STATUS", "GET /first", "POST /login").omits("hunter2", "X-Trace", "ada")
		p.run("traffic", "api", "-n", "1", "--headers").says("> X-Trace: visible", "> Authorization: Bearer (hidden)", "< Content-Type").omits("hunter2", "/first", "ada")
		p.run("traffic", "api", "--bodies").says(`> {"user":"ada","password":"(hidden)"}\x1b[2J`).omits("hunter2", "X-Trace", "\x1b")
		p.run("traffic", "api", "--bodies", "--headers", "--json").says("ada", "visible").omits("hunter2")
		equal(t, "files with traffic in them", len(p.stateFilesWith("/login?wait")), 0)
	})
}

func (p *project) gatewayPID() int {
	p.t.Helper()
	table, err := proc.Table()
	must(p.t, err)
	i := slices.IndexFunc(table, func(process proc.Process) bool {
		return slices.Equal(proc.Args(process.PID), []string{"tutti", "gateway", filepath.Join(p.home, "gateway")})
	})
	equal(p.t, "a gateway runs", i >= 0, true)
	return table[i].PID
}

func TestTrafficFollowsThroughEverything(t *testing.T) {
	underRace(t)
	t.Parallel()
	p := newProject(t)
	p.compose(rollingAPI)
	follower := p.start("traffic", "-f", "--json", "-n", "0", "api")
	follower.awaitOutput("has not been started")
	url := p.endpointURL("api")
	var called []string
	call := func(path string) {
		t.Helper()
		eventually(t, func() error {
			_, err := answerOf(&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}, url+path)
			return err
		})
		follower.awaitOutput(path)
		called = append(called, path)
	}
	p.run("up", "-d")
	call("/started")
	killOutright(t, p.daemonPID())
	call("/next-daemon")
	killOutright(t, p.gatewayPID())
	call("/next-gateway")
	p.with("VERSION=1").run("up", "-d")
	call("/updated")
	gateway := identify(t, p.gatewayPID())
	p.run("down")
	awaitGone(t, gateway.Identity)
	p.run("up", "-d")
	call("/up-again")

	var seen []string
	for line := range strings.Lines(follower.signal(syscall.SIGINT).wait().exits(130).stdout) {
		var x exchange
		if must(t, json.Unmarshal([]byte(line), &x)); !x.Open {
			seen = append(seen, x.Path)
		}
	}
	equal(t, "what was followed", fmt.Sprint(seen), fmt.Sprint(called))
}

func TestTrafficNamesTheCaller(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux")
	}
	forBothKinds(t, func(t *testing.T, p *project) {
		// Each is seen running, and has ended by the time that anyone asks. A process is sought while it is connected.
		const gate = "until test -e seen; do sleep 0.05; done; "
		call := `[sh, -c, '` + gate + `wget -qO- http://api:8080/']`
		if !p.containers {
			call = `[bash, -c, '` + gate + `exec 3<>/dev/tcp/127.0.0.1/$API; printf "GET /?wait=1s HTTP/1.0\r\n\r\n" >&3; read -r <&3']`
		}
		p.compose(rollingAPI + `
			  client:
			    <<: *base
			    command: ` + call + `
			    depends_on: {api: {condition: service_healthy}}
			    x-tutti: {process: $HOST, job: always}`)
		url := p.endpointURL("api")
		up := p.with("API="+url[strings.LastIndex(url, ":")+1:]).start("up", "-d")
		up.awaitOutput("client: running")
		p.write("seen", "")
		up.wait().exits(0)
		p.awaitExchange(func(x exchange) bool { return x.Caller == p.name+"-client-1" })

		go func() { _, _ = answerOf(http.DefaultClient, url+"/slow?wait=1h") }() // it ends with the stack
		p.awaitExchange(func(x exchange) bool { return x.Open && x.Peer.PID == os.Getpid() && x.Caller != "" })
		p.run("traffic", "api").says("GET /slow?wait=1h  [open]")
	})
}

func TestTrafficSaysWhatItCannotShow(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(fmt.Sprintf(`
		services:
		  worker: {command: sleep 600, x-tutti: {process: true}}
		  cache: {command: sleep 600, x-tutti: {process: true, endpoints: {main: {port_env: PORT}}}}
		  direct: {command: sleep 600, x-tutti: {process: true, endpoints: {http: {port: %d}}}}
		  mixed: {command: sleep 600, x-tutti: {process: true, endpoints: {http: {port_env: PORT}, admin: {port: %d, protocol: http}}}}`,
		freePort(t), freePort(t)))
	check := func() {
		t.Helper()
		p.try("traffic", "wroker").exits(2).says(`did you mean "worker"?`)
		p.try("traffic", "worker").exits(2).says("no HTTP endpoint", "port_env: PORT")
		p.try("traffic", "-f", "cache").exits(2).says("no HTTP endpoint", "protocol: http")
		p.try("traffic", "direct").exits(2).says("directly", "`publish`")
		p.run("traffic", "mixed").says("endpoint admin of mixed directly")
	}
	check()
	p.run("traffic", "mixed").says("has not been started")
	p.run("up", "-d")
	check()
	p.try("traffic").exits(2)
	p.try("traffic", "-n", "some", "mixed").exits(2).says("--tail")
}
