package cli

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tutti/internal/core"
	"tutti/internal/target"
)

func TestProcessTableJoinsTheColumnsOfDifferentRuntimes(t *testing.T) {
	got := processTable([]core.InstanceProcesses{
		{Service: "api", Index: 2, ProcessTable: target.ProcessTable{Titles: []string{"PID", "CMD"}, Rows: [][]string{{"1", "sh\t-c \x1b[2J"}}}},
		{Service: "gone", Index: 1, ProcessTable: target.ProcessTable{Titles: []string{"UNUSED"}}},
		{Service: "run", ProcessTable: target.ProcessTable{Titles: []string{"USER", "PID", "CMD"}, Rows: [][]string{{"root", "7", "top"}}}},
	})
	want := `SERVICE  #   PID  USER  CMD
api      2   1    -     sh -c \x1b[2J
run      -   7    root  top
`
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	if got := processTable(nil); got != "" {
		t.Errorf("no instance gives %q", got)
	}
}

func TestImageRowSplitsTheName(t *testing.T) {
	digest := "sha256:" + strings.Repeat("a", 64)
	for image, want := range map[string]string{
		"docker.io/library/redis": "redis latest", "localhost:5000/a/b:1": "localhost:5000/a/b 1", "redis:7@" + digest: "redis 7", "redis@" + digest: "redis ", digest: " ",
	} {
		row := imageRowOf(core.InstanceImage{Image: image, ImageID: "localhost:5000/a/b@" + digest})
		if got := row.Repository + " " + row.Tag; got != want || row.ID != digest {
			t.Errorf("%s gives %q with the id %s, want %q", image, got, row.ID, want)
		}
	}
}

func TestFailedExportLeavesTheFileAsItWas(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out.tar")
	for _, attempt := range []struct {
		content string
		err     error
	}{{"whole", nil}, {"half", errors.New("the engine went away")}} {
		err := writeWhole(path, func(to *os.File) error {
			_, err := to.WriteString(attempt.content)
			return errors.Join(err, attempt.err)
		})
		content, _ := os.ReadFile(path)
		files, _ := os.ReadDir(filepath.Dir(path))
		if !errors.Is(err, attempt.err) || string(content) != "whole" || len(files) != 1 {
			t.Errorf("writing %q gives %v, and leaves %q among %d files", attempt.content, err, content, len(files))
		}
	}
}
