package e2e

import (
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

var (
	buildFlags []string
	// binDir holds tutti, the test server both for this machine (server) and for containers (server-linux), and the
	// server of the readiness trials (unsteady).
	binDir string
)

func TestMain(m *testing.M) { os.Exit(runTests(m)) }

func runTests(m *testing.M) int {
	// nohup and a script's & hand down ignored signals. Handled ones are ordinary again in the tests' commands.
	for _, ignorable := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(ignorable) {
			signal.Notify(make(chan os.Signal, 1), ignorable)
		}
	}
	var err error
	if binDir, err = os.MkdirTemp("", "tutti-bin"); err == nil {
		defer os.RemoveAll(binDir)
		err = os.Chmod(binDir, 0o755)
	}
	for _, build := range []struct {
		name, source string
		flags, env   []string
	}{
		{"tutti", "tutti/cmd/tutti", buildFlags, nil},
		{"server", "./testdata/server", nil, []string{"CGO_ENABLED=0"}},
		{"server-linux", "./testdata/server", nil, []string{"CGO_ENABLED=0", "GOOS=linux"}},
		{"unsteady", "./testdata/unsteady", nil, []string{"CGO_ENABLED=0", "GOOS=linux"}},
	} {
		if err == nil {
			command := exec.Command("go", append(append([]string{"build", "-o", filepath.Join(binDir, build.name)}, build.flags...), build.source)...)
			command.Env, command.Stderr = append(os.Environ(), build.env...), os.Stderr
			err = command.Run()
		}
	}
	if err == nil && len(buildFlags) > 0 {
		err = buildUnraced()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "cannot build the programs under test:", err)
		return 1
	}
	return m.Run()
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
