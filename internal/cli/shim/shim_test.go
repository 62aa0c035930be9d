package shim

import (
	"os"
	"path/filepath"
	"testing"
)

func newShim(t *testing.T) Shim {
	s := Shim{Dir: filepath.Join(t.TempDir(), "cli-plugins"), Program: filepath.Join(t.TempDir(), "tutti-dev")}
	write(t, s.Program, "tutti")
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(content), 0o755))
}

// holds checks what is reached at the link's place and at the backup's.
func holds(t *testing.T, s Shim, want, wantBackup string) {
	t.Helper()
	got, _ := os.ReadFile(s.Path())
	backup, _ := os.ReadFile(s.Backup())
	if string(got) != want || string(backup) != wantBackup {
		t.Fatalf("it holds %q with the backup %q, want %q with %q", got, backup, want, wantBackup)
	}
}

func installTwice(t *testing.T, s Shim) {
	t.Helper()
	for range 2 {
		_, err := s.Install()
		must(t, err)
	}
}

func uninstallTwice(t *testing.T, s Shim) {
	t.Helper()
	for range 2 {
		_, _, err := s.Uninstall()
		must(t, err)
	}
}

func TestLinkComesAndGoes(t *testing.T) {
	s := newShim(t)
	installTwice(t, s)
	holds(t, s, "tutti", "")
	uninstallTwice(t, s)
	holds(t, s, "", "")

	must(t, os.Symlink("/moved/tutti", s.Path()))
	installTwice(t, s)
	uninstallTwice(t, s)
	if left, _ := os.ReadDir(s.Dir); len(left) > 0 {
		t.Errorf("the link of a tutti that has moved is kept as %s", left[0].Name())
	}
}

func TestComposeComesBack(t *testing.T) {
	for name, place := range map[string]func(*testing.T, Shim){
		"a file": func(t *testing.T, s Shim) { write(t, s.Path(), "compose") },
		"a link, as Docker Desktop makes": func(t *testing.T, s Shim) {
			write(t, filepath.Join(s.Dir, "app", Name), "compose")
			must(t, os.Symlink(filepath.Join("app", Name), s.Path()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShim(t)
			place(t, s)
			installTwice(t, s)
			holds(t, s, "tutti", "compose")
			uninstallTwice(t, s)
			holds(t, s, "compose", "")
		})
	}
}

func TestComposeThatHasReplacedTheLinkIsNotOverwritten(t *testing.T) {
	s := newShim(t)
	write(t, s.Path(), "newer")
	write(t, s.Backup(), "older")
	if _, err := s.Install(); err == nil {
		t.Error("there is no error")
	}
	uninstallTwice(t, s)
	holds(t, s, "newer", "older")
}

func TestProgramDoesNotReplaceItself(t *testing.T) {
	s := newShim(t)
	s.Program = s.Path()
	write(t, s.Program, "tutti")
	if _, err := s.Install(); err == nil {
		t.Error("there is no error")
	}
	holds(t, s, "tutti", "")
}
