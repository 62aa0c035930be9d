package e2e

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// binDir holds tutti, the test server both for this machine (server) and for containers (server-linux), and the
// server of the readiness trials (unsteady).
var binDir string

func TestMain(m *testing.M) { os.Exit(runTests(m)) }

func runTests(m *testing.M) int {
	// nohup and a script's & hand down ignored signals. Handled ones are ordinary again in the tests' commands.
	for _, ignorable := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(ignorable) {
			signal.Notify(make(chan os.Signal, 1), ignorable)
		}
	}
	// Neighbours in a file are alike. Mixed, the tests that compute run beside those that wait. -shuffle overrides this.
	err := flag.Set("test.shuffle", "1")
	if err == nil {
		binDir, err = os.MkdirTemp("", "tutti-bin")
	}
	if err == nil {
		defer os.RemoveAll(binDir)
		err = os.Chmod(binDir, 0o755)
	}
	if err == nil {
		err = buildPrograms()
	}
	if err == nil {
		err = cacheShop()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "cannot build the programs under test:", err)
		return 1
	}
	return m.Run()
}

func buildPrograms() error {
	type build struct {
		name, source string
		race         bool
		env          []string
	}
	builds := []build{
		{name: "tutti", source: "tutti/cmd/tutti", race: raceMode == "all"},
		{name: "server", source: "./testdata/server", env: []string{"CGO_ENABLED=0"}},
		{name: "server-linux", source: "./testdata/server", env: []string{"CGO_ENABLED=0", "GOOS=linux"}},
		{name: "unsteady", source: "./testdata/unsteady", env: []string{"CGO_ENABLED=0", "GOOS=linux"}},
	}
	if raceMode == "1" {
		builds = append(builds, build{name: "raced/tutti", source: "tutti/cmd/tutti", race: true})
	}
	for _, b := range builds {
		// -w leaves out the debugger's tables, which are slow to link. Stack traces do not need them.
		if err := goBuild(b.env, "-ldflags=-w", fmt.Sprint("-race=", b.race), "-o", filepath.Join(binDir, b.name), b.source); err != nil {
			return err
		}
	}
	return nil
}

func goBuild(env []string, args ...string) error {
	command := exec.Command("go", append([]string{"build"}, args...)...)
	command.Env, command.Stderr = append(os.Environ(), env...), os.Stderr
	return command.Run()
}

// cacheShop compiles the example's libraries for this machine and for its images. Among the tests, with a cold cache,
// that would take longer than a command may.
func cacheShop() error {
	for _, env := range [][]string{nil, {"CGO_ENABLED=0", "GOOS=linux"}} {
		if err := goBuild(env, "tutti/examples/shop/..."); err != nil {
			return err
		}
	}
	return nil
}

// lacks skips a test for want of something, or fails it where everything is meant to be there.
func lacks(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("TUTTI_TEST_NO_SKIP") != "" {
		t.Fatalf("needs %s", what)
	}
	t.Skipf("needs %s", what)
}

var dockerAnswers = sync.OnceValue(func() bool { return exec.Command("docker", "info").Run() == nil })

func needDocker(t *testing.T) {
	t.Helper()
	if !dockerAnswers() {
		lacks(t, "a Docker engine")
	}
}

// needCompose returns the command line of Docker Compose.
func needCompose(t *testing.T) []string {
	t.Helper()
	needDocker(t)
	for _, command := range [][]string{{"docker-compose"}, {"docker", "compose"}} {
		if out, err := exec.Command(command[0], append(command[1:], "version", "--short")...).Output(); err == nil && !strings.HasPrefix(string(out), "1.") {
			return command
		}
	}
	lacks(t, "Docker Compose")
	return nil
}

// needCorpus returns a folder of other people's Compose files. They are not part of this repository, so these
// tests are skipped wherever no one has named them.
func needCorpus(t *testing.T, name string) string {
	t.Helper()
	root := os.Getenv("TUTTI_CORPUS")
	if root == "" {
		t.Skip("needs TUTTI_CORPUS")
	}
	return filepath.Join(root, name)
}

// needProgram returns the path of the first of some programs that is installed.
func needProgram(t testing.TB, names ...string) string {
	t.Helper()
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	lacks(t, "the program "+names[0])
	return ""
}
