package e2e

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

const boxAndHost = `
	services:
	  box: {image: busybox, init: true, command: [sleep, "600"], environment: {VERSION: "${VERSION:-1}"}}
	  host: {command: [sleep, "600"], x-tutti: {process: true}}`

// endsAsWanted runs the next `up`, after which box must be one container of a version.
func (p *project) endsAsWanted(version string) {
	p.t.Helper()
	wanted := p.with("VERSION=" + version)
	wanted.run("up", "-d")
	equal(p.t, "the next plan", wanted.planned(), "")
	equal(p.t, "the containers", p.other("docker", "ps", "-a", "--format", "{{.Names}} {{.State}}", "--filter", "label=com.docker.compose.project="+p.name), p.name+"-box-1 running")
	equal(p.t, "the version", p.variable("box", "VERSION"), version)
}

func TestChaosEngineCutsItsEvents(t *testing.T) {
	underRace(t)
	t.Parallel()
	direct := newDockerProject(t)
	var cuts atomic.Int32
	p := direct.behindProxy("127.0.0.1", func(_ http.ResponseWriter, r *http.Request) bool {
		return strings.HasSuffix(r.URL.Path, "/events") && cuts.Add(1) > 0 // with an empty stream
	})
	p.compose(boxAndHost)
	p.run("up", "-d")
	// Asking for events makes tutti list only at the start, so this death is found by its own efforts.
	events := p.start("events", "--since", "1h")
	events.awaitOutput("start")
	seen := cuts.Load()
	direct.other("docker", "kill", p.name+"-box-1")
	events.awaitOutput(" die ")
	eventually(t, func() error { // the listing that found the death may have followed an earlier try
		if cuts.Load() == seen {
			return errors.New("it has not tried the stream again")
		}
		return nil
	})
	p.endsAsWanted("2")
}

func TestChaosEngineHangs(t *testing.T) {
	if !inFullChaos() {
		t.Skip("waits out a minute's silence, so only `make chaos` runs it")
	}
	t.Parallel()
	var armed, hung atomic.Bool
	p := newDockerProject(t).behindProxy("127.0.0.1", func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/stop") && armed.Swap(false) {
			hung.Store(true)
		}
		if !hung.Load() {
			return false
		}
		_, _ = io.Copy(io.Discard, r.Body) // or the caller's leaving is not seen
		<-r.Context().Done()
		return true
	})
	t.Cleanup(func() { hung.Store(false) })
	p.compose(boxAndHost)
	p.run("up", "-d")
	host := p.instance("host")
	armed.Store(true)
	p.with("VERSION=2").try("up", "-d").exits(1).says("Docker engine", "answer")
	equal(t, "the states", p.states(), "box=unknown host=running")
	hung.Store(false)
	p.awaitState("box", "degraded") // the update failed, and the old container was never stopped
	p.endsAsWanted("2")
	equal(t, "host", p.instance("host"), host)
}

func TestUpOutwaitsABusyEngine(t *testing.T) {
	t.Parallel()
	var held atomic.Bool
	pinged := make(chan struct{})
	p := newDockerProject(t).behindProxy("127.0.0.1", func(_ http.ResponseWriter, r *http.Request) bool {
		switch {
		case strings.HasSuffix(r.URL.Path, "/networks") && !held.Swap(true):
			select { // until tutti has wondered whether the engine hangs
			case <-pinged:
			case <-r.Context().Done():
			}
		case strings.HasSuffix(r.URL.Path, "/_ping"):
			select {
			case pinged <- struct{}{}:
			default:
			}
		}
		return false
	})
	p.compose(boxAndHost)
	p.run("up", "-d")
	equal(t, "the listing was held", held.Load(), true)
	equal(t, "the states", p.states(), "box=running host=running")
}

func TestChaosEngineGoesAwayInAnUpdate(t *testing.T) {
	t.Parallel()
	calls := []string{"/stop"}
	if inFullChaos() {
		calls = []string{"/create", "/stop", "/start", "/rename"}
	}
	for _, call := range calls {
		t.Run(call[1:], func(t *testing.T) {
			t.Parallel()
			var armed, away atomic.Bool
			engine := engineClient(t)
			p := newDockerProject(t).behindProxy("127.0.0.1", func(_ http.ResponseWriter, r *http.Request) bool {
				// The engine does as it was asked, and its answer is lost.
				if strings.Contains(r.URL.Path, "/containers/") && strings.HasSuffix(r.URL.Path, call) && armed.Swap(false) {
					_, _ = engine(r)
					away.Store(true)
				}
				if away.Load() {
					panic(http.ErrAbortHandler)
				}
				return false
			})
			t.Cleanup(func() { away.Store(false) })
			p.compose(boxAndHost)
			p.run("up", "-d")
			armed.Store(true)
			p.with("VERSION=2").try("up", "-d").exits(1).says("Docker engine")
			away.Store(false)
			p.endsAsWanted("2")
		})
	}
}

// engineClient returns a way to pass a request on to the engine, and to have its whole answer.
func engineClient(t *testing.T) func(*http.Request) (status int, body []byte) {
	socket := needEngineSocket(t)
	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", socket) }}
	t.Cleanup(transport.CloseIdleConnections)
	return func(r *http.Request) (int, []byte) {
		r = r.Clone(r.Context())
		r.URL.Scheme, r.URL.Host, r.RequestURI = "http", "docker", ""
		response, err := transport.RoundTrip(r)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body) // half of one fails its reader
		return response.StatusCode, body
	}
}

var stamp = regexp.MustCompile(`"20\d\d-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)"`)

// shifted moves the times in a JSON document.
func shifted(document []byte, by time.Duration) []byte {
	return stamp.ReplaceAllFunc(document, func(quoted []byte) []byte {
		at, err := time.Parse(time.RFC3339Nano, string(bytes.Trim(quoted, `"`)))
		if err != nil {
			return quoted
		}
		return strconv.AppendQuote(nil, at.Add(by).Format(time.RFC3339Nano))
	})
}

func TestChaosEngineMiscountsANetwork(t *testing.T) {
	t.Parallel()
	var miscounts atomic.Bool
	p := newDockerProject(t).behindProxy("127.0.0.1", func(w http.ResponseWriter, r *http.Request) bool {
		refuses := miscounts.Load() && r.Method == http.MethodDelete && strings.Contains(r.URL.Path, "/networks/")
		if refuses {
			http.Error(w, "error while removing network: network default has active endpoints", http.StatusForbidden)
		}
		return refuses
	})
	p.compose(`services: {app: {image: busybox, command: [sleep, "600"], stop_grace_period: 0s}}`)
	p.run("up", "-d")
	miscounts.Store(true)
	p.run("down").says("network "+p.name+"_default stays", "restart the engine").omits("outside this stack")

	miscounts.Store(false)
	p.run("up", "-d")
	outsider := p.other("docker", "run", "-d", "--network", p.name+"_default", "busybox", "sleep", "600")
	defer p.other("docker", "rm", "-f", outsider)
	p.run("down").says("network " + p.name + "_default stays: a container outside this stack uses it")
}
