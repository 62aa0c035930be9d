package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// rollingAPI is a service with an endpoint that updates start-first. Variables steer it.
const rollingAPI = `
	services:
	  api:
	    <<: *base
	    command: [$SERVER]
	    environment: {VERSION: "${VERSION:-0}", SICK: "${SICK:-}"}
	    deploy:
	      replicas: ${REPLICAS:-1}
	      update_config: {order: "${ORDER:-start-first}", failure_action: "${ACTION:-pause}", monitor: 0s}
	    x-tutti:
	      process: $HOST
	      endpoints: {http: {port_env: PORT}}
	      ready: {http: /healthz}
	      ready_timeout: ${TIMEOUT:-120s}`

func (p *project) endpointURL(service string) string {
	p.t.Helper()
	return "http://" + strings.TrimSpace(p.run("port", service, "http").stdout)
}

func answerOf(client *http.Client, url string) (string, error) {
	response, err := client.Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, body)
	}
	return strings.TrimSpace(string(body)), err
}

func mustAnswer(t *testing.T, url string) string {
	t.Helper()
	answer, err := answerOf(&http.Client{Timeout: timeout, Transport: &http.Transport{DisableKeepAlives: true}}, url)
	must(t, err)
	return answer
}

// steadyLoad sends slow requests with keep-alive and without, so that some are always in flight. They are
// POSTs, which neither the client nor the gateway may quietly repeat.
type steadyLoad struct {
	stop     chan struct{}
	senders  sync.WaitGroup
	mu       sync.Mutex
	answers  map[string]int
	failures []error
}

func startLoad(t *testing.T, url string) *steadyLoad {
	return startLoadWith(t, url, true, true, false, false)
}

// startLoadWith has one sender for each choice of keep-alive.
func startLoadWith(t *testing.T, url string, keepAlives ...bool) *steadyLoad {
	return startLoadOver(t, url, nil, keepAlives...)
}

// startLoadOver connects in another way than the URL says, unless dial is nil.
func startLoadOver(t *testing.T, url string, dial func(context.Context, string, string) (net.Conn, error), keepAlives ...bool) *steadyLoad {
	l := &steadyLoad{stop: make(chan struct{}), answers: map[string]int{}}
	for _, keepAlive := range keepAlives {
		client := &http.Client{Timeout: timeout, Transport: postTransport{&http.Transport{DisableKeepAlives: !keepAlive, DialContext: dial}}}
		l.senders.Go(func() {
			for deadline := time.Now().Add(3 * timeout); time.Now().Before(deadline); {
				select {
				case <-l.stop:
					return
				default:
				}
				answer, err := answerOf(client, url+"/?wait=30ms")
				l.mu.Lock()
				if l.answers[answer]++; err != nil {
					l.failures = append(l.failures, fmt.Errorf("%s: %w", time.Now().Format(time.StampMilli), err))
				}
				failed := len(l.failures)
				l.mu.Unlock()
				if failed > 20 {
					return
				}
			}
		})
	}
	t.Cleanup(l.end)
	return l
}

type postTransport struct{ *http.Transport }

func (p postTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Method = http.MethodPost
	return p.Transport.RoundTrip(request)
}

func (l *steadyLoad) end() {
	select {
	case <-l.stop:
	default:
		close(l.stop)
	}
	l.senders.Wait()
}

// awaitAnswers waits until so many instances have answered as a version.
func (l *steadyLoad) awaitAnswers(t *testing.T, version string, instances int) {
	t.Helper()
	eventually(t, func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		if len(l.failures) > 0 {
			t.Fatalf("requests failed: %v", l.failures)
		}
		if got := l.instancesOf(version); got < instances {
			return fmt.Errorf("%d instances answered as version %s, want %d: %v", got, version, instances, l.answers)
		}
		return nil
	})
}

func (l *steadyLoad) instancesOf(version string) (n int) {
	for answer := range l.answers {
		if strings.HasPrefix(answer, version+" ") {
			n++
		}
	}
	return n
}

func (l *steadyLoad) finish(t *testing.T) {
	t.Helper()
	if l.end(); len(l.failures) > 0 {
		t.Fatalf("requests failed: %v", l.failures)
	}
}

// updates is how many rolling updates a test makes. Containers get fewer unless TUTTI_TEST_TRIES asks for more.
func (p *project) updates() int {
	if n, err := strconv.Atoi(os.Getenv("TUTTI_TEST_TRIES")); err == nil {
		return n
	}
	if p.containers {
		return 3
	}
	return 10
}

func TestStartFirstDropsNoRequest(t *testing.T) {
	t.Parallel()
	for _, replicas := range []int{1, 3} {
		t.Run(fmt.Sprint(replicas), func(t *testing.T) {
			forBothKinds(t, func(t *testing.T, p *project) {
				p.compose(rollingAPI)
				p = p.with(fmt.Sprint("REPLICAS=", replicas))
				url := p.endpointURL("api")
				equal(t, "services after port", len(p.status().Services), 0)
				p.run("up", "-d").says(url)
				load := startLoad(t, url)
				for version := 1; version <= p.updates(); version++ {
					p.with(fmt.Sprint("VERSION=", version)).run("up", "-d")
					load.awaitAnswers(t, fmt.Sprint(version), replicas)
				}
				load.finish(t)
				equal(t, "instances", len(p.service("api").Instances), replicas)
			})
		})
	}
}

func TestCallersByNameLoseNoRequest(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	if hostname, _ := os.Hostname(); p.other("docker", "info", "-f", "{{.Name}}") != hostname {
		lacks(t, "a Docker engine that runs directly on this machine")
	}
	compose := needCompose(t)
	p.compose(rollingAPI + `
		  caller:
		    <<: *base
		    command: [sh, -c, "while :; do wget -qO- 'http://api:8080/?wait=50ms' >> answers 2>&1 || echo failed >> answers; done"]
		    stop_grace_period: 0s
		    depends_on: {api: {condition: service_healthy}}`)
	p.run("up", "-d")
	awaitVersion := func(version int) {
		t.Helper()
		eventually(t, func() error {
			answers := "\n" + p.read("answers")
			if strings.Contains(answers, "failed") || strings.Contains(answers, "\n99 ") {
				t.Fatalf("the caller got:%s", answers)
			}
			if !strings.Contains(answers, fmt.Sprintf("\n%d ", version)) {
				return fmt.Errorf("version %d has not answered:%s", version, answers)
			}
			return nil
		})
	}
	for version := 1; version <= p.updates(); version++ {
		p.with(fmt.Sprint("VERSION=", version)).run("up", "-d")
		awaitVersion(version)
	}
	p.with("VERSION=99", "SICK=1", "TIMEOUT=2s").try("up", "-d").exits(1)

	p = p.with("VERSION=100")
	p.run("up", "-d")
	awaitVersion(100)
	p.run("stop", "caller")
	p.other("docker", "rm", "-f", p.name+"-api-relay")
	p.run("why", "api").says("its relay is not running", "Next: tutti up")
	p.run("plan").says("the relay that carries its name is not running")
	p.run("up", "-d", "api")
	p.run("run", "--rm", "--no-deps", "caller", "wget", "-qO-", "http://api:8080/").says("100 ")

	p.other(compose[0], append(compose[1:], "down", "-t", "0")...)
	equal(t, "networks after Compose's down", p.other("docker", "network", "ls", "-q", "--filter", "name="+p.name), "")
}

func TestRevisionThatIsNeverReadyServesNothing(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(rollingAPI)
		p.run("up", "-d")
		old, load := p.idsOf("api"), startLoad(t, p.endpointURL("api"))
		broken := p.with("VERSION=broken", "SICK=1", "TIMEOUT=2s")

		broken.try("up", "-d").exits(1).says("✗ api failed: it was not ready in 2s", "Revision 1 is still serving. Next: tutti logs api")
		equal(t, "state", p.service("api").State, "degraded")
		p.run("logs", "api").omits("served while sick")
		p.run("history", "2").says("1 instance started", "failed: "+p.name+"-api-1")
		p.try("scale", "api=2").exits(2).says("in the middle of an update")
		p.run("rollback")
		equal(t, "instances after the rollback", p.idsOf("api"), old)

		broken.with("ACTION=rollback").try("up", "-d").exits(1).says("not ready in 2s", "Rolled back: revision 3 is serving again.")
		equal(t, "instances after failure_action", p.idsOf("api"), old)
		equal(t, "history", p.outcomes(), "1 succeeded, 2 failed, 3 succeeded, 4 failed, 5 succeeded")
		equal(t, "ok", p.status().OK, true)
		load.finish(t)
		equal(t, "instances of the broken revision that answered", load.instancesOf("broken"), 0)
	})
}

func TestRollbackOnFailureAfterStopFirst(t *testing.T) {
	underRace(t)
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(rollingAPI)
		p = p.with("ORDER=stop-first")
		p.run("up", "-d")
		p.with("VERSION=broken", "SICK=1", "TIMEOUT=2s").try("up", "-d", "--rollback-on-failure").exits(1).says("Rolled back")
		equal(t, "the version that answers", strings.Fields(mustAnswer(t, p.endpointURL("api")))[0], "0")
		equal(t, "history", p.outcomes(), "1 succeeded, 2 failed, 3 succeeded")
	})
}

func TestUpdateConfigPacesTheRollout(t *testing.T) {
	underRace(t)
	t.Parallel()
	p := newProject(t)
	p.compose(`
		services:
		  api:
		    command: "echo start $VERSION >> journal; echo ready; trap 'echo stop $VERSION >> journal; exit' TERM; sleep ${LIFE:-600} & wait; exit 1"
		    deploy:
		      replicas: 4
		      update_config: {parallelism: 2, delay: 10ms, monitor: "${MONITOR:-0s}", failure_action: "${ACTION:-pause}"}
		      rollback_config: {parallelism: 0}
		    x-tutti: {process: true, ready: {log: ready}}`)
	journal := func() string {
		defer p.write("journal", "")
		return strings.Join(strings.Fields(p.read("journal")), "")
	}
	versions := func(text, first string) (before, after int) {
		head, tail, _ := strings.Cut(text, first)
		return strings.Count(head, "stop"), strings.Count(first+tail, "start")
	}
	p.with("VERSION=a").run("up", "-d")
	journal()
	p.with("VERSION=b").run("up", "-d").says("pausing 10ms")
	if text := journal(); strings.Count(text[:strings.LastIndex(text, "stopa")], "startb") < 2 {
		t.Fatalf("the second pair stopped before the first was ready: %s", text)
	} else if stopped, started := versions(text, "startb"); stopped > 2 || started != 4 {
		t.Fatalf("want two at a time: %s", text)
	}

	dying := p.with("VERSION=c", "LIFE=1", "MONITOR=60s")
	dying.try("up", "-d").exits(1).says("exited with code 1")
	equal(t, "instances that a paused update replaced", strings.Count(journal(), "startc"), 2)
	p.run("rollback").omits("pausing")
	journal()
	dying.with("ACTION=continue").try("up", "-d").exits(1)
	equal(t, "instances that a continued update replaced", strings.Count(journal(), "startc"), 4)
}

func TestAddressOutlivesEverything(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(rollingAPI)
	p.run("up", "-d")
	url := p.endpointURL("api")
	load := startLoad(t, url)
	p.run("restart")
	load.awaitAnswers(t, "0", 1)
	load.finish(t)

	// With no daemon, the supervisor and the gateway carry on.
	load = startLoad(t, url)
	must(t, syscall.Kill(p.daemonPID(), syscall.SIGKILL))
	eventually(t, func() error {
		if pid := p.daemonPID(); pid != 0 {
			return fmt.Errorf("the daemon %d still answers", pid)
		}
		return nil
	})
	mustAnswer(t, url)
	equal(t, "state under a new daemon", p.service("api").State, "ready")
	load.finish(t)

	p.run("down")
	if conn, err := net.Dial("tcp", strings.TrimPrefix(url, "http://")); err == nil {
		conn.Close()
		t.Fatal("the address is still open after down")
	}
	p.run("up", "-d").says(url)
	mustAnswer(t, url)
}

func TestAutoPortsRunsTwoCheckouts(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		endpoint, published := freePort(t), freePort(t)
		ports := "[]"
		if p.containers {
			ports = fmt.Sprintf(`["127.0.0.1:%d:9000"]`, published)
		}
		p.compose(fmt.Sprintf(`
			services:
			  api:
			    <<: *base
			    command: [$SERVER]
			    environment: {VERSION: $COMPOSE_PROJECT_NAME}
			    ports: %s
			    x-tutti: {process: $HOST, endpoints: {http: {port_env: PORT, publish: %d}}, ready: {http: /healthz}}`, ports, endpoint))
		p.run("up", "-d")
		second := p.with("COMPOSE_PROJECT_NAME=" + p.name + "b")
		t.Cleanup(func() { second.try("down", "-v", "-t", "0") })
		second.try("up", "-d").exits(1).says(fmt.Sprintf("port %d is taken by an endpoint of the stack %s", endpoint, p.name), "--auto-ports")
		moved := second.run("up", "-d", "--auto-ports").says(fmt.Sprintf("port %d was taken, so it is on port", endpoint))
		if p.containers {
			moved.says(fmt.Sprintf("port %d was taken", published))
		}
		second.run("rollback", "1")
		second.run("up", "-d")
		equal(t, "the second plan", second.planned(), "")
		equal(t, "the first", strings.Fields(mustAnswer(t, p.endpointURL("api")))[0], p.name)
		equal(t, "the second", strings.Fields(mustAnswer(t, second.endpointURL("api")))[0], p.name+"b")
	})
}

func TestRepeatingAFailedUpdateCostsNoMoreReplicas(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(rollingAPI)
	p = p.with("ORDER=stop-first", "REPLICAS=3")
	p.run("up", "-d")
	ready := func() string {
		return fmt.Sprint(slices.DeleteFunc(p.service("api").Instances, func(i instanceStatus) bool { return i.State != "ready" || i.Index == 1 }))
	}
	good := ready()
	for _, version := range []string{"bad", "bad", "worse"} {
		p.with("VERSION="+version, "SICK=1", "TIMEOUT=500ms").try("up", "-d").exits(1).says("Revision 1 is still serving")
		equal(t, "the other replicas", ready(), good)
	}
}

func TestFailedUpdateKeepsARenamedEndpoint(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(rollingAPI)
	p.run("up", "-d")
	url := p.endpointURL("api")
	p.compose(strings.Replace(rollingAPI, "{http: {port_env: PORT}}", "{web: {port_env: PORT, protocol: http}}", 1))
	p.with("SICK=1", "TIMEOUT=500ms").try("up", "-d").exits(1).says("its endpoint http is no longer in the file")
	mustAnswer(t, url)
	p.run("rollback")
	equal(t, "the address after the rollback", p.endpointURL("api"), url)
	mustAnswer(t, url)
}

func TestFailedFirstUpResurrectsNothing(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(rollingAPI)
	p.run("up", "-d")
	p.run("down")
	for range 2 {
		p.with("SICK=1", "TIMEOUT=500ms").try("up", "-d", "--rollback-on-failure").exits(1).says("nothing is rolled back")
	}
	equal(t, "state", p.service("api").State, "failed")
}
