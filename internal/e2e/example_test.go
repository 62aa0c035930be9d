package e2e

import (
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestHelloExample(t *testing.T) {
	t.Parallel()
	example, err := filepath.Abs("../../examples/hello")
	must(t, err)
	files := func() (names string) {
		must(t, filepath.WalkDir(example, func(path string, _ fs.DirEntry, err error) error {
			names += path + "\n"
			return err
		}))
		return names
	}
	before, stage := files(), freePort(t)
	p := newProject(t)
	p = p.with("COMPOSE_FILE="+filepath.Join(example, "compose.yaml"), "COMPOSE_PROJECT_NAME="+p.name, "TEMPO=",
		fmt.Sprint("STAGE_PORT=", stage), fmt.Sprint("ORCHESTRA_PORT=", freePort(t)))
	url := fmt.Sprint("http://127.0.0.1:", stage)
	visit := func(path, want string) string {
		t.Helper()
		response, err := http.Get(url + path)
		must(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if err != nil || !strings.Contains(string(body), want) {
			t.Fatalf("%s: want %q, got %s %q (%v)", path, want, response.Status, body, err)
		}
		return string(body)
	}

	up := p.start("up")
	up.awaitOutput(url)
	p.awaitState("stage", "ready")
	equal(t, "the rehearsal's state", p.service("rehearsal").State, "completed")
	visit("/", "Hello, tutti")
	players := map[string]bool{}
	for range 8 {
		players[visit("/notes/0", "E, andante")] = true
	}
	equal(t, "players", len(players), 2)

	p.with("TEMPO=presto").run("up", "-d")
	visit("/notes/3", "G, presto")

	must(t, up.Process.Signal(os.Interrupt))
	up.wait().says("in tune", "the curtain is up")
	equal(t, "the stage's state", p.service("stage").State, "stopped")
	equal(t, "the example's files", files(), before)
}
