// Command dist builds the archives and Debian packages of a release. It runs from the repository's root, and gives
// the same bytes for the same commit and Go.
package main

import (
	"cmp"
	"crypto/sha256"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"tutti/internal/cli"
)

// release is what all of its files have in common.
type release struct {
	version, maintainer string
	// time dates every file. It must grow between releases: a binary replaces a daemon whose own is older.
	time time.Time
	// root is the repository.
	root string
}

type platform struct{ os, arch string }

func main() {
	log.SetFlags(0)
	own, _, _ := strings.Cut(cli.Commands().Version, "+")
	version := flag.String("version", own, "the release's number")
	platforms := flag.String("platforms", "linux/amd64 linux/arm64 darwin/amd64 darwin/arm64", "what to build for")
	out := flag.String("out", "dist", "the folder to write to")
	flag.Parse()
	r, err := describe(*version)
	if err == nil {
		err = r.build(strings.Fields(*platforms), *out)
	}
	if err != nil {
		log.Fatal("dist: ", err)
	}
}

func describe(version string) (release, error) {
	if !regexp.MustCompile(`^\d+\.\d+\.\d+(-[0-9A-Za-z.]+)?$`).MatchString(version) {
		return release{}, fmt.Errorf("%q is no version; write one such as 1.2.3 or 1.2.3-rc.1", version)
	}
	commit, err := output(exec.Command("git", "log", "-1", "--format=%ct %cn <%ce>"))
	if err != nil {
		return release{}, fmt.Errorf("a release is built from a Git clone: %w", err)
	}
	committed, maintainer, _ := strings.Cut(commit, " ")
	seconds, err := strconv.ParseInt(cmp.Or(os.Getenv("SOURCE_DATE_EPOCH"), committed), 10, 64)
	if err != nil {
		return release{}, fmt.Errorf("SOURCE_DATE_EPOCH must be a number of seconds: %w", err)
	}
	return release{version: version, maintainer: maintainer, time: time.Unix(seconds, 0).UTC(), root: "."}, nil
}

// build writes the checksums last, so that a folder that has them is whole.
func (r release) build(platforms []string, out string) error {
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	sumsPath := filepath.Join(out, "SHA256SUMS")
	if err := os.RemoveAll(sumsPath); err != nil {
		return err
	}
	var packed []file
	for _, name := range platforms {
		var p platform
		p.os, p.arch, _ = strings.Cut(name, "/")
		if p.os != "linux" && p.os != "darwin" || p.arch != "amd64" && p.arch != "arm64" {
			return fmt.Errorf("%q is no platform of tutti's; it has linux and darwin, on amd64 and arm64", name)
		}
		log.Println("building for", name)
		binary, err := r.compile(p)
		if err != nil {
			return err
		}
		files, err := r.pack(p, binary)
		if err != nil {
			return err
		}
		packed = append(packed, files...)
	}
	for _, f := range append(packed, file{path: filepath.Base(sumsPath), data: checksums(packed)}) {
		if err := os.WriteFile(filepath.Join(out, f.path), f.data, 0o644); err != nil {
			return err
		}
		fmt.Println(filepath.Join(out, f.path))
	}
	return nil
}

func (r release) compile(p platform) ([]byte, error) {
	scratch, err := os.MkdirTemp("", "tutti-dist")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	path := filepath.Join(scratch, "tutti")
	if _, err := output(r.goFor(p, "build", "-trimpath", "-ldflags=-s -w -X tutti/internal/cli.release="+r.version, "-o", path, "./cmd/tutti")); err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

func (r release) goFor(p platform, args ...string) *exec.Cmd {
	command := exec.Command("go", args...)
	command.Dir, command.Env = r.root, append(os.Environ(), "CGO_ENABLED=0", "GOOS="+p.os, "GOARCH="+p.arch, "GOAMD64=v1", "GOARM64=v8.0")
	return command
}

func output(command *exec.Cmd) (string, error) {
	command.Stderr = os.Stderr
	out, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", strings.Join(command.Args[:2], " "), err)
	}
	return strings.TrimSpace(string(out)), nil
}

// pack returns a platform's archive, and for Linux its Debian package.
func (r release) pack(p platform, binary []byte) ([]file, error) {
	c, err := r.gather(p, binary)
	if err != nil {
		return nil, err
	}
	archive, err := r.archive(p, c)
	if err != nil || p.os != "linux" {
		return []file{archive}, err
	}
	deb, err := r.deb(p, c)
	return []file{archive, deb}, err
}

// checksums are in the format of sha256sum.
func checksums(files []file) (sums []byte) {
	for _, f := range files {
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(f.data), f.path)
	}
	return sums
}
