package image

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
)

// checkout is a project with one build, in a folder of its own.
type checkout struct {
	*testing.T
	dir     string
	service *stack.Service
	build   *types.BuildConfig
	bases   map[string]string
}

func newCheckout(t *testing.T) *checkout {
	c := &checkout{T: t, dir: t.TempDir(), service: &stack.Service{Name: "api"}, bases: map[string]string{"base": "one"}}
	for name, content := range map[string]string{
		"api.Dockerfile":    "FROM scratch",
		"api/.dockerignore": "# comment\n*.log\ncache\n!cache/*/kept\n",
		"api/main.go":       "package main",
		"api/cache/a/kept":  "kept",
		"lib/.dockerignore": "tmp",
		"lib/lib.go":        "package lib",
		"oci/index.json":    "{}",
	} {
		c.write(name, content)
	}
	c.must(os.Symlink("main.go", c.path("api/link")))
	c.build = &types.BuildConfig{
		Context: c.path("api"), Dockerfile: "../api.Dockerfile", SSH: types.SSHConfig{{ID: "key", Path: c.path("key")}},
		AdditionalContexts: types.Mapping{"lib": c.path("lib"), "base": "service:base", "tool": "docker-image://tool:1", "oci": "oci-layout://" + c.path("oci") + ":v1"},
	}
	c.service.Compose.Build = c.build
	return c
}

func (c *checkout) path(name string) string { return filepath.Join(c.dir, name) }

func (c *checkout) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c *checkout) write(name, content string) {
	c.must(os.MkdirAll(filepath.Dir(c.path(name)), 0o755))
	c.must(os.WriteFile(c.path(name), []byte(content), 0o644))
}

func (c *checkout) fingerprint() (string, error) {
	return Fingerprint(stack.Project{Name: "shop", Dir: c.dir}, c.service, c.bases)
}

func TestFingerprint(t *testing.T) {
	// Clusters hold fingerprints, so another value would have every image built again.
	const golden = "1:bccc5569bbfcd9227a015c210825e8c8"
	for _, test := range []struct {
		name    string
		changes bool
		edit    func(*checkout)
	}{
		{"another checkout", false, func(*checkout) {}},
		{"a time", false, func(c *checkout) { c.must(os.Chtimes(c.path("api/main.go"), time.Time{}, time.Unix(1, 0))) }},
		{"another umask", false, func(c *checkout) { c.must(os.Chmod(c.path("api/main.go"), 0o600)) }},
		{"an ignored file", false, func(c *checkout) { c.write("api/debug.log", "") }},
		{"an ignored folder", false, func(c *checkout) { c.write("api/cache/b/other", "") }},
		{"an ignored file of another context", false, func(c *checkout) { c.write("lib/tmp/x", "") }},
		{"a file outside", false, func(c *checkout) { c.write("README", "") }},
		{"a cache", false, func(c *checkout) { c.build.CacheFrom = []string{"type=local,src=" + c.dir} }},
		{"a link to the context", false, func(c *checkout) {
			c.must(os.Rename(c.path("api"), c.path("moved")))
			c.must(os.Symlink("moved", c.path("api")))
		}},

		{"content", true, func(c *checkout) { c.write("api/main.go", "package other") }},
		{"a name", true, func(c *checkout) { c.must(os.Rename(c.path("api/main.go"), c.path("api/mail.go"))) }},
		{"an empty folder", true, func(c *checkout) { c.must(os.Mkdir(c.path("api/empty"), 0o755)) }},
		{"an executable bit", true, func(c *checkout) { c.must(os.Chmod(c.path("api/main.go"), 0o755)) }},
		{"a link", true, func(c *checkout) {
			c.must(os.Remove(c.path("api/link")))
			c.must(os.Symlink("nowhere", c.path("api/link")))
		}},
		{"a file that is ignored only at the top", true, func(c *checkout) { c.write("api/cache.d/debug.log", "") }},
		{"a file that is taken back", true, func(c *checkout) { c.write("api/cache/a/kept", "changed") }},
		{"the Dockerfile's own ignore file", true, func(c *checkout) { c.write("api.Dockerfile.dockerignore", "main.go") }},
		{"the Dockerfile", true, func(c *checkout) { c.write("api.Dockerfile", "FROM busybox") }},
		{"an argument", true, func(c *checkout) { c.build.Args = types.NewMappingWithEquals([]string{"A=1"}) }},
		{"the stage", true, func(c *checkout) { c.build.Target = "test" }},
		{"the platform", true, func(c *checkout) { c.service.Compose.Platform = "linux/arm64" }},
		{"another context", true, func(c *checkout) { c.write("lib/lib.go", "package other") }},
		{"an image as a context", true, func(c *checkout) { c.build.AdditionalContexts["tool"] = "docker-image://tool:2" }},
		{"a layout", true, func(c *checkout) { c.write("oci/index.json", "{ }") }},
		{"a base", true, func(c *checkout) { c.bases["base"] = "two" }},
		{"a remote context", true, func(c *checkout) { c.build.Context = "https://example.com/api.git#v2" }},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := newCheckout(t)
			test.edit(c)
			context := c.build.Context
			got, err := c.fingerprint()
			if err != nil || (got != golden) != test.changes {
				t.Errorf("got %s, %v; it should differ from %s: %t", got, err, golden, test.changes)
			}
			if c.build.Context != context || c.build.AdditionalContexts["lib"] != c.path("lib") {
				t.Errorf("the service was changed: %+v", c.build)
			}
		})
	}
}

func TestFingerprintNamesWhatItCannotRead(t *testing.T) {
	for want, edit := range map[string]func(*checkout){
		"api.Dockerfile":          func(c *checkout) { c.must(os.Remove(c.path("api.Dockerfile"))) },
		"additional_contexts.lib": func(c *checkout) { c.must(os.RemoveAll(c.path("lib"))) },
		"api/.dockerignore":       func(c *checkout) { c.write("api/.dockerignore", "[") },
	} {
		c := newCheckout(t)
		edit(c)
		if _, err := c.fingerprint(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a word of %s", err, want)
		}
	}
}
