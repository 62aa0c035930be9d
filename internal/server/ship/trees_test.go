package ship

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func sameTree(t testingT, local, remote string) {
	t.Helper()
	if diff := cmp.Diff(describe(t, local), describe(t, remote)); diff != "" {
		t.Fatalf("the server's tree differs (-laptop +server):\n%s", diff)
	}
}

// drawEntry makes a file, a link or a folder. Names and contents are few, so that trees share them.
func drawEntry(t *rapid.T, path string, depth int) {
	kind := rapid.SampledFrom([]string{"folder", "file", "link"}[:min(3, 2+depth)]).Draw(t, "kind")
	switch {
	case kind == "link":
		must(t, os.Symlink(rapid.SampledFrom([]string{"a", "..", "../../x", "/nowhere", "%\n"}).Draw(t, "target"), path))
	case kind == "file" || depth == 3:
		write(t, path, noise(rapid.ByteMax(2).Draw(t, "seed"), rapid.SampledFrom([]int{0, 1, 5000}).Draw(t, "size")))
		must(t, os.Chmod(path, rapid.SampledFrom([]fs.FileMode{0o644, 0o600, 0o755, 0o444}).Draw(t, "mode")))
	default:
		must(t, os.Mkdir(path, 0o700))
		pool := rapid.SampledFrom([]string{"a", "a b", "é", "%2F", "\n", "..a", draftName, strings.Repeat("n", 200)})
		for _, name := range rapid.SliceOfNDistinct(pool, 0, 3, rapid.ID).Draw(t, "names") {
			drawEntry(t, filepath.Join(path, name), depth+1)
		}
		must(t, os.Chmod(path, rapid.SampledFrom([]fs.FileMode{0o755, 0o700, 0o555, 0o777 | fs.ModeSticky}).Draw(t, "mode")))
	}
}

func TestAnyTreeArrivesAsItIsAndLeavesTheLastOneAlone(t *testing.T) {
	server := newServer(t)
	var last []string
	rapid.Check(t, func(rt *rapid.T) {
		local := filepath.Join(tempDir(t), "tree")
		drawEntry(rt, local, 0)
		c := server.command(t)
		tree := c.tree(rt, local)
		must(rt, c.Send(t.Context(), Payload{Trees: []*Tree{tree, tree}}))
		c.end()
		remote := TreePath(server.dir, tree.Digest)
		server.prune(t, append(last, remote)...)
		if sameTree(rt, local, remote); last != nil {
			sameTree(rt, last[0], last[1])
		}
		last = []string{local, remote}
	})
}

func TestATreesDigestIsFixed(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Chmod(write(t, filepath.Join(dir, "a"), []byte("one\n")), 0o640))
	must(t, errors.Join(os.Chmod(dir, 0o755), os.Symlink("a", filepath.Join(dir, "b")), syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600)))
	link := filepath.Join(t.TempDir(), "link")
	must(t, os.Symlink(dir, link))
	c := newServer(t).command(t)
	if got, want := c.tree(t, link).Digest, "16e22e7cbe3ac51f3c0a9fbdd5e6186b6264f335c4f32403e79bab34939e4930"; got != want {
		t.Errorf("the digest is %s, not %s: an upgrade would restart services", got, want)
	}
	if _, err := c.Tree(filepath.Join(dir, "pipe")); !errors.Is(err, ErrSpecialFile) {
		t.Errorf("a pipe gave %v", err)
	}
}

func TestANameNeedNotBeUTF8(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "caf\xe9"), nil, 0o644); err != nil {
		t.Skip("this file system takes only UTF-8")
	}
	sameTree(t, dir, newServer(t).command(t).sendTree(t, dir))
}

func TestAnEditInALargeFolderCostsThatFile(t *testing.T) {
	server, dir := newServer(t), t.TempDir()
	for i := range 1000 {
		write(t, filepath.Join(dir, fmt.Sprint(i%10), fmt.Sprint(i)), noise(byte(i%50), 2000))
	}
	write(t, filepath.Join(dir, "large"), noise(1, 1<<20))
	first := server.command(t).sendTree(t, dir)

	write(t, filepath.Join(dir, "3", "503"), noise(99, 3000))
	must(t, os.Rename(filepath.Join(dir, "large"), filepath.Join(dir, "larger")))
	c := server.command(t)
	second := c.sendTree(t, dir)
	if sameTree(t, dir, second); c.bytes.Load() > 15_000 {
		t.Errorf("an edit of 3000 bytes sent %d", c.bytes.Load())
	}
	before, _ := os.Stat(filepath.Join(first, "large"))
	if after, _ := os.Stat(filepath.Join(second, "larger")); !os.SameFile(before, after) {
		t.Error("the two revisions do not share the large file")
	}
}

func TestNothingToDoIsOneRoundTrip(t *testing.T) {
	server, dir := newServer(t), t.TempDir()
	for _, wantMissing := range []bool{true, false} {
		c := server.command(t)
		payload := Payload{
			Trees: []*Tree{c.tree(t, write(t, filepath.Join(dir, "a"), []byte("a"))), c.tree(t, write(t, filepath.Join(dir, "b"), nil))},
			Seeds: []Seed{{dir, "data"}},
		}
		must(t, c.Send(t.Context(), payload))
		if got := c.requests.Load(); wantMissing && got != 3 || !wantMissing && got != 1 {
			t.Errorf("%d round trips, with something missing: %t", got, wantMissing)
		}
	}
}

func TestTheFoldersAboveATreeArePrivate(t *testing.T) {
	server := newServer(t)
	must(t, os.Mkdir(server.dir, 0o755))
	remote := server.command(t).sendTree(t, write(t, filepath.Join(t.TempDir(), "secret"), []byte("hunter2")))
	for _, dir := range []string{server.dir, filepath.Dir(remote)} {
		if mode := describe(t, dir)[""]; mode != "drwx------" {
			t.Errorf("%s has the mode %s", dir, mode)
		}
	}
}

func TestAContainersUserKeepsItsRights(t *testing.T) {
	user, other, root := owner{1000, 1000}, owner{1001, 1001}, owner{}
	for _, c := range []struct {
		laptop, server owner
		mode, rights   fs.FileMode
		want           access
	}{
		{user, user, 0o600, toRead, access{user, 0o600}},
		{user, root, 0o600, toRead, access{user, 0o600}},
		{user, other, 0o600, toRead, access{other, 0o644}},
		{user, other, 0o644, toRead, access{other, 0o644}},
		{user, other, fs.ModeDir | 0o700, toRead, access{other, 0o755}},
		{user, other, fs.ModeDir | 0o755, toWrite, access{other, 0o777}},
		{root, other, 0o600, toRead, access{other, 0o600}},
		{root, other, 0o640, toRead, access{other, 0o644}},
	} {
		if got := accessFor(entry{Mode: c.mode, UID: c.laptop.uid, GID: c.laptop.gid}, c.server, c.rights); got != c.want {
			t.Errorf("%v of %v gave %v on the server of %v, not %v", c.mode, c.laptop, got, c.server, c.want)
		}
	}
}

func TestAFileIsHashedOnlyIfItsStampIsNew(t *testing.T) {
	sender := &Sender{CacheDir: t.TempDir()}
	path := write(t, filepath.Join(t.TempDir(), "large"), noise(1, cachedFromSize))
	read := func() *Tree {
		tree, err := sender.Tree(path)
		must(t, err)
		return tree
	}
	// A false digest in the cache shows whether that is used.
	planted := read()
	planted.manifest[0].Content.Sum = sum{1}
	cache := openStampCache(sender.CacheDir, planted.root)
	plant := func(age time.Duration) {
		cache.opened = time.Unix(0, planted.stamps[0].Changed).Add(age)
		cache.save(planted)
	}
	if plant(clockTick / 2); read().manifest[0].Content.Sum == (sum{1}) {
		t.Error("a file that could change again within the clock's tick was cached")
	}
	if plant(2 * clockTick); read().manifest[0].Content.Sum != (sum{1}) {
		t.Error("an unchanged file was hashed again")
	}

	// An edit that keeps the size and the time of modification.
	modified, edited := time.Unix(0, planted.stamps[0].Modified), noise(2, cachedFromSize)
	for again := true; again; again = read().stamps[0] == planted.stamps[0] {
		must(t, os.Chtimes(write(t, path, edited), modified, modified))
	}
	if plant(2 * clockTick); read().manifest[0].Content.Sum != sumOf(edited) {
		t.Error("an edit went unseen")
	}
}

func TestAFileThatChangesOnItsWayIsNotUsed(t *testing.T) {
	server := newServer(t)
	c := server.command(t)
	path := write(t, filepath.Join(t.TempDir(), "config"), []byte("before"))
	tree := c.tree(t, path)
	write(t, path, []byte("and after"))
	if err := c.Send(t.Context(), Payload{Trees: []*Tree{tree}}); err == nil || !strings.Contains(err.Error(), path+" changed") {
		t.Errorf("got %v", err)
	}
	if found := names(t, filepath.Join(server.dir, treesDir)); len(found) > 0 {
		t.Errorf("the server has %v", found)
	}
}

func TestAManifestCannotLeaveItsTree(t *testing.T) {
	server, outside := newServer(t), t.TempDir()
	top := entry{Path: ".", Mode: fs.ModeDir | 0o755}
	file := func(name string) entry {
		return entry{Path: rawPath(name), Mode: 0o644, Content: blob{Sum: sumOf(nil)}}
	}
	link := entry{Path: "link", Mode: fs.ModeSymlink, Target: rawPath(outside)}
	for name, m := range map[string]manifest{
		"a parent":        {top, file("../x")},
		"the parent":      {top, {Path: "..", Mode: top.Mode}, file("../x")},
		"absolute":        {top, file(outside + "/x")},
		"through a link":  {top, link, file("link/x")},
		"a link's name":   {top, link, {Path: "link", Mode: top.Mode}, file("link/x")},
		"a link as tree":  {{Path: ".", Mode: fs.ModeSymlink, Target: link.Target}},
		"a set-id bit":    {top, {Path: "x", Mode: fs.ModeSetuid | 0o755, Content: blob{Sum: sumOf(nil)}}},
		"no top":          {file("x")},
		"an unclean name": {top, file("./x")},
	} {
		c := server.command(t)
		d := &delivery{sender: c.Sender, sources: map[blob]source{}}
		chunks, err := d.offer(&Tree{manifest: m})
		must(t, err)
		d.sources[blob{Sum: sumOf(nil)}] = sectionSource(bytes.NewReader(nil), 0)
		for _, order := range []filesOrder{{Trees: []treeOrder{{m.digest(), chunks}}}, {Seeds: []seedOrder{{"data", chunks}}}} {
			if err := d.deliver(t.Context(), routeFiles, order); err == nil {
				t.Errorf("%s was accepted", name)
			}
		}
	}
	for _, dir := range []string{outside, server.seeds, filepath.Join(server.dir, treesDir)} {
		if found := names(t, dir); len(found) > 0 {
			t.Errorf("%s has %v", dir, found)
		}
	}
}
