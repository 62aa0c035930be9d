package repo

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"tutti/internal/host/proc"
	"tutti/internal/parallel"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newRemote returns an empty repository, and a user who has no name.
func newRemote(t *testing.T) Remote {
	dir := t.TempDir()
	must(t, exec.Command("git", "init", "--quiet", "--bare", dir).Run())
	return Remote{URL: dir, Branch: "main", Env: proc.Env{
		"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "GIT_CONFIG_NOSYSTEM=1", "GIT_INDEX_FILE=/nowhere",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=user.useConfigOnly", "GIT_CONFIG_VALUE_0=true",
	}}
}

func newCopy(t *testing.T) *Copy { return NewCopy(t.TempDir(), func(string) bool { return true }) }

func push(t *testing.T, c *Copy, remote Remote, message string, edit func(*Snapshot) (Edit, error)) (*Snapshot, bool, error) {
	head, err := c.Fetch(t.Context(), remote)
	if err != nil {
		return nil, false, err
	}
	return c.Push(t.Context(), remote, head, message, edit)
}

func appending(line string) func(*Snapshot) (Edit, error) {
	return func(head *Snapshot) (Edit, error) {
		return Edit{`a "list"`: []byte(string(head.Files[`a "list"`]) + line)}, nil
	}
}

func TestPushesThatRaceAllLand(t *testing.T) {
	remote := newRemote(t)
	const pushers = 5
	commits := make([]string, pushers)
	must(t, parallel.Range(pushers, func(i int) error {
		head, pushed, err := push(t, newCopy(t), remote, "add", appending(fmt.Sprintln(i)))
		if pushed {
			commits[i] = head.Commit
		}
		return err
	}))
	c := newCopy(t)
	head, pushed, err := push(t, c, remote, "nothing", func(*Snapshot) (Edit, error) { return nil, nil })
	if must(t, err); pushed || strings.Count(string(head.Files[`a "list"`]), "\n") != pushers {
		t.Fatalf("pushed %v, with the files %q", pushed, head.Files)
	}
	for _, commit := range commits {
		later, _ := c.Contains(t.Context(), remote, head.Commit, commit)
		earlier, _ := c.Contains(t.Context(), remote, commit, head.Commit)
		if !later || earlier != (commit == head.Commit) {
			t.Errorf("the head contains %s: %v; the other way round: %v", commit, later, earlier)
		}
	}
}

func TestEachRefusalHasItsOwnWords(t *testing.T) {
	remote, c := newRemote(t), newCopy(t)
	first, _, err := push(t, c, remote, "first", appending("1"))
	must(t, err)
	must(t, os.MkdirAll(filepath.Join(remote.URL, "hooks"), 0o755))
	must(t, os.WriteFile(filepath.Join(remote.URL, "hooks", "pre-receive"), []byte("#!/bin/sh\necho main is protected; exit 1\n"), 0o755))
	absent, otherBranch, option := remote, remote, remote
	absent.URL, otherBranch.Branch, option.URL = remote.URL+"/none", "mian", "--upload-pack=touch x"
	for want, at := range map[string]Remote{"refuses the push to main: remote: main is protected": remote, "cannot reach": absent, "has no branch mian": otherBranch, "cannot reach the repository --": option} {
		if _, _, err := push(t, c, at, "second", appending("2")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	// What a killed git has left is no obstacle.
	must(t, os.Remove(filepath.Join(c.dir, headRef)))
	must(t, os.WriteFile(filepath.Join(c.dir, headRef+".lock"), nil, 0o600))
	if head, err := c.Fetch(t.Context(), remote); err != nil || head.Commit != first.Commit {
		t.Fatalf("the head is %+v, %v", head, err)
	}
}
