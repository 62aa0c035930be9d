package ship

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func TestASeedIsFilledOnceAndSharesNothing(t *testing.T) {
	server, local := newServer(t), t.TempDir()
	file := write(t, filepath.Join(local, "sub", "a"), []byte("first"))
	c := server.command(t)
	tree := c.sendTree(t, local)
	data := filepath.Join(server.seeds, "shop", "data")
	seeds := []Seed{{filepath.Join(local, "sub"), "shop/data/sub"}, {local, data}, {file, "shop/file"}, {filepath.Join(local, "none"), "shop/empty"}}
	must(t, c.Send(t.Context(), Payload{Seeds: seeds}))
	sameTree(t, local, data)
	sameTree(t, file, filepath.Join(server.seeds, "shop", "file"))
	if found := names(t, filepath.Join(server.seeds, "shop", "empty")); len(found) > 0 {
		t.Errorf("the seed of a missing path has %v", found)
	}

	write(t, filepath.Join(data, "sub", "a"), []byte("a container's"))
	sameTree(t, local, tree)
	want := describe(t, server.seeds)
	// Reading this would fail.
	pipe := filepath.Join(local, "pipe")
	must(t, syscall.Mkfifo(pipe, 0o600))
	must(t, c.Send(t.Context(), Payload{Seeds: []Seed{{pipe, data}}}))
	// As for a sender that was told, a moment ago, that they were missing.
	write(t, filepath.Join(local, "b"), []byte("second"))
	must(t, c.SendMissing(t.Context(), Payload{Seeds: append(seeds, Seed{local, "shop/empty"})}))
	c.end()
	server.prune(t)
	for name, line := range describe(t, server.seeds) {
		if want[name] != line {
			t.Errorf("%s is now %s", name, line)
		}
	}
	if found := names(t, server.seeds); !slices.Equal(found, []string{"shop"}) {
		t.Errorf("the root has %v", found)
	}
}

func TestAWiderSeedFillsOnlyWhatTheServerHasNeverHad(t *testing.T) {
	server, local := newServer(t), t.TempDir()
	for _, name := range []string{"a/edited", "a/deleted", "b/new", "deep/c/kept", "deep/new", "file", "new"} {
		write(t, filepath.Join(local, name), []byte("first"))
	}
	must(t, os.Chmod(filepath.Join(local, "deep"), 0o750))
	data := filepath.Join(server.seeds, "shop", "mounts", "data")
	send := func(paths ...string) {
		t.Helper()
		var seeds []Seed
		for _, path := range paths {
			seeds = append(seeds, Seed{filepath.Join(local, path), filepath.Join(data, path)})
		}
		must(t, server.command(t).Send(t.Context(), Payload{Seeds: seeds}))
	}
	send("a", "deep/c", "file", "only/there")
	write(t, filepath.Join(data, "a", "edited"), []byte("a container's"))
	must(t, os.Remove(filepath.Join(data, "a", "deleted")))
	write(t, filepath.Join(local, "file"), []byte("second"))
	write(t, filepath.Join(local, "deep", "c", "late"), []byte("second"))
	expect := func(want string) {
		t.Helper()
		var found []string
		must(t, fs.WalkDir(os.DirFS(data), ".", func(name string, d fs.DirEntry, err error) error {
			if content, _ := os.ReadFile(filepath.Join(data, name)); err == nil && !d.IsDir() {
				found = append(found, name+"="+string(content))
			}
			return err
		}))
		if got := strings.Join(found, " "); got != want {
			t.Errorf("the server has\n%s, and not\n%s", got, want)
		}
	}
	send(".", "deep")
	expect("a/edited=a container's b/new=first deep/c/kept=first deep/new=first file=first new=first")
	if info, err := os.Stat(filepath.Join(data, "deep")); err != nil || info.Mode().Perm() != 0o750 {
		t.Errorf("a folder that was only above a seed is %v, %v", info, err)
	}

	must(t, os.RemoveAll(filepath.Join(data, "b")))
	must(t, os.Remove(filepath.Join(data, "new")))
	send("b/inner")
	send(".", "b")
	expect("a/edited=a container's deep/c/kept=first deep/new=first file=first")
}

func TestASeedStaysBeneathItsRoot(t *testing.T) {
	server, outside := newServer(t), t.TempDir()
	must(t, os.Mkdir(server.seeds, 0o700))
	must(t, os.Symlink(outside, filepath.Join(server.seeds, "link")))
	for _, path := range []string{"", ".", "../x", "a/../../x", outside + "/x", "link/x", server.seeds, seedDraft} {
		if err := server.command(t).SendMissing(t.Context(), Payload{Seeds: []Seed{{t.TempDir(), path}}}); err == nil {
			t.Errorf("%q was accepted", path)
		}
	}
	if found := names(t, outside); len(found) > 0 {
		t.Errorf("outside the root there is %v", found)
	}
}
