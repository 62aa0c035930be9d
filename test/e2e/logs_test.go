package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

func TestLogsSelectLines(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(`
			services:
			  first:
			    <<: *base
			    command: [sh, -c, "seen() { until [ -e $$1 ]; do sleep 0.02; done; }; echo one; seen one; echo two >&2; seen two; echo three"]
			    x-tutti: {process: $HOST}
			  after:
			    <<: *base
			    command: [echo, four]
			    depends_on: {first: {condition: service_completed_successfully}}
			    x-tutti: {process: $HOST, job: always}
			  quiet: {<<: *base, command: [echo, hidden], attach: false, x-tutti: {process: $HOST}}`)
		up := p.start("up", "-d")
		// The two streams have no order between them, so each line waits until the one before is stored.
		for _, line := range []string{"one", "two"} {
			eventually(t, func() error {
				if shown := p.try("logs", "first").stdout; !strings.Contains(shown, "| "+line) {
					return fmt.Errorf("the log is %q", shown)
				}
				return nil
			})
			p.write(line, "")
		}
		up.wait().exits(0)
		lines := func(args ...string) string {
			t.Helper()
			return strings.Join(strings.Fields(p.run(append([]string{"logs", "--no-log-prefix"}, args...)...).stdout), " ")
		}
		equal(t, "all", p.run("logs").stdout, "first-1  | one\nfirst-1  | two\nfirst-1  | three\nafter-1  | four\n")
		equal(t, "one service", lines("after"), "four")
		equal(t, "a service that is not attached", lines("quiet"), "hidden")
		equal(t, "the tail", lines("--tail", "2"), "two three four")
		equal(t, "no tail", lines("--tail", "0"), "")
		stamped := strings.Fields(lines("-t", "first"))
		equal(t, "since the second line", lines("--since", stamped[2]), "two three four")
		equal(t, "until the second line", lines("--until", stamped[2]), "one two")
		equal(t, "since an hour ago", lines("--since", "1h"), "one two three four")
		last := decode[struct{ Service, Instance, Stream, Line string }](p.run("logs", "--json", "after"))
		equal(t, "as JSON", fmt.Sprint(last), "{after "+p.name+"-after-1 stdout four}")
		p.try("logs", "frist").exits(2).says(`"first"`)
	})
}

func TestLogsFollowThroughRestartsAndUpdates(t *testing.T) {
	underRace(t)
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(`
			services:
			  api:
			    <<: *base
			    command: [sh, -c, "echo >> runs; echo run $$(wc -l < runs); until rm crash 2>/dev/null; do sleep 0.1; done; exit 1"]
			    environment: {V: "${V:-1}"}
			    restart: on-failure
			    x-tutti: {process: $HOST, ready: {log: run}}`)
		p.run("up", "-d")
		logs := p.start("logs", "-f", "--no-log-prefix")
		for i, next := range []func(){
			func() { p.write("crash", "") },
			func() { p.run("restart") },
			func() { killOutright(t, p.daemonPID()); p.run("restart") },
			func() { p.with("V=2").run("up", "-d") },
		} {
			logs.awaitOutput(fmt.Sprint("run ", i+1))
			next()
		}
		logs.awaitOutput("run 5")
		followed := logs.signal(syscall.SIGINT).wait().exits(130).stdout
		equal(t, "the runs", strings.Join(regexp.MustCompile(`run \d`).FindAllString(followed, -1), ", "), "run 1, run 2, run 3, run 4, run 5")
	})
}

func TestProcessLogsAreRotated(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	const lines = 20000
	var output strings.Builder
	for i := range lines {
		fmt.Fprintf(&output, "line %05d %s\n", i, strings.Repeat("-", 88))
	}
	p.write("output", output.String())
	p.compose(`
		services:
		  talker: {command: cat output, logging: {options: {max-size: 100k, max-file: "3"}}, x-tutti: {process: true, job: always}}`)
	p.run("up", "-d")
	p.run("daemon", "stop")

	var size int64
	must(t, filepath.WalkDir(filepath.Join(p.home, "stacks"), func(_ string, entry fs.DirEntry, _ error) error {
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
			size += info.Size()
		}
		return nil
	}))
	if size > 350<<10 {
		t.Errorf("the stack's files take %d bytes, want about 300 KiB at most", size)
	}
	kept := regexp.MustCompile(`(?m)^\[tutti\].*\n`).ReplaceAllString(p.run("logs", "--no-log-prefix").stdout, "")
	if len(kept) < 100<<10 || !strings.HasSuffix(output.String(), kept) {
		t.Errorf("logs has %d bytes from %.60q, want the end of the output", len(kept), kept)
	}
}

func TestLogsKeepBytesThatFailuresEscape(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		// Docker's log files are JSON, which has no room for bytes that are not UTF-8.
		output := "\x1b[2J\x1b]0;title\x07wiped\x00\x01\r\n"
		if !p.containers {
			output += "\xff\xfe\n"
		}
		p.write("output", output)
		p.compose(`
			services:
			  noisy: {<<: *base, command: [sh, -c, "cat output; exit 1"], x-tutti: {process: $HOST, job: always}}`)
		raw := []string{"\x1b", "\x07", "\x00", "\x01", "\xff"}
		p.try("up", "-d").exits(1).says("wiped").omits(raw...)
		p.run("why").says("wiped").omits(raw...)
		equal(t, "the log", p.run("logs", "--no-log-prefix").stdout, output)
	})
}

type countingWriter struct{ bytes int }

func (w *countingWriter) Write(data []byte) (int, error) {
	w.bytes += len(data)
	return len(data), nil
}

func TestHugeLinesLeaveMemoryFlat(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat("/proc/self/status"); err != nil {
		lacks(t, "/proc")
	}
	p := newProject(t)
	lines, length := 200, 1_000_000
	if raceMode == "all" { // the race detector would take minutes over them all
		lines = 5
	}
	p.write("line", strings.Repeat("x", length-1)+"\n")
	p.compose(`
		services:
		  idle: {command: sleep 600, x-tutti: {process: true}}
		  flood:
		    command: "i=0; while test $$((i+=1)) -le ` + strconv.Itoa(lines) + `; do cat line; done; exit 1"
		    logging: {options: {max-size: 100m, max-file: "3"}}
		    x-tutti: {process: true, job: always}`)
	p.run("up", "-d", "idle")
	peaks := func() (kibibytes [2]int) {
		for i, pid := range []int{p.daemonPID(), identify(t, p.instance("idle").PID).Parent} {
			status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
			must(t, err)
			kibibytes[i], err = strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
			must(t, err)
		}
		return kibibytes
	}
	before := peaks()
	if failure := p.try("up", "-d").exits(1).says("flood-1 | xxx"); len(failure.stderr) > 20<<10 {
		t.Errorf("the failure takes %d bytes", len(failure.stderr))
	}
	logs, counter := p.command("tutti", "logs", "--no-log-prefix", "flood"), &countingWriter{}
	logs.Stdout = counter
	p.startCommand(logs).wait().exits(0)
	equal(t, "the bytes of the log", counter.bytes, lines*length)
	for i, after := range peaks() {
		if after-before[i] > 100<<10 {
			t.Errorf("the %s grew from %d to %d KiB", []string{"daemon", "supervisor"}[i], before[i], after)
		}
	}
}
