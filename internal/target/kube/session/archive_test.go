package session

import (
	"archive/tar"
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/moby/go-archive"
)

// receive copies an archive to the new name `copy` in an empty folder, and lists that folder.
func receive(t *testing.T, root string, entries ...tar.Header) (paths []string, err error) {
	t.Helper()
	var packed bytes.Buffer
	writer := tar.NewWriter(&packed)
	for _, entry := range entries {
		entry.Mode = 0o4755
		if err := writer.WriteHeader(&entry); err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	tree := &tree{root: root, name: "data", isDir: root == ".", seen: map[string]byte{}}
	err = archive.CopyTo(rewrite(&packed, tree.admit), archive.CopyInfo{Path: "data", Exists: true, IsDir: tree.isDir}, filepath.Join(dir, "copy"))
	if walkErr := fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if info, _ := entry.Info(); info.Mode()&fs.ModeSetuid != 0 {
			t.Errorf("%s has kept its setuid bit", path)
		}
		paths = append(paths, path)
		return err
	}); walkErr != nil {
		t.Fatal(walkErr)
	}
	return paths[1:], err
}

func folder(name string) tar.Header { return tar.Header{Name: name, Typeflag: tar.TypeDir} }
func file(name string) tar.Header   { return tar.Header{Name: name, Typeflag: tar.TypeReg} }

func link(kind byte, name, to string) tar.Header {
	return tar.Header{Name: name, Typeflag: kind, Linkname: to}
}

func TestAFolderArrivesUnderItsNewName(t *testing.T) {
	got, err := receive(t, ".", folder("././"), folder("././sub/"), file("././sub/a"), link(tar.TypeLink, "././hard", "././sub/a"),
		link(tar.TypeSymlink, "././soft", "/etc"), tar.Header{Name: "././pipe", Typeflag: tar.TypeFifo})
	if want := []string{"copy", "copy/hard", "copy/soft", "copy/sub", "copy/sub/a"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v (%v), want %v", got, err, want)
	}
}

func TestNothingLandsBesideTheDestination(t *testing.T) {
	for name, c := range map[string]struct {
		root    string
		entries []tar.Header
	}{
		"a path upwards":        {".", []tar.Header{folder("."), file("../beside")}},
		"an absolute path":      {".", []tar.Header{folder("."), file("/beside")}},
		"through a link":        {".", []tar.Header{folder("."), link(tar.TypeSymlink, "up", ".."), file("up/beside")}},
		"a folder, then a link": {".", []tar.Header{folder("."), folder("up"), link(tar.TypeSymlink, "up", ".."), file("up/beside")}},
		"a hard link outwards":  {".", []tar.Header{folder("."), link(tar.TypeLink, "hard", "../beside")}},
		"a link for the folder": {".", []tar.Header{link(tar.TypeSymlink, ".", "."), file("beside")}},
		"a second file":         {"data", []tar.Header{file("data"), file("beside")}},
		"beneath a linked file": {"data", []tar.Header{link(tar.TypeSymlink, "data", "."), file("data/beside")}},
	} {
		got, err := receive(t, c.root, c.entries...)
		if err == nil || !strings.Contains(err.Error(), "no part of what was asked for") || slices.Contains(got, "beside") {
			t.Errorf("%s: got %v and the error %v", name, got, err)
		}
	}
}
