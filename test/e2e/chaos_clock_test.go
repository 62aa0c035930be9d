package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

// No test sets the clock. To tutti, a jump is the same as all that was stored or is reported being out by as much.

func forBothJumps(t *testing.T, test func(t *testing.T, shift time.Duration)) {
	t.Parallel()
	for name, shift := range map[string]time.Duration{"back": 24 * time.Hour, "forward": -24 * time.Hour} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, shift)
		})
	}
}

func TestChaosClockJumpsUnderContainers(t *testing.T) {
	forBothJumps(t, func(t *testing.T, shift time.Duration) {
		engine, inspection := engineClient(t), regexp.MustCompile(`/containers/[^/]+/json$`)
		p := newDockerProject(t).behindProxy("127.0.0.1", func(w http.ResponseWriter, r *http.Request) bool {
			if !inspection.MatchString(r.URL.Path) {
				return false
			}
			status, body := engine(r)
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			_, _ = w.Write(shifted(body, shift)) // the caller may have left
			return true
		})
		p.compose(boxAndHost + `
		  check: {image: busybox, command: [sh, -c, "exit 7"], profiles: [check]}`)
		p.run("up", "-d")
		p.run("daemon", "stop")
		p.awaitState("box", "running")
		p.endsAsWanted("1")
		p.try("up", "--exit-code-from", "check", "check").exits(7)
	})
}

func TestChaosClockJumpsUnderAnInterruptedUp(t *testing.T) {
	forBothJumps(t, func(t *testing.T, shift time.Duration) {
		p := newProject(t)
		p.compose(`
			services:
			  gate: {command: "touch waiting; until test -e open; do sleep 0.1; done", x-tutti: {process: true}}
			  job:
			    command: echo ran >> runs
			    depends_on: {gate: {condition: service_completed_successfully}}
			    x-tutti: {process: true, job: always}`)
		p.write("open", "")
		p.run("up", "-d")
		p.run("daemon", "stop")
		eventually(t, p.stackProcessesGone)
		records, err := filepath.Glob(filepath.Join(p.home, "stacks", p.name, "processes", "*.json"))
		must(t, err)
		equal(t, "records", len(records), 2)
		for _, path := range records {
			data, err := os.ReadFile(path)
			must(t, err)
			must(t, os.WriteFile(path, shifted(data, shift), 0o600))
		}

		must(t, os.Remove(p.path("open")))
		up := p.start("up", "-d")
		p.awaitState("job", "waiting")
		killOutright(t, p.daemonPID())
		p.write("open", "")
		up.wait().exits(0)
		equal(t, "the job's runs", strings.Count(p.read("runs"), "ran"), 2)
	})
}
