package catalog

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"tutti/internal/text"
)

const fetchDeadline = 10 * time.Minute

var (
	// gitURL matches a URL, or ssh's short form.
	gitURL      = regexp.MustCompile(`^(?:https?|ssh|git|file)://|^(?:\w[\w.-]*@)?\w[\w.-]*:[^:]`)
	credentials = regexp.MustCompile(`(https?://)[^/\s]*@`)
)

func withoutCredentials(s string) string { return credentials.ReplaceAllString(s, "$1") }

func isBareRepository(folder string) bool {
	return !slices.ContainsFunc([]string{"HEAD", "objects", "refs"}, func(name string) bool {
		_, err := os.Stat(filepath.Join(folder, name))
		return err != nil
	})
}

// fetch puts the head of a catalog's repository into its checkout, and returns the commit.
func (l *Library) fetch(ctx context.Context, r record) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, fetchDeadline, fmt.Errorf("it took longer than %s", text.Duration(fetchDeadline)))
	defer cancel()
	if err := os.MkdirAll(l.checkout(r.Name, ""), 0o700); err != nil {
		return "", l.home.Explain(err)
	}
	draft, err := os.MkdirTemp(l.checkout(r.Name, ""), "draft")
	if err != nil {
		return "", l.home.Explain(err)
	}
	defer os.RemoveAll(draft)
	clone := []string{"clone", "--quiet", "--single-branch", "--no-recurse-submodules"}
	if r.Ref != "" {
		clone = append(clone, "--branch="+r.Ref)
	}
	// Credentials in the URL reach git through its environment, and stay off its command line.
	var rewrite []string
	if r.URL != r.Source {
		rewrite = []string{"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url." + r.URL + ".insteadOf", "GIT_CONFIG_VALUE_0=" + r.Source}
	}
	_, err = l.git(ctx, rewrite, append(clone, "--depth=1", "--", r.Source, draft)...)
	if err != nil && strings.Contains(err.Error(), "shallow") { // a plain web server cannot leave the history out
		_, err = l.git(ctx, rewrite, append(clone, "--", r.Source, draft)...)
	}
	if err != nil {
		return "", fmt.Errorf("cannot fetch %s: %w", text.Escape(r.Source), err)
	}
	commit, err := l.git(ctx, nil, "-C", draft, "rev-parse", "--verify", "--quiet", "HEAD")
	if err != nil {
		return "", fmt.Errorf("%s has no commit on its default branch; push one, or name a branch with --ref", text.Escape(r.Source))
	}
	if err := os.RemoveAll(filepath.Join(draft, ".git")); err != nil {
		return "", err
	}
	if err := os.Rename(draft, l.checkout(r.Name, commit)); err != nil && !errors.Is(err, os.ErrExist) {
		return "", err
	}
	return commit, nil
}

func (l *Library) git(ctx context.Context, env []string, args ...string) (string, error) {
	program, err := l.env.LookPath("git", "/")
	if err != nil {
		return "", errors.New("that needs the git program, which is not on the PATH")
	}
	command := exec.CommandContext(ctx, program, args...)
	// Under a hook of git's, these would point it at the user's own repository.
	command.Env = slices.DeleteFunc(l.env.With(env...).With("GIT_TERMINAL_PROMPT=0"), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return name == "GIT_DIR" || name == "GIT_WORK_TREE" || name == "GIT_INDEX_FILE"
	})
	var complaints bytes.Buffer
	command.Stderr, command.WaitDelay = &complaints, time.Second
	out, err := command.Output()
	if err != nil {
		return "", cmp.Or(context.Cause(ctx), errors.New(cmp.Or(text.OneLine(withoutCredentials(complaints.String())), err.Error())))
	}
	return strings.TrimSpace(string(out)), nil
}
