// Package repo reads and adds to one branch of a Git repository, with the user's own git. It has no work tree, so no
// hook, filter or link of the repository ever acts on this machine.
package repo

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"tutti/internal/git"
	"tutti/internal/host/proc"
	"tutti/internal/stack"
	"tutti/internal/target/gitops/layout"
)

// Remote is a branch of a repository, with the environment of the user who reaches it.
type Remote struct {
	URL, Branch string
	Env         proc.Env
}

// Copy keeps in a folder what has been fetched so far. The folder may be deleted at any time between uses.
type Copy struct {
	dir string
	// reads picks the files whose content a Snapshot has.
	reads func(path string) bool

	mu   sync.Mutex
	last *Snapshot
}

// NewCopy fetches nothing yet.
func NewCopy(dir string, reads func(path string) bool) *Copy { return &Copy{dir: dir, reads: reads} }

// git is the program, aimed at the local copy.
func (c *Copy) git(remote Remote) git.Program {
	return git.Program{Env: remote.Env, Bare: c.dir, Timeout: 2 * time.Minute}
}

// Snapshot is a commit. It must not be changed.
type Snapshot struct {
	// Commit is empty in a repository that has none.
	Commit string
	// Files has every path. The content is nil for a link, a submodule, and a file that is not read.
	Files layout.Files
	// executable marks the files that keep that mode when they are rewritten.
	executable map[string]bool
}

const (
	headRef = "refs/tutti/head"
	// largest is the size above which no file is read.
	largest = 8 << 20
)

// Fetch returns the head of the branch.
func (c *Copy) Fetch(ctx context.Context, remote Remote) (*Snapshot, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.fetchLocked(ctx, remote)
}

func (c *Copy) fetchLocked(ctx context.Context, remote Remote) (*Snapshot, error) {
	g := c.git(remote)
	commit, err := fetch(ctx, g, remote)
	// A git that was killed may have left a lock, or half an object.
	if git.Says(err, ".lock", "corrupt", "not a git repository: '"+strings.ToLower(c.dir), "bad object", "is empty") {
		if err = os.RemoveAll(c.dir); err == nil {
			commit, err = fetch(ctx, g, remote)
		}
	}
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err != nil:
		return nil, explainFetch(remote, err)
	case commit == "":
		return &Snapshot{}, nil
	case c.last == nil || c.last.Commit != commit:
		if c.last, err = c.read(ctx, g, commit); err != nil {
			return nil, fmt.Errorf("cannot read the repository %s: %w", remote.URL, err)
		}
	}
	return c.last, nil
}

var errNoBranch = errors.New("no such branch")

func fetch(ctx context.Context, g git.Program, remote Remote) (commit string, err error) {
	if _, err := os.Stat(filepath.Join(g.Bare, "objects")); err != nil {
		if err := os.MkdirAll(g.Bare, 0o700); err != nil {
			return "", err
		}
		if _, err := g.Run(ctx, nil, "init", "--quiet", "--bare", "--template="); err != nil {
			return "", err
		}
	}
	_, err = g.Run(ctx, nil, "fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--", remote.URL, "+refs/heads/"+remote.Branch+":"+headRef)
	if git.Says(err, "couldn't find remote ref") {
		branches, err := g.Line(ctx, "ls-remote", "--heads", "--", remote.URL)
		if err == nil && branches != "" {
			err = errNoBranch
		}
		return "", err
	} else if err != nil {
		return "", err
	}
	return g.Line(ctx, "rev-parse", "--verify", headRef+"^{commit}")
}

func isDenied(err error) bool {
	return git.Says(err, "authentication failed", "could not read username", "could not read password", "permission denied", "error: 401", "error: 403", "host key verification")
}

const logIn = "give your own git access without a prompt, by an SSH agent or a credential helper"

func explainFetch(remote Remote, err error) error {
	switch {
	case errors.Is(err, errNoBranch):
		return &stack.Failure{Reason: fmt.Sprintf("the repository %s has no branch %s", remote.URL, remote.Branch), Next: "create it, or fix the target's `branch`"}
	case isDenied(err):
		return &stack.Failure{Reason: fmt.Sprintf("the repository %s refuses you: %v", remote.URL, err), Next: logIn}
	}
	return &stack.Failure{Reason: fmt.Sprintf("cannot reach the repository %s: %v", remote.URL, err), Next: "check the target's `repo`"}
}

func (c *Copy) read(ctx context.Context, g git.Program, commit string) (*Snapshot, error) {
	listing, err := g.Run(ctx, nil, "ls-tree", "-r", "-z", "--long", "--full-tree", commit)
	if err != nil {
		return nil, err
	}
	s := &Snapshot{Commit: commit, Files: layout.Files{}, executable: map[string]bool{}}
	var paths []string
	var ids bytes.Buffer
	for entry := range strings.SplitSeq(string(listing), "\x00") {
		about, path, _ := strings.Cut(entry, "\t")
		if fields := strings.Fields(about); len(fields) == 4 { // the mode, the type, the id and the size
			s.Files[path], s.executable[path] = nil, fields[0] == "100755"
			if size, _ := strconv.Atoi(fields[3]); strings.HasPrefix(fields[0], "100") && size <= largest && c.reads(path) {
				paths = append(paths, path)
				ids.WriteString(fields[2] + "\n")
			}
		}
	}
	blobs, err := g.Run(ctx, ids.Bytes(), "cat-file", "--batch=%(objectsize)")
	if err != nil {
		return nil, err
	}
	reader := bufio.NewReader(bytes.NewReader(blobs))
	for _, path := range paths {
		var size int
		if _, err := fmt.Fscanln(reader, &size); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		content := make([]byte, size+1) // a newline follows
		if _, err := io.ReadFull(reader, content); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		s.Files[path] = slices.Clip(content[:size])
	}
	return s, nil
}

var commitID = regexp.MustCompile(`^[0-9a-f]{40,64}$`)

// Knows reports whether a commit is among those that have been fetched.
func (c *Copy) Knows(ctx context.Context, remote Remote, commit string) bool {
	if !commitID.MatchString(commit) {
		return false
	}
	_, err := c.git(remote).Run(ctx, nil, "cat-file", "-e", commit+"^{commit}")
	return err == nil
}

// Contains reports whether a commit is another, or descends from it. It fetches if it does not know the commit.
func (c *Copy) Contains(ctx context.Context, remote Remote, commit, ancestor string) (bool, error) {
	if commit == ancestor || commit == "" {
		return commit != "", nil
	}
	if !c.Knows(ctx, remote, commit) {
		if _, err := c.Fetch(ctx, remote); err != nil || !c.Knows(ctx, remote, commit) {
			return false, err
		}
	}
	_, err := c.git(remote).Run(ctx, nil, "merge-base", "--is-ancestor", ancestor, commit)
	if failed, ok := errors.AsType[*git.Error](err); ok && failed.Code == 1 {
		return false, nil
	}
	return err == nil, err
}

// LastChange returns the last commit up to head that has changed one of some paths, or head if none has.
func (c *Copy) LastChange(ctx context.Context, remote Remote, head string, paths ...string) (string, error) {
	commit, err := c.git(remote).Line(ctx, append([]string{"--literal-pathspecs", "rev-list", "--first-parent", "--max-count=1", head, "--"}, paths...)...)
	if commit == "" {
		return head, err
	}
	return commit, err
}
