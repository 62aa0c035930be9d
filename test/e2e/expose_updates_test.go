package e2e

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
)

// dial leads any name to the public port for HTTP.
func (p publicProject) dial(ctx context.Context, network, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, "127.0.0.1:"+strconv.Itoa(p.http))
}

func (p publicProject) ask(url string) (string, error) {
	return answerOf(&http.Client{Timeout: timeout, Transport: &http.Transport{DisableKeepAlives: true, DialContext: p.dial}}, url)
}

func TestAStopFirstUpdateHoldsThePublicAndTellsOfACutStream(t *testing.T) {
	t.Parallel()
	p := newProject(t).goPublic("127.0.0.1 shop.test")
	p.compose(`
	services:
	  web:
	    command: [$SERVER]
	    environment: {VERSION: "${VERSION:-1}"}
	    x-tutti: {process: true, endpoints: {http: {port_env: PORT}}, ready: {http: /healthz}}` + exposing("web: {host: shop.test, tls: off}"))
	p.run("up", "-d")
	url := fmt.Sprintf("http://shop.test:%d", p.http)
	ended := map[string]chan error{"8s": make(chan error, 1), "1h": make(chan error, 1)}
	for wait, end := range ended {
		go func() {
			_, err := p.ask(url + "/" + wait + "?wait=" + wait)
			end <- err
		}()
	}
	eventually(t, func() error {
		if open := p.run("traffic", "web", "--json").stdout; !strings.Contains(open, "/8s") || !strings.Contains(open, "/1h") {
			return fmt.Errorf("the slow requests are not among %s", open)
		}
		return nil
	})
	load := startLoadOver(t, url, p.dial, true, false)
	// The endless one uses up the 10 s of the grace period, so the others wait for longer than they would outside an update.
	p.with("VERSION=2").run("up", "-d").says("1 stream still open after 10s")
	load.awaitAnswers(t, "2", 1)
	load.finish(t)
	must(t, <-ended["8s"])
	equal(t, "whether the endless request was cut", <-ended["1h"] != nil, true)
}

func TestEngineMovesAnAddressAndTheNameFollowsWithNoDaemon(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t).goPublic("127.0.0.1 shop.test")
	swap := p.upWithAPrivateNeighbour()
	killOutright(t, p.daemonPID())
	swap()
	must(t, p.reachesThePublicOne())
}

func TestNameFollowsAnAddressWhileTheDaemonHasLostTheEngine(t *testing.T) {
	t.Parallel()
	socket := filepath.Join(shortDir(t), "engine.sock")
	listener, err := net.Listen("unix", socket)
	must(t, err)
	connected, lose := context.WithCancel(t.Context())
	defer lose()
	var lost atomic.Bool
	p := newDockerProject(t).behindListener(listener, "unix://"+socket, func(w http.ResponseWriter, r *http.Request) bool {
		streams := strings.HasSuffix(r.URL.Path, "/events")
		if lost.Load() && (streams || strings.HasSuffix(r.URL.Path, "/containers/json")) {
			http.Error(w, "the engine is starting", http.StatusInternalServerError)
			return true
		}
		if streams && connected.Err() == nil {
			ctx, cancel := context.WithCancel(r.Context())
			context.AfterFunc(connected, cancel)
			*r = *r.WithContext(ctx)
		}
		return false
	}).goPublic("127.0.0.1 shop.test")
	swap := p.upWithAPrivateNeighbour()
	lost.Store(true)
	defer lost.Store(false)
	lose()
	swap()
	eventually(t, p.reachesThePublicOne)
}

// upWithAPrivateNeighbour starts two services on one port. swap has the engine give the private one the other's address.
func (p publicProject) upWithAPrivateNeighbour() (swap func()) {
	p.compose(`
	services:
	  web: {<<: *base, command: [$SERVER], environment: {VERSION: public, PORT: 8080}, expose: [8080]}
	  admin: {<<: *base, command: [$SERVER], environment: {VERSION: private, PORT: 8080}, depends_on: [web]}` + exposing("web: {host: shop.test, tls: off}"))
	p.run("up", "-d")
	web, admin := p.instance("web").ID, p.instance("admin").ID
	return func() {
		// Docker gives out the lowest free address, which is the one that web had. Podman gives both new ones.
		p.other("docker", "stop", web, admin)
		p.other("docker", "start", admin)
		p.other("docker", "start", web)
	}
}

func (p publicProject) reachesThePublicOne() error {
	answer, err := p.ask(fmt.Sprintf("http://shop.test:%d/", p.http))
	if err == nil && !strings.HasPrefix(answer, "public ") {
		return fmt.Errorf("the answer is %q", answer)
	}
	return err
}
