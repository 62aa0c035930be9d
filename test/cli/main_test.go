package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tutti/internal/cli"
)

// The test binary is also the program under test, so nothing has to be built. `go test` always passes flags of its own.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && !strings.HasPrefix(os.Args[1], "-test.") {
		os.Exit(cli.Main(os.Args[1:]))
	}
	os.Exit(m.Run())
}

// project is a folder named shop, whose commands can reach no engine and no cluster.
type project struct {
	t         *testing.T
	dir, home string
	env       []string
}

func newProject(t *testing.T) project {
	t.Helper()
	root := t.TempDir()
	p := project{t: t, dir: filepath.Join(root, "shop"), home: filepath.Join(root, "state")}
	p.env = []string{
		"HOME=" + root, "TUTTI_HOME=" + p.home, "GORACE=atexit_sleep_ms=0",
		"DOCKER_HOST=unix://" + filepath.Join(root, "no-docker.sock"), "KUBECONFIG=" + filepath.Join(root, "no-kubeconfig"),
	}
	if err := os.Mkdir(p.dir, 0o755); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if _, err := os.Stat(filepath.Join(p.home, "daemon.log")); err == nil {
			t.Error("a command started the daemon; a test that needs it belongs in test/e2e")
			p.run(0, "daemon", "stop")
		}
	})
	return p
}

func (p project) write(name, content string) {
	p.t.Helper()
	if err := os.WriteFile(filepath.Join(p.dir, name), []byte(content), 0o644); err != nil {
		p.t.Fatal(err)
	}
}

// with returns the project with more variables, as KEY=VALUE.
func (p project) with(env ...string) project {
	p.env = slices.Concat(p.env, env)
	return p
}

type result struct {
	t              *testing.T
	command        *exec.Cmd
	stdout, stderr string
}

// run runs tutti, which must exit with the code.
func (p project) run(code int, args ...string) result {
	p.t.Helper()
	self, err := os.Executable()
	if err != nil {
		p.t.Fatal(err)
	}
	var stdout, stderr strings.Builder
	command := exec.Command(self, args...)
	command.Dir, command.Env, command.Stdout, command.Stderr = p.dir, p.env, &stdout, &stderr
	err = command.Run()
	r := result{p.t, command, stdout.String(), stderr.String()}
	if command.ProcessState.ExitCode() != code {
		p.t.Fatalf("want exit code %d, got %v: %s", code, err, r)
	}
	return r
}

func (r result) String() string {
	return fmt.Sprintf("tutti %v\n--- stdout\n%s--- stderr\n%s", r.command.Args[1:], r.stdout, r.stderr)
}

// says checks that each text is on one of the two streams.
func (r result) says(texts ...string) result {
	r.t.Helper()
	return r.prints(true, texts)
}

// omits checks that no text is on either stream.
func (r result) omits(texts ...string) result {
	r.t.Helper()
	return r.prints(false, texts)
}

func (r result) prints(want bool, texts []string) result {
	r.t.Helper()
	for _, text := range texts {
		if strings.Contains(r.stdout+r.stderr, text) != want {
			r.t.Errorf("printing %q should be %t: %s", text, want, r)
		}
	}
	return r
}

// outputIs checks the whole of standard output.
func (r result) outputIs(want string) {
	r.t.Helper()
	if r.stdout != want {
		r.t.Errorf("want the output %q: %s", want, r)
	}
}

func (r result) decode(into any) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.stdout), into); err != nil {
		r.t.Fatalf("%v: %s", err, r)
	}
}
