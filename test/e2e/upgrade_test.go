package e2e

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"tutti/internal/host/proc"
)

// lastRelease returns a copy of the binary of af9254d, dated so that the present one replaces its daemon.
func lastRelease(t *testing.T) string {
	t.Helper()
	path := os.Getenv("TUTTI_LAST_RELEASE")
	if path == "" {
		t.Skip("needs TUTTI_LAST_RELEASE")
	}
	binary := filepath.Join(t.TempDir(), "tutti")
	must(t, exec.Command("cp", path, binary).Run())
	must(t, os.Chtimes(binary, time.Time{}, time.Unix(1e9, 0)))
	return binary
}

// poseAsVersion takes a helper's socket, answers the handshake itself, and passes all else on.
func (p *project) poseAsVersion(role role, version string) proc.Identity {
	p.t.Helper()
	dir, err := os.MkdirTemp("", "socket") // a socket's address is short
	must(p.t, err)
	p.t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket, moved, own := filepath.Join(p.home, "stacks", p.name, string(role)+".sock"), filepath.Join(dir, "moved"), filepath.Join(dir, "own")
	if role == gatewayRole {
		socket = filepath.Join(p.home, "gateway", "gateway.sock")
	}
	listener, err := net.Listen("unix", own)
	must(p.t, err)
	must(p.t, os.Rename(socket, moved))
	must(p.t, os.Rename(own, socket))

	helper := p.playing(role)[0]
	mux := http.NewServeMux()
	mux.HandleFunc("GET /version", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, strconv.Quote(version)) })
	mux.Handle("/", &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: "tutti"}) },
		Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", moved)
		}},
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { // it goes with the helper
			_ = listener.Close()
			panic(http.ErrAbortHandler)
		},
	})
	server := &http.Server{Handler: mux}
	go func() { _ = server.Serve(listener) }()
	p.t.Cleanup(func() { _ = server.Close() })
	return helper
}

func TestUpgradeReplacesTheGatewayAndNoService(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose("services:" + server("api", "1", ""))
	p.run("up", "-d")
	api, address := p.instance("api"), p.endpointURL("api")
	p.run("daemon", "stop")
	gateway := p.poseAsVersion(gatewayRole, "another")

	equal(t, "api", p.instance("api"), api)
	awaitGone(t, gateway)
	equal(t, "the answer at its address", versionAt(t, address), "1")
	p.run("plan", "--exit-code")
}

func TestUpgradeReplacesTheSupervisorAtTheNextWholeUp(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose("services:" + server("db", "1", "") + server("api", "1", "") + `
  job: {command: [echo, ran], x-tutti: {process: true, job: once}}`)
	p.run("up", "-d")
	api, address := p.instance("api"), p.endpointURL("api")
	p.run("daemon", "stop")
	supervisor := p.poseAsVersion(supervisorRole, "another")

	p.run("up", "-d", "db")
	p.run("plan").says("replace supervisor", "restart api", "restart db").omits("run job")
	equal(t, "api before that up", p.instance("api"), api)

	p.run("up", "-d")
	equal(t, "the earlier supervisor runs", supervisor.Alive(), false)
	equal(t, "api's parent", identify(t, p.instance("api").PID).Parent, p.playing(supervisorRole)[0].PID)
	equal(t, "the host's processes", p.hostProcesses(), p.name+"-api-1 "+p.name+"-db-1")
	equal(t, "the answer at its address", versionAt(t, address), "1")
	equal(t, "the job's log", p.run("logs", "--no-log-prefix", "job").stdout, "ran\n")
	p.run("why", "--exit-code")
	p.run("plan", "--exit-code")
}

func TestASupervisorWithoutTerminalsStaysUntilOneIsNeeded(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	const services = `
	services:
	  db: {command: [sleep, "600"], x-tutti: {process: true}}
	  api: {command: [sh, -c, 'tty; sleep 600'], x-tutti: {process: true}, tty: `
	p.compose(services + "false}")
	p.run("up", "-d")
	p.run("daemon", "stop")
	supervisor := p.poseAsVersion(supervisorRole, "1")
	p.run("plan", "--exit-code")

	p.compose(services + "true}")
	p.try("up", "-d", "api").exits(1).says("need a new supervisor")
	equal(t, "api and its supervisor run on", p.instance("api").PID != 0 && supervisor.Alive(), true)
	p.run("up", "-d")
	equal(t, "the earlier supervisor runs", supervisor.Alive(), false)
	p.run("logs", "api").says("/dev/")
}
