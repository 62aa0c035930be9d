package wire

import (
	"slices"
	"strings"
	"testing"
	"unicode"

	"tutti/internal/stack"
)

func withoutSpace(s string) string { return strings.Join(strings.FieldsFunc(s, unicode.IsSpace), "") }

func FuzzReferences(f *testing.F) {
	for _, seed := range []string{
		"", "plain", "{{api.url}}/v1", `{"db":{{ db.port }}}`, "{{{api.v2.http.host}}", "{{api.admin.port}}{{db.url}}",
		"{{api.url", "{{}}", "{{api}}", "{{apy.url}}", "{{ .Name }}", "{{api.a} }}", "{{api.{{db.url}}}}",
	} {
		f.Add(seed)
	}
	spec := &stack.Service{Tutti: stack.Extension{Endpoints: map[string]stack.Endpoint{"http": {}, "admin": {}}}}
	f.Fuzz(func(t *testing.T, written string) {
		template, err := Parse(written, names)
		if err != nil {
			if template != nil || !strings.Contains(err.Error(), "{{") {
				t.Fatalf("got %#v, with an error that should quote the reference: %v", template, err)
			}
			return
		}
		var again strings.Builder
		for _, part := range template {
			again.WriteString(part.String())
			if part.Name == "" {
				if part.Text == "" || !strings.Contains(written, part.Text) {
					t.Fatalf("the text %q was not written", part.Text)
				}
				continue
			}
			if !slices.Contains(names, part.Name) || part.Path == "" || part.Text != "" {
				t.Fatalf("%#v is no reference", part)
			}
			sound := slices.Contains([]string{"http.url", "http.host", "http.port", "admin.url", "admin.host", "admin.port"}, part.Path)
			if err := Check(part, spec); sound != (err == nil) || err != nil && !strings.HasPrefix(err.Error(), part.String()+": ") {
				t.Fatalf("%s: got %v", part, err)
			}
		}
		if withoutSpace(again.String()) != withoutSpace(written) {
			t.Fatalf("it became %q", again.String())
		}
	})
}
