package docker

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/moby/moby/client"

	"tutti/internal/host/proc"
)

// usualSockets lists where an engine listens when the user has named none: Docker's socket first, then Podman's.
func usualSockets(env proc.Env) []string {
	sockets := []string{strings.TrimPrefix(client.DefaultDockerHost, "unix://")}
	if runtime.GOOS == "darwin" {
		dir := filepath.Join(cmp.Or(env.Get("TMPDIR"), "/tmp"), "podman")
		machines, _ := filepath.Glob(filepath.Join(dir, "*-api.sock")) // the pattern is valid
		return append(append(sockets, filepath.Join(dir, "podman-machine-default-api.sock")), machines...)
	}
	own := cmp.Or(env.Get("XDG_RUNTIME_DIR"), fmt.Sprintf("/run/user/%d", os.Getuid()))
	return append(sockets, filepath.Join(own, "podman/podman.sock"), "/run/podman/podman.sock")
}

// pickSocket returns the first socket that is there, or else the first. A link that leads nowhere counts: it is what
// Docker Desktop leaves while it is stopped.
func pickSocket(sockets []string) string {
	return sockets[max(0, slices.IndexFunc(sockets, func(path string) bool {
		_, err := os.Lstat(path)
		return err == nil
	}))]
}

func isPodmanSocket(path string) bool { return filepath.Base(filepath.Dir(path)) == "podman" }
