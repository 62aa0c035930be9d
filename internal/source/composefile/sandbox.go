package composefile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/cli"
	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/source/catalog/appfiles"
	"tutti/internal/stack"
)

// Sandbox is someone else's app, as the loader may see it: its own files and its inputs, and nothing of the user's.
type Sandbox struct {
	// Source is the app's folder, or its only file, with no link in the path. Dir is the project folder that it
	// is read as if it were in, so that a plan needs no copy.
	Source, Dir string
	// Values stand in for the environment. Secrets are those of them that are credentials.
	Values  map[string]string
	Secrets []string
	// Programs is the user's environment, which serves only to find a provider's program.
	Programs []string
	// Optional names the variables that may be unset without a warning.
	Optional []string
	// Target, if set, takes the place of the app's own.
	Target *stack.Target
	// Adapt, if set, rewrites the main file before its variables are replaced. Finish sees each stack that is made.
	Adapt  func(model Model)
	Finish func(*stack.Stack)
}

// Model is a Compose file as it is written, with its aliases expanded.
type Model = tree

// AppFiles lists the Compose file of the app in a folder and its override file, or nothing.
func AppFiles(folder string) (names []string) {
	for _, candidates := range [][]string{cli.DefaultFileNames, cli.DefaultOverrideFileNames} {
		i := slices.IndexFunc(candidates, func(name string) bool {
			_, err := os.Lstat(filepath.Join(folder, name))
			return err == nil
		})
		if i < 0 {
			break
		}
		names = append(names, candidates[i])
	}
	return names
}

// Options returns the options that load the app as the stack of some name.
func (s *Sandbox) Options(name string) Options {
	files := []string{appfiles.ComposeFile}
	if names := AppFiles(s.Source); names != nil {
		files = names
	}
	return Options{Name: name, Dir: s.Dir, Files: files, Environ: types.Mapping(s.Values).Values(), Cwd: s.Dir, sandbox: s}
}

var (
	errOutside  = errors.New("an app cannot read what is outside its own folder; put it there")
	errLoneFile = errors.New("an app that is one file has no others; give it a folder of its own, with compose.yaml in it")
)

// Holds reports whether a path is inside the app, even through the links that a running instance has left.
func (s *Sandbox) Holds(path string) bool {
	if slices.Contains(strings.Split(path, "/"), "..") || !appfiles.Within(s.Dir, filepath.Clean(path)) {
		return false
	}
	root, err := os.OpenRoot(s.Dir)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	defer root.Close()
	_, err = root.Stat(relative(s.Dir, path))
	return err == nil || errors.Is(err, fs.ErrNotExist)
}

// onDisk says where a file of the project is read from. Without a sandbox, that is where it is.
func (s *Sandbox) onDisk(path string) (string, error) {
	if s == nil {
		return path, nil
	}
	if !s.Holds(path) {
		return "", errOutside
	}
	name := relative(s.Dir, path)
	if info, err := os.Stat(s.Source); err == nil && !info.IsDir() {
		if name != appfiles.ComposeFile {
			return "", errLoneFile
		}
		return s.Source, nil
	}
	file := filepath.Join(s.Source, name)
	if resolved, err := filepath.EvalSymlinks(file); err == nil && !appfiles.Within(s.Source, resolved) {
		return "", errOutside
	}
	return file, nil
}

// viaDisk hands a reader the place that a file of the project is read from.
func viaDisk[T any](s *Sandbox, path string, read func(file string) (T, error)) (result T, err error) {
	if path, err = s.onDisk(path); err != nil {
		return result, err
	}
	return read(path)
}

// stat is os.Stat for a file of the project.
func (s *Sandbox) stat(path string) (fs.FileInfo, error) {
	file, err := s.onDisk(path)
	if errors.Is(err, errLoneFile) {
		err = fs.ErrNotExist
	}
	if err != nil {
		return nil, err
	}
	return os.Stat(file)
}

// shown names a file of the project for a message. An app that is one file has another name where it is kept.
func (s *Sandbox) shown(path string) string {
	if file, err := s.onDisk(path); s != nil && err == nil && file == s.Source {
		return shortPath(file)
	}
	if s != nil && appfiles.Within(s.Dir, path) {
		return shortPath(relative(s.Dir, path))
	}
	return shortPath(path)
}

// excuses reports whether a warning is about an input that may be left out.
func (s *Sandbox) excuses(warning string) bool {
	return slices.ContainsFunc(stack.Value(s).Optional, func(name string) bool { return strings.Contains(warning, `"`+name+`" variable is not set`) })
}
