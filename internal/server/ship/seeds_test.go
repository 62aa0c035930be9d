package ship

import (
	"os"
	"path/filepath"
	"slices"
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
