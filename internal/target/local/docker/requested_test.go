package docker

import (
	"os"
	"path/filepath"
	"testing"
)

func TestBindSourcesOfDockerDesktop(t *testing.T) {
	resolved, err := filepath.EvalSymlinks(t.TempDir())
	link := filepath.Join(t.TempDir(), "link")
	if err != nil || os.Symlink(resolved, link) != nil {
		t.Fatal("cannot make a link", err)
	}
	for _, c := range []struct{ mounted, recorded, asked, want string }{
		{"/host_mnt/Users/a/site", "/Users/a/site", "/Users/a/other", "/Users/a/site"},
		{"/host_mnt/Users/a/site", "/host_mnt/Users/a/site", "", "/Users/a/site"},
		{"/host_mnt" + resolved, "/host_mnt" + resolved, link, link},
		{"/run/desktop/mnt/host/wsl/docker-desktop-bind-mounts/Ubuntu/5b8e", "/home/a/site", "/home/a/site", "/home/a/site"},
		{"/host_mnt/on/a/server", "/host_mnt/on/a/server", "/host_mnt/on/a/server", "/host_mnt/on/a/server"},
		{"/srv/site", "/srv/site/", "/srv/other", "/srv/site"},
	} {
		if got := hostPath(c.mounted, c.recorded, c.asked); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
