package e2e

import (
	"bytes"
	"database/sql"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	_ "modernc.org/sqlite"

	"tutti/internal/host/proc"
	"tutti/internal/stack"
)

// survivor is a stack with all that tutti has to find again: ports that it chose, a value that depends on one, a
// job that must not run twice, and with containers a relay, a bridge to the host and a generated password.
type survivor struct {
	*project
	before status
}

func newSurvivor(p *project) *survivor {
	p.t.Helper()
	file := "services:" + hostServer("host", "host", "") + server("front", "front", `environment: {HOST_URL: "{{host.url}}"}`) + `
		  seed: {command: "echo ran >> seeded", x-tutti: {process: true, job: once}}`
	if p.containers {
		file += strings.Replace(server("relayed", "relayed", ""), "command:", "deploy: {update_config: {order: start-first, monitor: 0s}}, command:", 1)
	}
	p.compose(file)
	p.run("up", "-d")
	return &survivor{p, p.status()}
}

// isAsBefore checks after an `up` that nothing was restarted, moved, doubled or run again.
func (s *survivor) isAsBefore() {
	s.t.Helper()
	after := s.status()
	equal(s.t, "the services", fmt.Sprintf("%+v", after.Services), fmt.Sprintf("%+v", s.before.Services))
	equal(s.t, "ok", after.OK, true)
	equal(s.t, "the next plan", s.planned(), "")
	equal(s.t, "the job's runs", s.read("seeded"), "ran\n")
	equal(s.t, "from front to the host", s.calls("front", "HOST_URL"), "host")
	want := s.name + "-front-1 " + s.name + "-host-1"
	if s.containers {
		want = s.name + "-host-1"
		equal(s.t, "through the relay", versionAt(s.t, s.endpointURL("front")+"/call?url=http://relayed:8080"), "relayed")
	}
	equal(s.t, "the host's processes", s.hostProcesses(), want)
}

// hostProcesses names the instances that run on this machine, whatever tutti knows of them.
func (p *project) hostProcesses() string {
	p.t.Helper()
	table, err := proc.Table()
	must(p.t, err)
	var names []string
	for _, process := range table {
		if name, _, _ := strings.Cut(proc.Getenv(process.PID, "TUTTI_INSTANCE"), "@"); strings.HasPrefix(name, p.name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

// goesWithoutTrace takes the stack down, and waits until none of tutti's processes is left but the daemon.
func (p *project) goesWithoutTrace() {
	p.t.Helper()
	p.run("-p", p.name, "down", "-t", "0")
	equal(p.t, "processes after down", p.hostProcesses(), "")
	if p.containers {
		equal(p.t, "containers after down", p.other("docker", "ps", "-aq", "--filter", "label=com.docker.compose.project="+p.name), "")
	}
	eventually(p.t, p.stackProcessesGone)
}

// stackProcessesGone is nil once the stack has no supervisor and no gateway.
func (p *project) stackProcessesGone() error {
	table, err := proc.Table()
	for _, process := range table {
		if args := proc.Args(process.PID); slices.Contains(args, filepath.Join(p.home, "stacks", p.name)) || slices.Contains(args, filepath.Join(p.home, "gateway")) {
			return fmt.Errorf("%v still runs", args)
		}
	}
	return err
}

func (p *project) database() string { return filepath.Join(p.home, "state.db") }

// alterDatabase needs the daemon to be stopped.
func (p *project) alterDatabase(statement string) {
	p.t.Helper()
	db, err := sql.Open("sqlite", p.database())
	must(p.t, err)
	_, err = db.Exec(statement)
	must(p.t, err)
	must(p.t, db.Close())
}

// killForGood kills the daemon, and leaves the next no way to finish its operations. That one would begin to after a
// second, which on a slow machine is before the command that started it has had its say.
func (p *project) killForGood(daemon int) {
	p.t.Helper()
	killOutright(p.t, daemon)
	// Its last thread may still hold a lock.
	p.alterDatabase(fmt.Sprintf("PRAGMA busy_timeout = %d; UPDATE operations SET request = '{}' WHERE request IS NOT NULL", timeout.Milliseconds()))
}

// spoilDatabase stops the daemon, and returns what it has made of the file.
func (p *project) spoilDatabase(spoil func([]byte) []byte) []byte {
	p.t.Helper()
	p.run("daemon", "stop")
	data, err := os.ReadFile(p.database())
	must(p.t, err)
	data = spoil(data)
	must(p.t, os.WriteFile(p.database(), data, 0o600))
	return data
}

func toRubbish(data []byte) []byte { return bytes.Repeat([]byte("?"), len(data)) }

func TestChaosDamagedDatabase(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		s := newSurvivor(p)
		spoilt := p.spoilDatabase(toRubbish)
		p.run("up", "-d").says("warning:", "damaged", p.database()+".damaged-")
		s.isAsBefore()

		// This shows only once the operation stores what it has done.
		p.run("daemon", "stop")
		p.alterDatabase("DROP TABLE tasks")
		p.run("up", "-d").says("damaged")
		p.run("ps").omits("damaged")
		s.isAsBefore()

		aside, err := filepath.Glob(p.database() + ".damaged-*-??????")
		must(t, err)
		equal(t, "the files set aside", len(aside), 2)
		equal(t, "the first is as it was", slices.ContainsFunc(aside, func(path string) bool {
			data, _ := os.ReadFile(path)
			return bytes.Equal(data, spoilt)
		}), true)

		p.spoilDatabase(toRubbish)
		p.goesWithoutTrace()
	})
}

func TestChaosDamagedDatabaseKeepsPasswordsAndData(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.compose("services: {cache: {provider: {type: redis}}}")
	p.run("up", "-d")
	url, id := p.environment("cache")["CACHE_URL"], p.idsOf("cache")
	p.run("exec", "-T", "cache", "redis-cli", "set", "k", "kept")
	p.spoilDatabase(toRubbish)
	p.run("up", "-d")
	equal(t, "the URL", p.environment("cache")["CACHE_URL"], url)
	equal(t, "the container", p.idsOf("cache"), id)
	p.run("exec", "-T", "cache", "redis-cli", "get", "k").says("kept")
}

func (p *project) deleteHome() {
	p.t.Helper()
	eventually(p.t, func() error { return os.RemoveAll(p.home) }) // a write may come in between
}

func TestChaosDeletedHome(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		s := newSurvivor(p)
		daemon := identify(t, p.daemonPID())
		p.deleteHome()
		awaitGone(t, daemon.Identity)
		equal(t, "meanwhile", versionAt(t, s.before.Services[0].Endpoints["http"].URL), "front")
		p.run("up", "-d")
		s.isAsBefore()
		p.run("restart", "host")
		p.run("logs", "host").says("listening on")

		// Its daemon is not told of a move.
		daemon = identify(t, p.daemonPID())
		must(t, os.Rename(p.home, p.home+"-in-the-bin"))
		p.goesWithoutTrace()
		equal(t, "the earlier daemon runs", daemon.Alive(), false)
	})
}

func TestChaosDeletedProjectFolder(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose("services:" + server("api", "1", ""))
		p.run("up", "-d")
		file, before, url := p.read("compose.yaml"), p.instance("api"), p.endpointURL("api")
		must(t, os.RemoveAll(p.dir))
		outside := p.with("COMPOSE_PROJECT_NAME=" + p.name)
		outside.dir = filepath.Dir(p.dir)
		outside.run("daemon", "stop")
		equal(t, "api", outside.instance("api"), before)
		outside.run("logs").says("listening on")
		equal(t, "its answer", versionAt(t, url), "1")

		p.write("compose.yaml", file)
		if up := p.run("up", "-d"); p.containers || runtime.GOOS != "linux" {
			equal(t, "api in a new checkout", p.instance("api"), before)
		} else {
			up.says("its working folder has been deleted and made anew")
			_, err := os.Stat(fmt.Sprintf("/proc/%d/cwd/compose.yaml", p.instance("api").PID))
			must(t, err)
		}
		equal(t, "the next plan", p.planned(), "")

		must(t, os.RemoveAll(p.dir))
		if !p.containers { // for which the engine makes the folder
			outside.try("restart").exits(1).says("working folder " + p.dir + " does not exist")
		}
		outside.goesWithoutTrace()
		must(t, os.MkdirAll(p.dir, 0o755)) // for the clean-up to run in
	})
}

// filesOf describes everything in a folder.
func filesOf(t *testing.T, dir string) string {
	t.Helper()
	files := map[string]string{}
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			data, _ := os.ReadFile(path) // a folder or a socket has none
			files[path] = fmt.Sprintln(path, info.Mode(), info.ModTime(), stack.DigestOf(string(data)))
		}
		return err
	}))
	return strings.Join(slices.Sorted(maps.Values(files)), "")
}

func TestChaosNewerHomeIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose("services:" + server("api", "1", ""))
	must(t, os.Mkdir(p.home, 0o700))
	p.alterDatabase("PRAGMA journal_mode = WAL; CREATE TABLE novelties (body); PRAGMA user_version = 999")
	before := filesOf(t, p.home)
	for _, command := range [][]string{{"up", "-d"}, {"ps"}, {"down"}, {"ls"}, {"daemon", "run"}, {"catalog", "add", "own", "."}} {
		p.try(command...).exits(1).says("written by a newer tutti", "upgrade")
	}
	equal(t, "the state folder", filesOf(t, p.home), before)

	// That release's daemon is not spoken to either.
	listener, err := net.Listen("unix", filepath.Join(p.home, "daemon.sock"))
	must(t, err)
	daemon := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("the newer daemon was sent %s", r.URL) }))
	daemon.Listener.Close()
	daemon.Listener = listener
	daemon.Start()
	defer daemon.Close()
	before = filesOf(t, p.home)
	p.try("up", "-d").exits(1).says("written by a newer tutti")
	equal(t, "the state folder", filesOf(t, p.home), before)
}
