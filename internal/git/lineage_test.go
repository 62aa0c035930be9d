package git

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"
)

func TestEverySpellingOfARemoteIsOneRepository(t *testing.T) {
	for want, addresses := range map[string][]string{
		"acme/shop": {
			"git@github.com:acme/shop.git", "work-alias:Acme/Shop", "https://ci:secret@github.com/acme/shop/", "ssh://git@host:7999/acme/shop.git",
			"https://host/scm/acme/shop.git?token=secret", "https://dev.azure.com/org/acme/_git/shop", "git@ssh.dev.azure.com:v3/org/acme/shop",
		},
		"shop": {"host:shop.git", "https://secret@host/shop"},
		"":     {"/srv/shop.git", "../a:b", "file:///srv/shop.git", "https://ci:se%cret@host/shop"},
	} {
		for _, address := range addresses {
			if got := repositoryAt(address); got != want {
				t.Errorf("%s is %q, want %q", address, got, want)
			}
		}
	}
}

func TestALineageHasOnlyWhatAClonesHistoryShows(t *testing.T) {
	dir := t.TempDir()
	p := Program{Env: []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "GIT_CEILING_DIRECTORIES=" + filepath.Dir(dir)}, Timeout: time.Minute}
	run := func(args ...string) string {
		t.Helper()
		out, err := p.Line(t.Context(), append([]string{"-C", dir, "-c", "user.name=a", "-c", "user.email=a@a.test"}, args...)...)
		if err != nil {
			t.Fatal(err)
		}
		return out
	}
	for _, folder := range []string{"full/app", "full/untracked"} {
		if err := os.MkdirAll(filepath.Join(dir, folder), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.WriteFile(filepath.Join(dir, "full/app/compose.yaml"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	run("init", "full")
	run("-C", "full", "remote", "add", "origin", "git@host.test:acme/shop.git")
	run("-C", "full", "add", ".")
	run("-C", "full", "commit", "-m", "first")
	root := run("-C", "full", "rev-parse", "HEAD")
	run("-C", "full", "commit", "--allow-empty", "-m", "second")
	run("clone", "--depth=1", "file://"+dir+"/full", "shallow")
	for folder, want := range map[string]*Lineage{
		"full/app": {Path: "app", Remotes: []string{"acme/shop"}, Roots: []string{root}}, "shallow": {Path: "."}, "full/untracked": nil, ".": nil,
	} {
		if got, known := p.Lineage(t.Context(), filepath.Join(dir, folder)); known != (want != nil) || known && !reflect.DeepEqual(&got, want) {
			t.Errorf("%s: got %+v and %v, want %+v", folder, got, known, want)
		}
	}
}
