package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"tutti/internal/host/proc"
)

func inFullChaos() bool { return os.Getenv("TUTTI_CHAOS") == "full" }

// resident is one of tutti's own processes.
type resident struct {
	proc.Process
	log string
}

func (p *project) residents() map[string]resident {
	p.t.Helper()
	dir := filepath.Join(p.home, "stacks", p.name)
	all := map[string]resident{
		"daemon":  {identify(p.t, p.daemonPID()), filepath.Join(p.home, "daemon.log")},
		"gateway": {identify(p.t, p.gatewayPID()), filepath.Join(p.home, "gateway", "gateway.log")},
	}
	if !p.containers {
		all["supervisor"] = resident{identify(p.t, identify(p.t, p.instance("api").PID).Parent), filepath.Join(dir, "keeper.log")}
	}
	return all
}

// footprint measures what can be seen from outside.
func (p *project) footprint(residents map[string]resident) map[string]int {
	sizes := map[string]int{}
	for name, r := range residents {
		descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", r.PID))
		must(p.t, err)
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", r.PID))
		must(p.t, err)
		sizes["descriptors of the "+name] = len(descriptors)
		sizes["memory in KiB of the "+name], _ = strconv.Atoi(string(regexp.MustCompile(`RssAnon:\s*(\d+)`).FindSubmatch(status)[1]))
	}
	must(p.t, filepath.WalkDir(p.home, func(_ string, entry fs.DirEntry, _ error) error {
		if info, err := entry.Info(); err == nil {
			sizes["files"]++
			sizes["disk in KiB"] += int(info.Size() >> 10)
		}
		return nil
	}))
	return sizes
}

// abort ends the processes, and counts the goroutines in what they then write. Those of idle connections, which
// show as descriptors, are left out with the runtime's.
func (p *project) abort(residents map[string]resident) map[string]int {
	counts := map[string]int{}
	for _, name := range []string{"daemon", "gateway", "supervisor"} {
		r, runs := residents[name]
		if !runs {
			continue
		}
		before, _ := os.ReadFile(r.log)
		must(p.t, syscall.Kill(r.PID, syscall.SIGABRT))
		awaitGone(p.t, r.Identity)
		dump, err := os.ReadFile(r.log)
		must(p.t, err)
		must(p.t, os.WriteFile(r.log, before, 0o600))
		contains(p.t, "the "+name+"'s last words", string(dump), "goroutine 1 ")
		counts[name] = strings.Count(string(dump), "\ncreated by ") - strings.Count(string(dump), "\ncreated by runtime.") - strings.Count(string(dump), "\ncreated by net/http.")
	}
	return counts
}

func TestChaosUpdatesLeaveAllFlat(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs /proc")
	}
	t.Parallel()
	if !inFullChaos() {
		updateInARow(t, newProject(t), 2, 12, map[string]int{"descriptors": 4, "files": 2})
		return
	}
	// The database grows until it holds all the past that is kept, which takes about 1,000 updates.
	t.Run("process", func(t *testing.T) {
		t.Parallel()
		updateInARow(t, newProject(t), 1200, 2000, map[string]int{"descriptors": 4, "files": 2, "memory": 3 << 10, "disk": 128})
	})
	t.Run("container", func(t *testing.T) {
		t.Parallel()
		updateInARow(t, newDockerProject(t), 60, 200, map[string]int{"descriptors": 4, "files": 2, "memory": 3 << 10})
	})
}

// updateInARow compares the end with the time after the first updates. slack is how much each measure may grow.
func updateInARow(t *testing.T, p *project, first, all int, slack map[string]int) {
	p.compose("services:" + strings.Replace(server("api", "${VERSION:-0}", ""), "command:", "deploy: {update_config: {order: start-first, monitor: 0s}}, command:", 1))
	p.run("up", "-d")
	atRest := p.abort(p.residents())
	p.run("up", "-d")
	residents, url := p.residents(), p.endpointURL("api")
	var early map[string]int
	for n := 1; n <= all; n++ {
		p.with(fmt.Sprint("VERSION=", n)).run("up", "-d")
		if equal(t, "the version", versionAt(t, url), strconv.Itoa(n)); n == first {
			early = p.footprint(residents)
		}
		if n%200 == 0 {
			t.Log(n, p.footprint(residents))
		}
	}
	eventually(t, func() error { // idle connections close
		for what, size := range p.footprint(residents) {
			if most, judged := slack[strings.Fields(what)[0]]; judged && size > early[what]+most {
				return fmt.Errorf("%s: %d after %d updates, and %d after %d", what, early[what], first, size, all)
			}
		}
		return nil
	})
	for name, count := range p.abort(residents) {
		if t.Logf("goroutines of the %s: %d, then %d", name, atRest[name], count); count > atRest[name]+8 {
			t.Errorf("the %s leaks goroutines", name)
		}
	}
	p.with(fmt.Sprint("VERSION=", all)).run("up", "-d")
	equal(t, "the next plan", p.with(fmt.Sprint("VERSION=", all)).planned(), "")
}
