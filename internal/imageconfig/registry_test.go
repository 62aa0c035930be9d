package imageconfig

import (
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestRead(t *testing.T) {
	inner := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user+":"+password != "me:right" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		inner.ServeHTTP(w, r)
	}))
	defer server.Close()
	host := strings.TrimPrefix(server.URL, "http://")
	variant := func(system, arch string, config v1.Config) mutate.IndexAddendum {
		return mutate.IndexAddendum{Add: must(mutate.Config(empty.Image, config)), Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: system, Architecture: arch}}}
	}
	index := mutate.AppendManifests(empty.Index,
		variant("unknown", "unknown", v1.Config{}),
		variant("linux", "arm64", v1.Config{User: "app", Entrypoint: []string{"start"}, Cmd: []string{"-v"}, Volumes: map[string]struct{}{"/b/": {}, "a": {}, "/b": {}}}),
		variant("linux", "riscv64", v1.Config{User: "0:0"}))
	if err := remote.WriteIndex(must(name.ParseReference(host+"/library/db:1")), index, remote.WithAuth(&authn.Basic{Username: "me", Password: "right"})); err != nil {
		t.Fatal(err)
	}
	// A pull secret with a stale login, a right one, and one that is for another registry.
	secret := `{"auths": {"` + host + `": {"username": "me", "password": "stale"}, "http://` + host + `/v2/": {"auth": "bWU6cmlnaHQ="}, "127.0.0.1:1": {"auth": "bWU6cmlnaHQ="}}}`
	if logins := LoginsIn([]byte(secret), host+"/db"); len(logins) != 2 {
		t.Fatalf("the logins for the registry: %+v", logins)
	}
	r := Registries{Env: []string{"TUTTI_HUB_MIRROR=" + host}, Logins: func(_ context.Context, image string) []Login { return LoginsIn([]byte(secret), image) }}
	arm := Config{Volumes: []string{"/a", "/b"}, User: "app", Entrypoint: []string{"start"}, Cmd: []string{"-v"}}
	for _, c := range []struct {
		image, platform string
		want            Config
		fails           bool
	}{
		{image: host + "/library/db:1", want: arm},
		{image: "db:1", platform: "linux/riscv64"},
		{image: "docker.io/library/db@" + must(index.Digest()).String(), want: arm},
		{image: "db:1", platform: "linux/s390x", fails: true},
		{image: "db:2", fails: true},
	} {
		if got, err := r.Read(t.Context(), c.image, c.platform); (err != nil) != c.fails || !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s for %q: got %+v and the error %v", c.image, c.platform, got, err)
		}
	}
}
