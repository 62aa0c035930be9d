package catalog

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"tutti/internal/host/home"
	"tutti/internal/source/catalog/appfiles"
	"tutti/internal/source/composefile"
	"tutti/internal/stack"
)

// files maps paths to contents. A content that starts with -> makes a link.
type files map[string]string

// shelf is a state folder with the catalog `shelf`. The catalog's folder has a neighbour, ../private.
type shelf struct {
	*Library
	t    *testing.T
	root string
	// name is that of the instance.
	name string
}

func newShelf(t *testing.T, content files) *shelf {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	s := &shelf{Open(home.Dir(filepath.Join(root, "home")), os.Environ()), t, root, "one"}
	s.write(files{"../private/compose.yaml": "services: {other: {image: hush}}", "../private/env": "LEAK=hush", ".keep": ""})
	s.write(content)
	_, err = s.Add(t.Context(), Addition{Name: "shelf", Source: filepath.Join(root, "shelf")})
	must(t, err)
	return s
}

func (s *shelf) write(content files) {
	s.t.Helper()
	for name, text := range content {
		path := filepath.Join(s.root, "shelf", name)
		must(s.t, os.MkdirAll(filepath.Dir(path), 0o755))
		text = strings.ReplaceAll(text, "ROOT", s.root)
		if target, isLink := strings.CutPrefix(text, "->"); isLink {
			must(s.t, os.Symlink(target, path))
		} else {
			must(s.t, os.WriteFile(path, []byte(strings.ReplaceAll(text, "\t", "")), 0o644))
		}
	}
}

func (s *shelf) instance(earlier *stack.App) Instance {
	return Instance{Name: s.name, Installation: appfiles.Installation{App: earlier, Folder: appfiles.Folder(s.home.App(s.name))}}
}

func (s *shelf) try(name string, earlier *stack.App, given map[string]string) (*stack.Stack, error) {
	instance := s.instance(earlier)
	app, err := s.Choose(s.t.Context(), name, instance)
	if err != nil {
		return nil, err
	}
	setup, err := app.Configure(instance, given)
	if err != nil {
		return nil, err
	}
	loaded, err := composefile.Load(s.t.Context(), setup.Options, composefile.Selection{})
	if err != nil {
		return nil, setup.Hide(err)
	}
	made, _, err := loaded.Stack()
	return made, err
}

func (s *shelf) load(name string, earlier *stack.App, given map[string]string) *stack.Stack {
	s.t.Helper()
	made, err := s.try(name, earlier, given)
	must(s.t, err)
	return made
}

func environment(s *stack.Stack, service string) map[string]string {
	return s.Services[service].Compose.Environment.ToMapping()
}

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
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
		t.Fatalf("%s:\n got %#v\nwant %#v", what, got, want)
	}
}

// refused checks that an error is the user's to fix, and says each text.
func refused(t failer, err error, texts ...string) {
	t.Helper()
	if _, invalid := errors.AsType[*stack.InputError](err); !invalid {
		t.Fatalf("want a refusal with %q, got %v", texts, err)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Fatalf("want %q in: %v", text, err)
		}
	}
}
