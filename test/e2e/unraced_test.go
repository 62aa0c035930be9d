package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// The race detector triples the cost of a command, and tests run thousands that only ask the daemon and print. Those
// get a plain binary, as long as that would not become the daemon.

func buildUnraced() error {
	unraced := filepath.Join(binDir, "unraced", "tutti")
	build := exec.Command("go", "build", "-o", unraced, "tutti/cmd/tutti")
	build.Stderr = os.Stderr
	if err := build.Run(); err != nil {
		return err
	}
	raced, err := os.Stat(filepath.Join(binDir, "tutti"))
	if err != nil {
		return err
	}
	return os.Chtimes(unraced, raced.ModTime(), raced.ModTime()) // a newer binary would replace the daemon
}

// tuttiFor returns the binary for a command line.
func (p *project) tuttiFor(args []string) string {
	for len(args) > 2 && slices.Contains([]string{"-p", "-f", "--target", "--profile"}, args[0]) {
		args = args[2:]
	}
	if len(buildFlags) > 0 && len(args) > 0 {
		_, noDaemon := os.Stat(filepath.Join(p.home, "daemon.sock"))
		asks := slices.Contains([]string{"ps", "ls", "why", "history", "port", "plan", "--dry-run", "daemon"}, args[0]) && !slices.Contains(args, "run")
		if asks && noDaemon == nil || args[0] == "config" || args[0] == "render" {
			return filepath.Join(binDir, "unraced", "tutti")
		}
	}
	return filepath.Join(binDir, "tutti")
}
