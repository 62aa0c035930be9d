package docker

import (
	"os"
	"path/filepath"
	"testing"
)

func TestPodmansSocketIsPickedOnlyWhereDockerHasNone(t *testing.T) {
	dir := t.TempDir()
	docker, rootless, rootful := filepath.Join(dir, "docker"), filepath.Join(dir, "rootless"), filepath.Join(dir, "rootful")
	for _, step := range []struct{ appears, want string }{{"", docker}, {rootful, rootful}, {rootless, rootless}, {docker, docker}} {
		if step.appears != "" {
			if err := os.Symlink("stopped", step.appears); err != nil {
				t.Fatal(err)
			}
		}
		if got := pickSocket([]string{docker, rootless, rootful}); got != step.want {
			t.Errorf("with %q: got %s", step.appears, got)
		}
	}
}
