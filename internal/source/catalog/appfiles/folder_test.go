package appfiles

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

type files = map[string]string

func write(t *testing.T, folder string, content files) string {
	t.Helper()
	for name, text := range content {
		path := filepath.Join(folder, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return folder
}

func fetch(t *testing.T, into Folder, source string) error {
	t.Helper()
	list, err := Scan(source)
	if err != nil {
		t.Fatal(err)
	}
	return into.Fetch(source, list.Digest(nil), true, func(string) {})
}

func expect(t *testing.T, folder string, want files) {
	t.Helper()
	list, err := Scan(folder)
	got := files{}
	for _, file := range list {
		if content, err := os.ReadFile(file.path); err == nil {
			got[file.Name] = string(content)
		}
	}
	if err != nil || !maps.Equal(got, want) {
		t.Fatalf("%s holds %v (%v), want %v", folder, got, err, want)
	}
}

func TestAnUpdateLosesNothingThatTheInstanceWrote(t *testing.T) {
	folder := Folder(t.TempDir())
	if err := fetch(t, folder, write(t, t.TempDir(), files{"run": "1", "seed": "1", "both": "1", "gone": "1", "used": "1", "data/empty": "", "shape": "1"})); err != nil {
		t.Fatal(err)
	}
	write(t, folder.Work(), files{"seed": "mine", "both": "mine", "used": "mine", "data/rows": "mine"})
	second := files{"run": "2", "seed": "1", "both": "2", "shape/inner": "2"}
	for range 2 {
		if err := fetch(t, folder, write(t, t.TempDir(), second)); err != nil {
			t.Fatal(err)
		}
		expect(t, folder.Source(), second)
		expect(t, folder.Work(), files{"run": "2", "seed": "mine", "both": "2", "both.before-update": "mine", "used": "mine", "data/rows": "mine", "shape/inner": "2"})
	}
	if info, err := os.Stat(filepath.Join(folder.Work(), "run")); err != nil || info.Mode().Perm() != 0o644 {
		t.Fatalf("a container's user cannot read the copy: %v, %v", info, err)
	}
}

func TestEachUpdateSetsAFileAsideUnderItsOwnName(t *testing.T) {
	folder := Folder(t.TempDir())
	for _, version := range []string{"1", "2", "3"} {
		if err := fetch(t, folder, write(t, t.TempDir(), files{"db": version})); err != nil {
			t.Fatal(err)
		}
		write(t, folder.Work(), files{"db": "rows " + version})
	}
	expect(t, folder.Work(), files{"db": "rows 3", "db.before-update": "rows 1", "db.before-update.2": "rows 2"})
}

func TestAnUpdateFollowsNoLinkThatTheInstanceLeft(t *testing.T) {
	folder, outside := Folder(t.TempDir()), write(t, t.TempDir(), files{"file": "mine"})
	if err := fetch(t, folder, write(t, t.TempDir(), files{"sub/file": "1"})); err != nil {
		t.Fatal(err)
	}
	sub := filepath.Join(folder.Work(), "sub")
	if os.RemoveAll(sub) != nil || os.Symlink(outside, sub) != nil {
		t.Fatal("cannot plant the link")
	}
	if err := fetch(t, folder, write(t, t.TempDir(), files{"sub/file": "2"})); err == nil {
		t.Error("the update went through the link")
	}
	if err := folder.Remove(); err != nil {
		t.Fatal(err)
	}
	expect(t, outside, files{"file": "mine"})
}

func TestWhatWasConsentedToIsWhatIsFetched(t *testing.T) {
	folder, source := Folder(t.TempDir()), write(t, t.TempDir(), files{"run": "1"})
	list, _ := Scan(source)
	write(t, source, files{"run": "2"})
	if err := folder.Fetch(source, list.Digest(nil), true, func(string) {}); err == nil || !strings.Contains(err.Error(), "has changed") {
		t.Fatalf("got %v", err)
	}
	if _, err := os.Stat(folder.Work()); err == nil {
		t.Fatal("the project folder was made")
	}
}
