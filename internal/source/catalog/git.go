package catalog

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"tutti/internal/git"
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
	program := git.Program{Env: l.env, Timeout: fetchDeadline, Attended: true}
	if r.URL != r.Source {
		program.Env = l.env.With("GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url."+r.URL+".insteadOf", "GIT_CONFIG_VALUE_0="+r.Source)
	}
	_, err = program.Line(ctx, append(clone, "--depth=1", "--", r.Source, draft)...)
	if git.Says(err, "shallow") { // a plain web server cannot leave the history out
		_, err = program.Line(ctx, append(clone, "--", r.Source, draft)...)
	}
	if err != nil {
		return "", fmt.Errorf("cannot fetch %s: %s", text.Escape(r.Source), withoutCredentials(err.Error()))
	}
	commit, err := program.Line(ctx, "-C", draft, "rev-parse", "--verify", "--quiet", "HEAD")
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
