package composefile

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"tutti/internal/stack"
)

// files maps paths within a project to their contents.
type files map[string]string

// web is the start of a file, to which a test adds line 4 onwards.
const web = "services:\n  web:\n    image: nginx\n"

func only(compose string) files { return files{"compose.yaml": compose} }

// enter writes a project into a new folder named shop, and makes that the working folder.
func enter(t testing.TB, project files) string {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	dir := filepath.Join(root, "shop")
	must(t, os.Mkdir(dir, 0o700))
	t.Chdir(dir)
	write(t, project)
	return dir
}

// failer is what testing.T and rapid.T share.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func write(t failer, project files) {
	t.Helper()
	for name, content := range project {
		must(t, os.MkdirAll(filepath.Dir(name), 0o700))
		must(t, os.WriteFile(name, []byte(content), 0o600))
	}
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func equal[T any](t failer, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func loadStack(t testing.TB, options Options, selection Selection) (*stack.Stack, error) {
	l, err := Load(t.Context(), options, selection)
	if err != nil {
		return nil, err
	}
	s, _, err := l.Stack()
	return s, err
}

func mustStack(t testing.TB, environ ...string) *stack.Stack {
	t.Helper()
	s, err := loadStack(t, Options{Environ: environ}, Selection{})
	must(t, err)
	return s
}

// inputMessage returns the message of an error that must be an InputError.
func inputMessage(t failer, err error) string {
	t.Helper()
	var input *stack.InputError
	if !errors.As(err, &input) {
		t.Fatalf("got %v, want an InputError", err)
	}
	return input.Message
}

func environmentOf(s *stack.Service) map[string]string { return s.Compose.Environment.ToMapping() }
