package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"tutti/internal/host/proc"
)

func TestServerLeadsAnInterceptedServiceToTheLaptop(t *testing.T) {
	t.Parallel()
	p, public := newServerProject(t), strconv.Itoa(freePort(t))
	const httpd = `image: busybox, init: true, command: [sh, -c, "echo $$WORD >/tmp/index.html; exec httpd -f -p 8000 -h /tmp"], stop_grace_period: 0s, healthcheck: {test: [CMD, wget, -qO-, "127.0.0.1:8000"], interval: 1s}`
	host := p.name + ".lab.test"
	site := "http://" + host + ":" + public
	// Only `expose` tells of api's port, and nothing of db's.
	p.composeForServer(`
		services:
		  api: {`+httpd+`, environment: {WORD: real, DB: "http://db:8000"}}
		  db: {`+httpd+`, environment: {WORD: "${WORD:-first}"}}`,
		"expose: {api.8000: {host: "+host+", tls: off}}", "listen: {http: "+public+"}")
	p.run("up", "-d")
	answers := func(path, want string) {
		t.Helper()
		eventually(t, func() error {
			if got := p.startCommand(p.command("curl", "-sS", site+path)).wait(); !strings.HasPrefix(got.stdout, want) {
				return fmt.Errorf("%s does not answer %q: %s", path, want, got)
			}
			return nil
		})
	}

	intercept := p.start("intercept", "api", "--", "sh", "-c", `echo $$ >pid; VERSION=laptop exec "$0"`, filepath.Join(binDir, "server"))
	intercept.awaitOutput(site + " now leads to this machine")
	answers("/", "laptop")
	answers("/call?name=DB", "first")
	p.run("exec", "db", "wget", "-qO-", "api:8000").says("laptop")
	mate := p.teammate()
	laptop, _ := os.Hostname()
	mate.run("ps").says("intercepted", "its traffic goes to ", laptop)
	mate.try("intercept", "api").exits(2).says("already intercepted by")
	mate.with("WORD=second").run("up", "-d")
	answers("/call?name=DB", "second")

	pid, err := strconv.Atoi(p.awaitFile("pid"))
	must(t, err)
	intercept.signal(syscall.SIGKILL).wait()
	answers("/", "real")
	if process, err := proc.Find(pid); err == nil && process.Alive() {
		t.Fatal("the command has outlived a killed intercept")
	}
	p.run("intercept", "api", "--port", public, "--", "sh", "-c", "echo port $PORT").says("port " + public)
	equal(t, "the states after a command's end", p.states(), "api=ready db=ready")
}
