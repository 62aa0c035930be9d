package e2e

import (
	_ "embed"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"
)

// releases lists the commits whose state and workloads every later one must take over.
//
//go:embed testdata/releases
var releases string

var buildingRelease sync.Mutex

// buildRelease builds tutti as it was at a commit, dated so that the present one replaces its daemon.
func buildRelease(t *testing.T, commit string) string {
	t.Helper()
	if exec.Command("git", "cat-file", "-e", commit).Run() != nil {
		t.Skip("needs the repository's history")
	}
	buildingRelease.Lock()
	defer buildingRelease.Unlock()
	dir := filepath.Join(binDir, commit)
	binary := filepath.Join(dir, "tutti")
	if _, err := os.Stat(binary); err == nil {
		return binary
	}
	// With -trimpath, the build cache serves every run after the first.
	build := exec.Command("sh", "-ec", `mkdir -p "$1"; git -C ../.. archive "$0" | tar -xC "$1"; cd "$1"; CGO_ENABLED=0 go build -trimpath -o tutti ./cmd/tutti`, commit, dir)
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	must(t, os.Chtimes(binary, time.Time{}, time.Unix(1e9, 0)))
	return binary
}

func TestChaosUpgrade(t *testing.T) {
	t.Parallel()
	for commit := range strings.FieldsSeq(releases) {
		p, old := newDockerProject(t), buildRelease(t, commit)
		relayed := strings.Replace(server("relayed", "relayed", ""), "command:", "deploy: {update_config: {order: start-first}}, command:", 1)
		p.compose("services:" + hostServer("host", "${VERSION:-1}", "") + server("box", "box", "") + relayed)
		p.other(old, "up", "-d")
		p.with("VERSION=2").other(old, "up", "-d")
		before := decode[status](result{t: t, stdout: p.other(old, "ps", "--json")})

		p.with("VERSION=2").run("up", "-d")
		if after := p.status(); !reflect.DeepEqual(after, before) {
			t.Fatalf("from %s: it was %+v, and is %+v", commit, before, after)
		}
		// The gateway is still the old one.
		equal(t, "by name", versionAt(t, p.endpointURL("box")+"/call?url=http://relayed:8080"), "relayed")
		equal(t, "to the host", versionAt(t, p.endpointURL("box")+"/call?url=http://host:8080"), "2")
		p.run("intercept", "host", "--", "true")
		p.run("rollback")
		equal(t, "after a rollback", versionAt(t, p.endpointURL("host")), "1")
	}
}
