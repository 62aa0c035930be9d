package filestore

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"tutti/internal/stack"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fileAt(t *testing.T, path string) stack.File {
	t.Helper()
	digest, err := Digest(path)
	must(t, err)
	return stack.File{Path: path, Digest: digest}
}

func put(t *testing.T, s Store, file stack.File) bool {
	t.Helper()
	added, err := s.Put(file)
	must(t, err)
	return added
}

func modeOf(t *testing.T, path string) fs.FileMode {
	t.Helper()
	info, err := os.Stat(path)
	must(t, err)
	return info.Mode().Perm()
}

func TestACopyOutlastsEditsAndFollowsAChmod(t *testing.T) {
	s, path := Store(filepath.Join(t.TempDir(), "files")), filepath.Join(t.TempDir(), "key")
	must(t, os.WriteFile(path, []byte("old"), 0o600))
	old := fileAt(t, path)
	if !put(t, s, old) || modeOf(t, s.Path(old)) != 0o600 || modeOf(t, string(s)) != 0o700 {
		t.Fatal("the copy is not new, or not private")
	}
	must(t, os.Chmod(path, 0o644))
	if put(t, s, old) || modeOf(t, s.Path(old)) != 0o644 {
		t.Fatal("a chmod made another copy, or did not reach this one")
	}
	must(t, os.WriteFile(path, []byte("new"), 0o644))
	now := fileAt(t, path)
	put(t, s, now)
	if content, _ := os.ReadFile(s.Path(old)); string(content) != "old" {
		t.Fatalf("the old copy holds %q", content)
	}
	must(t, s.Prune(map[string]bool{s.Path(now): true}))
	if s.Has(old) || !s.Has(now) {
		t.Fatal("the prune took the wrong copy")
	}
}

func TestAFolderIsCopiedWithItsLinksAndWithoutItsPipes(t *testing.T) {
	s, dir := Store(t.TempDir()), t.TempDir()
	must(t, os.MkdirAll(filepath.Join(dir, "v1", "sites"), 0o755))
	must(t, os.WriteFile(filepath.Join(dir, "v1", "sites", "a.conf"), []byte("a"), 0o644))
	must(t, os.Symlink("sites/a.conf", filepath.Join(dir, "v1", "default")))
	must(t, syscall.Mkfifo(filepath.Join(dir, "v1", "pipe"), 0o600))
	must(t, os.Symlink("v1", filepath.Join(dir, "current")))
	file := fileAt(t, filepath.Join(dir, "current"))
	put(t, s, file)
	must(t, os.RemoveAll(dir))
	if got := fileAt(t, s.Path(file)).Digest; got != file.Digest {
		t.Fatal("the copy differs from the folder")
	}
	if target, _ := os.Readlink(filepath.Join(s.Path(file), "default")); target != "sites/a.conf" {
		t.Fatalf("the link leads to %q", target)
	}
}

func TestWhatCannotBeCopiedLeavesNothing(t *testing.T) {
	for want, prepare := range map[string]func(path string) stack.File{
		"larger than 16 MiB": func(path string) stack.File {
			must(t, os.WriteFile(path, nil, 0o600))
			must(t, os.Truncate(path, MaxSize+1))
			return stack.File{Path: path}
		},
		"more than 1000 entries": func(path string) stack.File {
			must(t, os.Mkdir(path, 0o700))
			for i := range MaxEntries + 1 {
				must(t, os.WriteFile(filepath.Join(path, fmt.Sprint(i)), nil, 0o600))
			}
			return stack.File{Path: path}
		},
		"has changed since": func(path string) stack.File {
			must(t, os.WriteFile(path, []byte("read"), 0o600))
			defer func() { must(t, os.WriteFile(path, []byte("edited"), 0o600)) }()
			return fileAt(t, path)
		},
	} {
		s := Store(t.TempDir())
		if _, err := s.Put(prepare(filepath.Join(t.TempDir(), "source"))); err == nil || !strings.Contains(err.Error(), want) || !s.IsEmpty() {
			t.Errorf("got %v and an empty store = %t, want %q", err, s.IsEmpty(), want)
		}
	}
}
