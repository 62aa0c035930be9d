package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

const watchingNotice = "Watching the Compose files"

func (p *project) startWatching(args ...string) *running {
	p.t.Helper()
	r := p.start(args...)
	r.awaitOutput(watchingNotice)
	return r
}

func (r *running) interruptWatching() result {
	r.t.Helper()
	must(r.t, r.Process.Signal(os.Interrupt))
	return r.wait().exits(130)
}

// awaitInside waits until a script, run in a replica of app, prints a text.
func (p *project) awaitInside(index int, script, want string) {
	p.t.Helper()
	eventually(p.t, func() error {
		if got := p.try("exec", "-T", "--index", fmt.Sprint(index), "app", "sh", "-c", script); got.code != 0 || strings.TrimSpace(got.stdout) != want {
			return fmt.Errorf("want %q: %s", want, got)
		}
		return nil
	})
}

func (p *project) awaitLastLine(name, want string) {
	p.t.Helper()
	eventually(p.t, func() error {
		if got := p.read(name); !strings.HasSuffix("\n"+got, "\n"+want+"\n") {
			return fmt.Errorf("%s holds %q, want it to end with %q", name, got, want)
		}
		return nil
	})
}

func TestWatchSyncsToEveryReplica(t *testing.T) {
	underRace(t)
	t.Parallel()
	p := newDockerProject(t)
	p.write("src/first.txt", "first")
	p.compose(`
		services:
		  app:
		    image: busybox
		    init: true
		    user: nobody
		    command: [sleep, "600"]
		    scale: 2
		    develop:
		      watch: [{path: src, action: sync, target: /app, ignore: ["*.log"], initial_sync: true}]`)
	watch := p.startWatching("watch")
	const list = "find /app -type f | sort"
	p.awaitInside(2, list, "/app/first.txt")

	const awkward = "-r a;$(b) *.txt"
	for _, name := range []string{"debug.log", ".first.txt.swp", ".git/HEAD", awkward, "new/deep/file"} {
		p.write("src/"+name, "x")
	}
	p.awaitInside(1, list, "/app/"+awkward+"\n/app/first.txt\n/app/new/deep/file")
	p.awaitInside(1, "stat -c %U /app/first.txt", "nobody")

	must(t, os.Remove(p.path("src/"+awkward)))
	must(t, os.Rename(p.path("src/new"), p.path("src/moved")))
	for _, index := range []int{1, 2} {
		p.awaitInside(index, list, "/app/first.txt\n/app/moved/deep/file")
	}

	// A folder that is a link in the container stays one.
	p.run("exec", "-T", "--index", "1", "-u", "0", "app", "ln", "-s", "/tmp", "/app/linked")
	p.write("staged/file", "through")
	must(t, os.Rename(p.path("staged"), p.path("src/linked")))
	p.awaitInside(1, "cat /tmp/file", "through")
	watch.interruptWatching().omits("error:")
	equal(t, "app's state after Ctrl-C", p.service("app").State, "running")
}

func TestWatchRestoresFilesInAReplacement(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.write("conf/keep", "")
	p.compose(`
		services:
		  app:
		    image: busybox
		    init: true
		    command: [sh, -c, "cat /conf/mode >/seen; exec sleep 600"]
		    develop:
		      watch:
		        - {path: conf, action: sync+restart, target: /conf}
		        - {path: lib, action: sync+exec, target: /lib2, exec: {command: [cp, a, /installed], working_dir: /lib2}}`)
	p.startWatching("watch")
	p.write("conf/mode", "fast")
	p.write("lib/a", "one")
	p.awaitInside(1, "cat /seen /installed", "fastone")

	before := p.instance("app").ID
	p.run("up", "-d", "--force-recreate")
	p.awaitInside(1, "cat /seen /installed", "fastone")
	equal(t, "the container was kept", p.instance("app").ID == before, false)
}

func TestWatchRebuildsOnlyItsService(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	const dockerfile = "FROM busybox\nCOPY version /version\nCMD [\"sleep\", \"600\"]\n"
	for _, dir := range []string{"app", "other"} {
		p.write(dir+"/Dockerfile", dockerfile)
		p.write(dir+"/version", p.name+"-1")
	}
	p.compose(`
		services:
		  other: {build: other, init: true}
		  app:
		    build: app
		    init: true
		    depends_on: [other]
		    develop: {watch: [{path: app, action: rebuild}]}`)
	watch := p.startWatching("watch", "--quiet", "--prune=false")
	other := p.instance("other").ID

	p.write("other/version", p.name+"-2")
	p.write("app/Dockerfile", dockerfile+"COPY absent /absent\n")
	watch.awaitOutput("✗ app failed")
	p.awaitInside(1, "cat /version", p.name+"-1")

	p.write("app/version", p.name+"-2")
	p.write("app/Dockerfile", dockerfile)
	watch.awaitOutput("app: rebuilt")
	p.awaitInside(1, "cat /version", p.name+"-2")
	equal(t, "the other service's container", p.instance("other").ID, other)
}

func TestWatchRestartsAHostProcessWhateverTheAction(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(`
		services:
		  app:
		    command: "echo $$(cat a b c made) >>starts; exec sleep 600"
		    build: .
		    x-tutti: {process: true}
		    develop:
		      watch:
		        - {path: a, action: sync, target: /app/a}
		        - {path: b, action: rebuild}
		        - {path: c, action: sync+exec, target: /app/c, exec: {command: [cp, c, made]}}`)
	p.startWatching("watch")
	for _, step := range [][2]string{{"a", "a"}, {"b", "ab"}, {"c", "abcc"}} {
		p.write(step[0], step[0])
		p.awaitLastLine("starts", step[1])
	}
}

const watchedByMode = `services:
  app:
    command: "echo $$MODE$$EXTRA >>starts; exec sleep 600"
    x-tutti: {process: true}
    env_file: [{path: extra.env, required: false}]
    environment:
      MODE: ${MODE:-default}
`

func TestWatchAppliesEditsToTheProject(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.write("compose.yaml", "include: [parts/app.yaml]\n")
	p.write("parts/app.yaml", watchedByMode)
	watch := p.startWatching("watch")

	p.write(".env", "MODE=one\n")
	p.awaitLastLine("parts/starts", "one")
	watch.awaitOutput("~ update app: environment.MODE changed")
	p.write("parts/extra.env", "EXTRA=+\n")
	p.awaitLastLine("parts/starts", "one+")

	p.write("compose.override.yaml", "services: {side: {extends: {file: later.yaml, service: side}}}\n")
	watch.awaitOutput("Nothing was changed")
	p.write("later.yaml", `services: {side: {command: "cat input >>side; exec sleep 600", x-tutti: {process: true}, develop: {watch: [{path: input, action: restart}]}}}`)
	p.awaitState("side", "running")
	p.write("input", "new rule\n")
	p.awaitLastLine("side", "new rule")
	p.awaitState("side", "running")

	p.write("compose.override.yaml", "services: {}\n")
	watch.awaitOutput("orphans, which stay without --remove-orphans: side")
	equal(t, "instances of the dropped service", len(p.service("side").Instances), 1)
}

func TestWatchLeavesTheStackAloneWhileAFileIsBad(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.write("compose.yaml", watchedByMode)
	p.write(".env", "MODE=first\n")
	watch := p.startWatching("watch", "--remove-orphans")
	before := p.instance("app").PID

	// Only what is new counts: a reading between two of the test's writes is rejected too.
	heard := 0
	rejected := func(reason string) {
		t.Helper()
		eventually(t, func() error {
			said := watch.stderr.String()[heard:]
			if !strings.Contains(said, "Nothing was changed") || !strings.Contains(said, reason) {
				return fmt.Errorf("want a rejection for %q:\n%s", reason, said)
			}
			heard += len(said)
			return nil
		})
	}
	p.write(".env", "MODE=fi")
	rejected(".env breaks off in the middle of a line")
	p.write(".env", "")
	rejected(".env is empty")
	must(t, os.Remove(p.path(".env")))
	rejected(".env is missing")
	p.write("compose.yaml", "services: [")
	rejected("compose.yaml:")
	p.write("compose.yaml", "")
	rejected("")
	must(t, os.Remove(p.path("compose.yaml")))
	rejected("no compose.yaml")

	p.write(".env", "MODE=first\n")
	p.write("compose.yaml", watchedByMode)
	watch.awaitOutput("the stack stays as it is")
	equal(t, "app's process", p.instance("app").PID, before)

	p.write(".env", "")
	rejected("save .env again")
	p.write(".env", "")
	p.awaitLastLine("starts", "default")
}

func TestWatchSupersedesAStuckOperation(t *testing.T) {
	underRace(t)
	forBothKinds(t, func(t *testing.T, p *project) {
		p.write("state", "broken\n")
		p.compose(`
			services:
			  app:
			    <<: *base
			    command: [sh, -c, "cat state; exec sleep 600"]
			    x-tutti: {process: $HOST, ready: {log: fixed}, ready_timeout: 1h}
			    develop: {watch: [{path: state, action: restart}]}
			  front:
			    <<: *base
			    command: [sleep, "600"]
			    depends_on: {app: {condition: service_healthy}}
			    x-tutti: {process: $HOST}`)
		up := p.start("up", "--watch")
		up.awaitOutput("| broken")
		p.write("state", "fixed\n")
		p.awaitState("front", "running")
		up.interruptWatching()
		equal(t, "app's state after Ctrl-C", p.service("app").State, "stopped")
	})
}

func TestUpWatchStaysWhenAServiceFails(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.write("app.sh", "echo oops; exit 3")
	p.compose(`
		services:
		  app:
		    command: sh app.sh
		    x-tutti: {process: true, ready: {log: serving}}
		    develop: {watch: [{path: app.sh, action: restart}]}
		  front:
		    command: sleep 600
		    depends_on: {app: {condition: service_healthy}}
		    x-tutti: {process: true}`)
	up := p.startWatching("up", "-w")
	p.write("app.sh", "echo serving; exec sleep 600")
	p.awaitState("front", "running")
	up.interruptWatching().says("app failed", "| oops", "| serving")
}

func TestWatchRunsTheCommandOfACrashedProcess(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.write("built.sh", "exit 3")
	p.compose(`
		services:
		  app:
		    command: sh built.sh
		    x-tutti: {process: true, ready: {log: serving}}
		    develop: {watch: [{path: source, action: sync+exec, target: /app, exec: {command: [cp, source, built.sh]}}]}`)
	p.startWatching("watch")
	p.write("source", "echo serving; exec sleep 600")
	p.awaitState("app", "ready")
}

func TestWatchSyncFixesAFailedStart(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.compose(`
		services:
		  app:
		    image: busybox
		    init: true
		    command: [sh, /app/main.sh]
		    x-tutti: {ready: {log: serving}}
		    develop: {watch: [{path: src, action: sync, target: /app}]}`)
	p.startWatching("watch")
	p.write("src/main.sh", "echo serving; exec sleep 600")
	p.awaitState("app", "ready")
}

func TestWatchFollowsAConfig(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.write("app.conf", "one\n")
	p.compose(`
		services:
		  app: {image: busybox, init: true, command: [sleep, "600"], configs: [settings]}
		configs: {settings: {file: app.conf}}`)
	p.startWatching("watch")
	p.write("app.conf", "two\n")
	p.awaitInside(1, "cat /settings", "two")
}

func TestWatchWithoutUp(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(`
		services:
		  app:
		    command: "cat input >>starts; exec sleep 600"
		    x-tutti: {process: true}
		    develop: {watch: [{path: input, action: restart}]}`)
	watch := p.startWatching("watch", "--no-up")
	equal(t, "a process was started", p.exists("starts"), false)
	p.run("up", "-d")
	p.run("daemon", "stop")
	p.write("input", "seen\n")
	p.awaitLastLine("starts", "seen")
	watch.interruptWatching()
}

func TestDataWatchDeletesFromAVolumeOnlyWhatItCopied(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	for _, name := range []string{"data/rows.db", "srv/uploads/sample"} {
		p.write("src/"+name, "the sample")
	}
	// The image makes /data a volume.
	p.compose(`
		services:
		  app:
		    image: redis:7
		    init: true
		    entrypoint: [sh, -c, "mkdir -p /srv/uploads; echo real | tee /data/rows.db /srv/uploads/photo; exec sleep 600"]
		    volumes: [files:/srv]
		    develop: {watch: [{path: src/data, action: sync, target: /data}, {path: src/srv, action: sync, target: /srv}]}
		volumes: {files: {}}`)
	watch := p.startWatching("watch")
	p.write("src/srv/uploads/copied", "x")
	p.write("src/srv/new/copied", "x")
	const list = "echo $(find /data /srv -mindepth 1 | sort)"
	p.awaitInside(1, list, "/data/rows.db /srv/new /srv/new/copied /srv/uploads /srv/uploads/copied /srv/uploads/photo")
	p.other("rm", "-r", "src/data/rows.db", "src/srv/uploads", "src/srv/new")
	watch.awaitOutput("kept /data/rows.db")
	p.awaitInside(1, list, "/data/rows.db /srv/uploads /srv/uploads/photo")
}
