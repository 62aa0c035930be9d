package proc

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Env is an environment as KEY=VALUE entries. A later entry wins.
type Env []string

// Get returns a variable's value, or "".
func (e Env) Get(key string) string {
	for _, entry := range slices.Backward(e) {
		if value, ok := strings.CutPrefix(entry, key+"="); ok {
			return value
		}
	}
	return ""
}

// With returns e overridden by entries, with each variable once.
func (e Env) With(entries ...string) Env {
	merged, position := Env{}, map[string]int{}
	for _, entry := range slices.Concat(e, entries) {
		key, _, _ := strings.Cut(entry, "=")
		if i, seen := position[key]; seen {
			merged[i] = entry
		} else {
			position[key], merged = len(merged), append(merged, entry)
		}
	}
	return merged
}

// Storable keeps the path, the home, the locale and the attributes: all of a user's environment that may go to disk.
func (e Env) Storable() Env {
	return slices.DeleteFunc(slices.Clone(e), func(entry string) bool {
		key, _, _ := strings.Cut(entry, "=")
		return key != "PATH" && key != "HOME" && key != "LANG" && key != "LANGUAGE" && !strings.HasPrefix(key, "LC_") && key != attrsVariable
	})
}

// StorableForClusters also keeps KUBECONFIG, without which a later request could go to another cluster.
func (e Env) StorableForClusters() Env {
	if files := e.Get("KUBECONFIG"); files != "" {
		return e.Storable().With("KUBECONFIG=" + files)
	}
	return e.Storable()
}

// IsRemnant is true of what is stored of an environment, on which a new daemon finishes an operation or serves the
// dashboard. It lacks the credentials and the settings of a shell.
func (e Env) IsRemnant() bool { return len(e.StorableForClusters()) == len(e) }

// LookPath finds a program on e's path. Relative names and path entries start from dir.
func (e Env) LookPath(program, dir string) (string, error) {
	absolute := func(path string) string {
		if filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(dir, path)
	}
	if strings.Contains(program, "/") {
		path := absolute(program)
		if _, err := os.Stat(path); err != nil {
			return "", fmt.Errorf("no such program: %s", path)
		}
		if !executable(path) {
			return "", fmt.Errorf("%s is not executable; chmod +x makes it so", path)
		}
		return path, nil
	}
	search := e.Get("PATH")
	if search == "" {
		search = "/usr/local/bin:/usr/bin:/bin"
	}
	for _, folder := range filepath.SplitList(search) {
		if path := absolute(filepath.Join(folder, program)); executable(path) {
			return path, nil
		}
	}
	return "", fmt.Errorf("no such program: %q is not found on the PATH", program)
}

func executable(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && unix.Access(path, unix.X_OK) == nil
}

// Getenv reads a variable from the environment that another process started with.
func Getenv(pid int, key string) string {
	prefix := []byte(key + "=")
	for entry := range bytes.SplitSeq(environ(pid), []byte{0}) {
		if value, ok := bytes.CutPrefix(entry, prefix); ok {
			return string(value)
		}
	}
	return ""
}
