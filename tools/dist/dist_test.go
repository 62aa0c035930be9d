package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"tutti/internal/cli"
)

var candidate = release{version: "1.2.3-rc.1", maintainer: "Maintainers <maintainers@example.com>", time: time.Unix(1e9, 0).UTC(), root: "../.."}

// shell runs a script in dir, if the machine has the program that it is about.
func shell(t *testing.T, dir, program, script string) string {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		t.Skip("needs the program " + program)
	}
	command := exec.Command("sh", "-ec", script)
	command.Dir = dir
	out, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func holds(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("want %q in:\n%.3000s", want, text)
		}
	}
}

func writeAll(t *testing.T, files []file) (dir string) {
	t.Helper()
	dir = t.TempDir()
	for _, f := range files {
		if err := os.WriteFile(filepath.Join(dir, f.path), f.data, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestPackagesOpenWithTheSystemsTools(t *testing.T) {
	pack := func() []file {
		files, err := candidate.pack(platform{"linux", runtime.GOARCH}, []byte("#!/bin/sh\necho it runs\n"))
		if err != nil {
			t.Fatal(err)
		}
		return append(files, file{path: "SHA256SUMS", data: checksums(files)})
	}
	files := pack()
	if again := pack(); !bytes.Equal(checksums(files), checksums(again)) {
		t.Errorf("two runs differ:\n%s\n%s", checksums(files), checksums(again))
	}
	dir := writeAll(t, files)

	t.Run("checksums", func(t *testing.T) {
		holds(t, shell(t, dir, "sha256sum", "sha256sum -c SHA256SUMS"), ".tar.gz: OK", ".deb: OK")
	})
	t.Run("archive", func(t *testing.T) {
		holds(t, shell(t, dir, "tar", "tar -xzf *.tar.gz; cd tutti_1.2.3-rc.1_linux_*/; ./tutti; find . -type f; cat LICENCES.txt"),
			"it runs", "man/man1/tutti-daemon-install.1", "completions/zsh/_tutti", "examples/metronome/compose.yaml", "docs/reference/commands.md",
			"\nGo\n", "github.com/spf13/cobra v1.", "modernc.org/sqlite v1.", "Preact", "Apache License")
	})
	t.Run("deb", func(t *testing.T) {
		holds(t, shell(t, dir, "dpkg-deb", `dpkg-deb -R *.deb root; dpkg-deb -f *.deb; dpkg-deb -c *.deb; cd root; md5sum -c --quiet DEBIAN/md5sums; usr/bin/tutti
			gzip -dc usr/share/man/man1/tutti-up.1.gz`),
			"Version: 1.2.3~rc.1", "Architecture: "+runtime.GOARCH, "-rwxr-xr-x root/root", "it runs", `\-\-remove\-orphans`, "./usr/share/doc/tutti/copyright",
			"./usr/share/bash-completion/completions/tutti", "./usr/share/zsh/vendor-completions/_tutti", "./usr/share/fish/vendor_completions.d/tutti.fish")
	})
}

func TestManualPagesAreSoundRoff(t *testing.T) {
	dir := writeAll(t, candidate.pages(cli.Commands()))
	if _, err := os.Stat(filepath.Join(dir, "tutti-keeper.1")); err == nil {
		t.Error("a hidden command has a page")
	}
	if complaints := shell(t, dir, "groff", "groff -man -ww -z -Tutf8 *.1"); complaints != "" {
		t.Error(complaints)
	}
	holds(t, shell(t, dir, "groff", "groff -man -Tutf8 -P-cbu tutti.1 tutti-completion.1"), "-p, --project-name string", "tutti-up(1)", "> ~/.config/fish/")
}

func TestAModuleWithNoLicenceIsNotShipped(t *testing.T) {
	if texts, err := licencesIn([]string{writeAll(t, []file{{path: "license.go", data: []byte("package x")}})}); err == nil {
		t.Errorf("got %q", texts)
	}
}
