package autostart

import (
	"errors"
	"os"
	"strings"

	"tutti/internal/host/proc"
)

// Self returns a path to the running binary that should last. It prefers the one on the PATH, which a package
// manager's link keeps right through upgrades.
func Self(env proc.Env) (string, error) {
	path, err := os.Executable()
	if err != nil {
		return "", err
	}
	running, err := os.Stat(path)
	if err != nil || strings.Contains(path, "/go-build") {
		return "", errors.New("this binary is temporary, as that of `go run` is; run `go install ./cmd/tutti`, and use the installed one")
	}
	if found, err := env.LookPath("tutti", "/"); err == nil {
		if info, err := os.Stat(found); err == nil && os.SameFile(info, running) {
			return found, nil
		}
	}
	return path, nil
}
