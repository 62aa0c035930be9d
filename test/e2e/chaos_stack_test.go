package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"text/template"
	"time"
)

// trialFile has one of each thing that a kill could double, strand or lose. A new version updates `api` start-first and
// `store` stop-first, runs the provider again, and swaps the service `extra-VERSION` for another.
var trialFile = template.Must(template.New("").Parse(`
	{{if .Cluster}}x-pod: &base {image: busybox, stop_grace_period: 0s}{{end}}
	services:
	  ticket:
	    provider: {type: ticket, options: {version: {{.Version}} }}
	    {{if .Containers}}volumes: ["{{.Dir}}:{{.Dir}}"]{{end}}
	  seed:
	    <<: *base
	    command: [sh, -c, 'sleep 0.02; od -An -N8 -tx8 /dev/urandom >> {{.Data}}/seeds']
	    {{if .Host}}depends_on: [disk]{{else}}user: "0"
	    volumes: ["data:/data"]{{end}}
	    x-tutti: {process: {{.Host}}, job: once}
	  store:
	    <<: *base
	    command: [sh, -c, 'exec sleep 3600']
	    environment: {VERSION: {{.Version}} }
	    depends_on: {seed: {condition: service_completed_successfully}}
	    healthcheck: {test: [CMD, test, -s, {{.Data}}/seeds]}
	    {{if not .Host}}user: "0"
	    volumes: ["data:/data" {{- if .Containers}}, /scratch{{end}}]{{end}}
	    x-tutti: {process: {{.Host}} }
	  api:
	    <<: *base
	    command: [$SERVER]
	    environment: {VERSION: {{.Version}} }
	    depends_on: [ticket, store {{- if not .Host}}, cache{{end}}]
	    deploy: {replicas: 2, update_config: {order: start-first, monitor: 0s}}
	    x-tutti: {process: {{.Host}}, endpoints: {http: {port_env: PORT}}, ready: {http: /healthz}}
	  extra-{{.Version}}:
	    <<: *base
	    command: [sleep, "3600"]
	    environment: {VERSION: {{.Version}} }
	    x-tutti: {process: {{.Host}} }
	{{if .Host}}  disk: {provider: {type: disk}}{{else}}  cache: {provider: {type: redis}}
	volumes: {data: }{{end}}
	x-tutti:
	  providers:
	    disk:
	      command: |
	        if grep -q '"action":"down"'; then rm -rf data; sleep 0.05; else mkdir -p data; echo 'tutti.result: {}'; fi
	    ticket:
	      {{if not .Host}}image: busybox{{end}}
	      command: |
	        read -r request
	        case "$$request" in *'"action":"down"'*) rm -rf {{.Ticket}}; sleep 0.05; exit;; esac
	        number=$$(echo "$$request" | sed 's/.*"version":"\([^"]*\)".*/\1/')-$$(od -An -N8 -tx8 /dev/urandom | tr -d ' ')
	        sleep 0.05; echo "$$number" > {{.Ticket}}; sleep 0.05
	        echo "tutti.result: {\"number\": \"$$number\"}"
	{{if .Cluster}}  targets:
	    kubernetes:
	      storage: {class: {{.Class}} }
	      patches:
	        Deployment/api:
	          spec: {template: {spec: {volumes: [{name: bin, hostPath: {path: "$BIN"}}], containers: [{name: api, volumeMounts: [{name: bin, mountPath: "$BIN"}]}]}}}
	{{end}}`))

// ground is where a trial's stack runs.
type ground struct {
	name string
	open func(t *testing.T) *trialStack
	// pace is about the longest that an operation goes without reporting progress there.
	pace time.Duration
	// moreLines is about how many more lines of progress an operation prints there than on host processes.
	moreLines int
}

var (
	onProcesses = ground{"process", func(t *testing.T) *trialStack {
		p := newProject(t)
		return &trialStack{project: p, world: processWorld{p}}
	}, 60 * time.Millisecond, 0}
	onContainers = ground{"container", func(t *testing.T) *trialStack {
		p := newDockerProject(t)
		return &trialStack{project: p, world: containerWorld{p}}
	}, 500 * time.Millisecond, 5}
	onCluster = ground{"cluster", func(t *testing.T) *trialStack {
		p := newDeployedProject(t)
		return &trialStack{project: p, world: clusterWorld{p}, class: p.offerVolumes(4)}
	}, 500 * time.Millisecond, 10}
)

// trialStack is a project with trialFile.
type trialStack struct {
	*project
	world world
	// class is the storage class of one on a cluster.
	class string
}

func (s *trialStack) cluster() bool { return s.class != "" }
func (s *trialStack) host() bool    { return !s.cluster() && !s.containers }

func (s *trialStack) dataDir() string {
	if s.host() {
		return s.path("data")
	}
	return "/data"
}

// at returns the project with a version of the file. Each has a file of its own, so that commands can differ at once.
func (s *trialStack) at(version string) *project {
	s.t.Helper()
	ticket := s.path("ticket")
	if s.cluster() { // where a provider has no way to leave anything behind
		ticket = "/tmp/ticket"
	}
	var file strings.Builder
	must(s.t, trialFile.Execute(&file, map[string]any{
		"Version": version, "Host": s.host(), "Containers": s.containers, "Cluster": s.cluster(),
		"Dir": s.dir, "Data": s.dataDir(), "Ticket": ticket, "Class": s.class,
	}))
	s.compose(file.String())
	s.write(version+".yaml", s.read("compose.yaml"))
	return s.with("COMPOSE_FILE=" + version + ".yaml")
}

var upWhole = []string{"up", "-d", "--remove-orphans"}

// keepsakes is what no kill and no conflict may change, short of `down -v`.
type keepsakes struct{ seeds, password, address string }

func (s *trialStack) keepsakes() keepsakes {
	s.t.Helper()
	var k keepsakes
	if s.host() {
		k.seeds = strings.TrimSpace(s.read("data/seeds"))
	} else {
		k.seeds, k.password = s.world.exec("store", "cat", "/data/seeds"), s.world.variable("api", "CACHE_PASSWORD")
	}
	if !s.cluster() {
		k.address = s.endpointURL("api")
	}
	return k
}

// fill brings the stack up, and puts something into each place where it keeps data.
func (s *trialStack) fill(version string) keepsakes {
	s.t.Helper()
	s.at(version).run(upWhole...)
	k := s.keepsakes()
	if !s.host() {
		equal(s.t, "the cache's answer", s.askCache(k.password, "set", "key", "kept"), "OK")
	}
	if s.containers {
		s.world.exec("store", "touch", "/scratch/kept")
	}
	return k
}

func (s *trialStack) askCache(password string, words ...string) string {
	s.t.Helper()
	return s.world.exec("cache", append([]string{"redis-cli", "--no-auth-warning", "-a", password}, words...)...)
}

// checkKept checks what fill has stored. Anonymous volumes go with any `down`.
func (s *trialStack) checkKept(before keepsakes, wasDown bool) {
	s.t.Helper()
	equal(s.t, "the seeds, password and address", s.keepsakes(), before)
	if !s.host() {
		equal(s.t, "the cache's data", s.askCache(before.password, "get", "key"), "kept")
	}
	if s.containers && !wasDown {
		equal(s.t, "the anonymous volume", s.world.exec("store", "ls", "/scratch"), "kept")
	}
}

// checkWhole checks that exactly one version runs, first by the outside world and then by tutti's own word.
func (s *trialStack) checkWhole(version string) {
	s.t.Helper()
	want := []string{"api " + version, "api " + version, "extra-" + version + " " + version, "store " + version}
	if !s.host() {
		want = append(want, "cache")
	}
	if s.containers {
		want = append(want, "relay", "names")
	}
	slices.Sort(want)
	got := slices.Sorted(slices.Values(s.world.instances()))
	if i := slices.Index(got, "seed ended"); i >= 0 { // it is kept until a `down`
		got = slices.Delete(got, i, i+1)
	}
	equal(s.t, "what runs", strings.Join(got, ", "), strings.Join(want, ", "))
	s.checkOneOfEach()

	ticket := s.world.variable("api", "TICKET_NUMBER")
	if !strings.HasPrefix(ticket, version+"-") || !s.cluster() && ticket != strings.TrimSpace(s.read("ticket")) {
		s.t.Fatalf("api has the ticket %q, and the provider's last is %q", ticket, s.read("ticket"))
	}
	if !s.host() {
		equal(s.t, "the cache's answer to api's password", s.askCache(s.world.variable("api", "CACHE_PASSWORD"), "ping"), "PONG")
	}

	p := s.at(version)
	p.run("plan", "--exit-code")
	status := p.status()
	stale := func(s serviceStatus) bool { return strings.HasPrefix(s.Name, "extra-") && s.Name != "extra-"+version }
	if !status.OK || slices.ContainsFunc(status.Services, stale) {
		s.t.Fatalf("ps says %+v", status)
	}
	if outcomes := p.outcomes(); strings.Contains(outcomes, "running") || !strings.HasSuffix(outcomes, "succeeded") {
		s.t.Fatalf("the history is %s", outcomes)
	}
	if !s.cluster() {
		s.checkServes(status, version)
	}
}

// checkServes checks that the endpoint leads to both replicas of a version, and to nothing else.
func (s *trialStack) checkServes(status status, version string) {
	s.t.Helper()
	url := status.Services[slices.IndexFunc(status.Services, func(s serviceStatus) bool { return s.Name == "api" })].Endpoints["http"].URL
	client, answers := &http.Client{Timeout: timeout, Transport: &http.Transport{DisableKeepAlives: true}}, map[string]bool{}
	eventually(s.t, func() error {
		answer, err := answerOf(client, url)
		if must(s.t, err); !strings.HasPrefix(answer, version+" ") {
			s.t.Fatalf("the endpoint answers %q, want %s", answer, version)
		}
		if answers[answer] = true; len(answers) < 2 {
			return fmt.Errorf("only %q answers", answer)
		}
		return nil
	})
}

func (s *trialStack) checkOneOfEach() {
	s.t.Helper()
	eventually(s.t, func() error { // one that lost the race for its lock leaves by itself
		for _, role := range []role{daemonRole, supervisorRole, gatewayRole} {
			if found := s.playing(role); len(found) > 1 {
				return fmt.Errorf("the %s runs as %v", role, found)
			}
		}
		return nil
	})
}

// checkNothingIsLeft takes the stack down with its data, which also shows whether tutti still knows all that it has made.
func (s *trialStack) checkNothingIsLeft(version string) {
	s.t.Helper()
	s.at(version).run("down", "-v", "-t", "0")
	equal(s.t, "what is left after down -v", strings.Join(s.world.remains(), ", "), "")
	equal(s.t, "the provider's ticket is left", s.exists("ticket"), false)
	eventually(s.t, func() error {
		if found := slices.Concat(s.playing(supervisorRole), s.playing(gatewayRole)); len(found) > 0 {
			return fmt.Errorf("a supervisor or gateway is left: %v", found)
		}
		return nil
	})
}
