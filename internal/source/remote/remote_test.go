package remote

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"tutti/internal/host/home"
	"tutti/internal/host/proc"
	"tutti/internal/target/gitops/gittest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newFetcher(t *testing.T) Fetcher {
	return Fetcher{Home: home.Dir(t.TempDir()), Env: proc.Env{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir()}}
}

// expect holds a fetched file's content, or else the error, against a text.
func expect(t *testing.T, f Fetcher, address, file, want string) {
	t.Helper()
	var got []byte
	_, named, err := f.Fetch(t.Context(), address)
	if err == nil {
		got, err = os.ReadFile(filepath.Join(named, file))
	}
	if err == nil && string(got) != want || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got %q and the error %v, want %q", address, got, err, want)
	}
}

func behindPassword(t *testing.T, handler http.Handler) *httptest.Server {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "hunter2" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server
}

func TestGit(t *testing.T) {
	f, root := newFetcher(t), t.TempDir()
	shell := func(script string) string {
		command := exec.Command("sh", "-ec", `cd app.git 2>/dev/null || { git init -qb main app.git; cd app.git; mkdir sub; git config user.name t; git config user.email t@t; }
			commit() { printf $1 > sub/v; git add .; git commit -qm $1; }; `+script)
		command.Dir, command.Env = root, f.Env
		out, err := command.Output()
		check(t, err)
		return strings.TrimSpace(string(out))
	}
	first := shell("commit one; git tag -am v1 v1; git branch a/main; git rev-parse HEAD; commit two")
	handler, err := gittest.Handler(root, nil)
	check(t, err)
	server := behindPassword(t, handler)
	url := strings.Replace(server.URL, "//", "//me:hunter2@", 1) + "/app.git"

	for address, want := range map[string]string{
		url + "#:sub": "two", url + "#main:sub": "two", url + "#v1:sub": "one", url + "#" + first + ":/sub": "one",
		url + "?tag=v1&subdir=sub&checksum=" + first[:8]: "one",
		url + "?branch=main&checksum=" + first:           "correct the checksum",
		url + "?branch=v1":                               "no branch or tag",
		url + "?ref=main#v1":                             "given twice",
		url + "#main:sub/../..":                          "leads out of the repository",
		server.URL + "/app.git":                          "cannot reach the repository",
		server.URL + "/compose.yaml":                     "neither a Git repository",
	} {
		expect(t, f, address, "v", want)
	}

	shell("commit three")
	cached := f
	cached.Cached = true
	expect(t, cached, url+"#main:sub", "v", "two")
	expect(t, f, url+"#main:sub", "v", "three")
	server.Close()
	expect(t, cached, url+"#main:sub", "v", "three")
	expect(t, f, url+"#"+first+":sub", "v", "one")
	expect(t, f, url+"#main:sub", "v", "cannot reach the repository")

	older, _, _ := cached.Fetch(t.Context(), url+"#"+first)
	newer, _, _ := cached.Fetch(t.Context(), url+"#main")
	if older == newer || !home.SameRemote(older, newer) || home.SameRemote(older, newer+"/sub") {
		t.Errorf("%s and %s should be two versions of one folder", older, newer)
	}
}

func TestOCI(t *testing.T) {
	f := newFetcher(t)
	server := behindPassword(t, registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	host := strings.TrimPrefix(server.URL, "http://")
	layer := func(kind types.MediaType, content string, annotations ...string) mutate.Addendum {
		added := mutate.Addendum{Layer: static.NewLayer([]byte(content), kind), Annotations: map[string]string{}}
		for i := 0; i < len(annotations); i += 2 {
			added.Annotations[annotations[i]] = annotations[i+1]
		}
		return added
	}
	push := func(tag string, what remote.Taggable) {
		ref, err := name.ParseReference(host + "/app:" + tag)
		check(t, err)
		check(t, remote.Push(ref, what, remote.WithAuth(&authn.Basic{Username: "me", Password: "hunter2"})))
	}
	publish := func(tag string, layers ...mutate.Addendum) v1.Image {
		image, err := mutate.Append(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), emptyConfigType), layers...)
		check(t, err)
		push(tag, image)
		return image
	}
	image := publish("v1", layer(composeFileType, "a"), layer(composeFileType, "b"), layer(envFileType, "A=1", envFileAnnotation, "x.env"),
		layer(composeFileType, "base", extendsAnnotation, "true", fileAnnotation, "base.yaml"))
	push("app", mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{ArtifactType: projectType}}))
	push("image", empty.Image)
	publish("env", layer(envFileType, "A=1", envFileAnnotation, "../x.env"))
	publish("base", layer(composeFileType, "a", extendsAnnotation, "true", fileAnnotation, "/x.yaml"))

	at := "oci://" + host + "/app"
	expect(t, f, at+":v1", "", "docker login "+host)
	config, _ := json.Marshal(map[string]any{"auths": map[string]any{host: map[string]string{"auth": base64.StdEncoding.EncodeToString([]byte("me:hunter2"))}}})
	check(t, home.ReplaceFile(filepath.Join(f.Env.Get("HOME"), ".docker", "config.json"), config))
	digest, err := image.Digest()
	check(t, err)
	for _, c := range [][3]string{
		{fmt.Sprint("@", digest), "compose.yaml", "a\n---\nb"}, {":v1", "x.env", "A=1"}, {":app", "base.yaml", "base"},
		{":image", "", "not a Compose project"}, {":none", "", "no such artefact"}, {":env", "", "no plain name"}, {":base", "", "no plain name"},
	} {
		expect(t, f, at+c[0], c[1], c[2])
	}
	f.Env = f.Env.With("COMPOSE_EXPERIMENTAL_OCI_REMOTE=false")
	expect(t, f, at+":v1", "", "turns such addresses off")
}

type answersAll struct{}

func (answersAll) RoundTrip(*http.Request) (*http.Response, error) { return nil, io.EOF }

func TestPlainHTTPIsOnlyForLoopbackAndInsecureRegistries(t *testing.T) {
	for url, allowed := range map[string]bool{"https://a.test": true, "http://127.0.0.1:1": true, "http://b.test:1": true, "http://a.test": false} {
		_, err := encrypted{answersAll{}, []string{"b.test:1"}}.RoundTrip(httptest.NewRequest(http.MethodGet, url, nil))
		if errors.Is(err, io.EOF) != allowed {
			t.Errorf("%s: %v", url, err)
		}
	}
}
