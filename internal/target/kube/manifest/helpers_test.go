package manifest

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"tutti/internal/source/composefile"
	"tutti/internal/stack"
)

// failer is what testing.T and rapid.T share.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
	Context() context.Context
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func equal[T any](t failer, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// web is a file with one service, which has the given keys too. top is added at the top level.
func web(keys string, top ...string) string {
	return "services:\n  web: {image: nginx, " + keys + "}\n" + strings.Join(top, "\n")
}

func onTarget(settings string) string { return "x-tutti: {targets: {kubernetes: {" + settings + "}}}" }

// load reads a file, in a folder that has others: their names and contents alternate.
func load(t *testing.T, file string, others ...string) Input {
	t.Helper()
	dir := t.TempDir()
	for pair := range slices.Chunk(others, 2) {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, pair[0])), 0o700))
		must(t, os.WriteFile(filepath.Join(dir, pair[0]), []byte(pair[1]), 0o600))
	}
	return loadIn(t, dir, file)
}

func loadIn(t failer, dir, file string, services ...string) Input {
	t.Helper()
	return loadFor(t, "kubernetes", dir, file, services...)
}

func loadFor(t failer, targetName, dir, file string, services ...string) Input {
	t.Helper()
	options := composefile.Options{Name: "shop", Dir: dir, Files: []string{"-"}, Stdin: strings.NewReader(file)}
	loaded, err := composefile.Load(t.Context(), options, composefile.Selection{Services: services})
	must(t, err)
	target, err := loaded.Target(targetName)
	must(t, err)
	deployable, _, err := loaded.Deployable(t.Context(), target)
	must(t, err)
	return Input{Deployable: deployable, Copies: composefile.ReadCopies(Sources(deployable), MaxData), DigestKey: []byte("key")}
}

func translated(t failer, in Input) *Manifest {
	t.Helper()
	m := Translate(in)
	if m.Refused() {
		t.Fatalf("refused: %v", m.Notices)
	}
	return m
}

func refs(m *Manifest) string {
	var names []string
	for _, o := range m.Objects() {
		names = append(names, RefOf(o).String())
	}
	return strings.Join(names, " ")
}

// find returns the first object whose KIND/NAME starts with a text.
func find(t failer, m *Manifest, ref string) Object {
	t.Helper()
	objects := m.Objects()
	i := slices.IndexFunc(objects, func(o Object) bool {
		return RefOf(o).String() == ref || strings.HasSuffix(ref, "-") && strings.HasPrefix(RefOf(o).String(), ref)
	})
	if i < 0 {
		t.Fatalf("no %s among %s", ref, refs(m))
	}
	return objects[i]
}

func podOf(t failer, m *Manifest, service string) *corev1.PodTemplateSpec {
	t.Helper()
	i := slices.IndexFunc(m.Services, func(s *Service) bool { return s.Name == service })
	if i < 0 {
		t.Fatalf("no service %s", service)
	}
	return TemplateOf(m.Services[i].Workload)
}

// has checks that a value, as it is printed, holds all that some YAML does. A null stands for an absent key.
func has(t failer, value any, want string) {
	t.Helper()
	var got, wanted any
	if o, ok := value.(Object); ok {
		value = readable(o)
	}
	data, err := json.Marshal(value)
	must(t, err)
	must(t, json.Unmarshal(data, &got))
	must(t, yaml.Unmarshal([]byte(want), &wanted))
	if !holds(got, wanted) {
		t.Fatalf("want %s\n  in %s", want, data)
	}
}

func holds(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		object, ok := got.(map[string]any)
		return ok && !slices.ContainsFunc(sortedKeys(want), func(key string) bool { return !holds(object[key], want[key]) })
	case []any:
		list, ok := got.([]any)
		return ok && slices.EqualFunc(list, want, holds)
	}
	return got == want
}

func yamlOf(t failer, m *Manifest) string {
	t.Helper()
	out, err := YAML(m.Objects())
	must(t, err)
	return string(out)
}

func noticeAt(m *Manifest, field string) stack.Notice {
	for _, n := range m.Notices {
		if n.Field == field {
			return n
		}
	}
	return stack.Notice{}
}
