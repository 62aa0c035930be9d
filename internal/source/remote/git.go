package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"tutti/internal/git"
)

const (
	gitHub       = "github.com/"
	fetchTimeout = 10 * time.Minute
)

var (
	scpLike = regexp.MustCompile(`^\w[\w-]*@\w[\w.-]*:`)
	gitURL  = regexp.MustCompile(`^(?:ssh|git|file)://|^https?://.+\.git$`)
)

// gitSource is an address in the form of BuildKit's contexts: REPOSITORY#REF:PATH, or REPOSITORY?ref=REF&subdir=PATH.
type gitSource struct {
	url, ref string
	// checksum is the start of the commit that ref has to be at.
	checksum string
	// found is ref's whole name, once it has been resolved.
	found string
}

func parseGit(address string) (_ *gitSource, within string, _ error) {
	if strings.HasPrefix(address, gitHub) {
		address = "https://" + address
	}
	address, fragment, _ := strings.Cut(address, "#")
	address, rawQuery, _ := strings.Cut(address, "?")
	if !gitURL.MatchString(address) && !scpLike.MatchString(address) && !strings.HasPrefix(address, "https://"+gitHub) {
		return nil, "", errors.New("this is neither a Git repository nor an artefact; write https://HOST/NAME.git#REF:PATH, git@HOST:NAME.git or oci://HOST/NAME:TAG")
	}
	s := &gitSource{url: address}
	s.ref, within, _ = strings.Cut(fragment, ":")
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return nil, "", fmt.Errorf("its query cannot be read (%w); write it as in ?ref=main&subdir=deploy", err)
	}
	for key, values := range query {
		field, prefix := &s.ref, ""
		switch key {
		case "ref":
		case "branch":
			prefix = "refs/heads/"
		case "tag":
			prefix = "refs/tags/"
		case "subdir":
			field = &within
		case "checksum", "commit":
			field = &s.checksum
		case "keep-git-dir", "submodules", "mtime", "fetch-by-commit": // Compose takes and ignores these
			continue
		default:
			return nil, "", fmt.Errorf("%q is not known in an address; use ref, branch, tag, subdir or checksum", key)
		}
		value := prefix + strings.TrimPrefix(values[0], prefix)
		if len(values) > 1 || *field != "" && *field != value {
			return nil, "", fmt.Errorf("its %s is given twice; keep one", key)
		}
		*field = value
	}
	if within = strings.TrimLeft(within, "/"); !filepath.IsLocal(cmp.Or(within, ".")) {
		return nil, "", errors.New("the path leads out of the repository; name a folder or a file inside it")
	}
	s.ref = cmp.Or(s.ref, "HEAD")
	return s, within, nil
}

func (s *gitSource) repository() string { return strings.TrimSuffix(Shown(s.url), ".git") }
func (s *gitSource) reference() string  { return s.ref + "@" + s.checksum }

// run keeps the credentials of the URL off git's command line.
func (s *gitSource) run(ctx context.Context, f Fetcher, args ...string) (string, error) {
	program := git.Program{Env: f.Env, Timeout: fetchTimeout, Attended: true}
	if Shown(s.url) != s.url {
		n, _ := strconv.Atoi(f.Env.Get("GIT_CONFIG_COUNT")) // the user's own settings stay
		program.Env = f.Env.With(fmt.Sprint("GIT_CONFIG_COUNT=", n+1),
			fmt.Sprintf("GIT_CONFIG_KEY_%d=url.%s.insteadOf", n, s.url), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", n, Shown(s.url)))
	}
	return program.Line(ctx, args...)
}

func (s *gitSource) resolve(ctx context.Context, f Fetcher) (string, error) {
	if s.found = s.ref; versionName.MatchString(s.ref) {
		return s.ref, s.verify(s.ref)
	}
	listed, err := s.run(ctx, f, "ls-remote", "--", Shown(s.url), s.ref, s.ref+"^{}")
	if err != nil {
		return "", fmt.Errorf("cannot reach the repository: %w; check the address, and that `git ls-remote` can read it", err)
	}
	commits := map[string]string{}
	for line := range strings.Lines(listed) {
		commit, name, _ := strings.Cut(strings.TrimSpace(line), "\t")
		commits[name] = commit
	}
	// git lists every ref that merely ends so. ^{} is the commit behind an annotated tag.
	for _, s.found = range []string{s.ref, "refs/heads/" + s.ref, "refs/tags/" + s.ref, "refs/" + s.ref} {
		if commit := cmp.Or(commits[s.found+"^{}"], commits[s.found]); versionName.MatchString(commit) {
			return commit, s.verify(commit)
		}
	}
	return "", fmt.Errorf("the repository has no branch or tag %q; name one that it has, or a whole commit id", s.ref)
}

func (s *gitSource) verify(commit string) error {
	if !strings.HasPrefix(commit, s.checksum) {
		return fmt.Errorf("%s is at the commit %s, not %s; correct the checksum, if that change is meant", s.ref, commit, s.checksum)
	}
	return nil
}

func (s *gitSource) download(ctx context.Context, f Fetcher, version, dir string) (commit string, err error) {
	in := func(args ...string) (out string) {
		if err == nil {
			out, err = s.run(ctx, f, slices.Concat([]string{"-C", dir}, args)...)
		}
		return out
	}
	if len(version) == 64 {
		in("init", "--quiet", "--object-format=sha256")
	} else {
		in("init", "--quiet")
	}
	if in("fetch", "--quiet", "--no-tags", "--depth=1", "--", Shown(s.url), s.found); git.Says(err, "shallow") {
		err = nil // a plain web server cannot leave the history out
		in("fetch", "--quiet", "--no-tags", "--", Shown(s.url), s.found)
	}
	in("checkout", "--quiet", "--detach", "FETCH_HEAD")
	if commit = in("rev-parse", "HEAD"); err != nil {
		return "", fmt.Errorf("cannot fetch %s: %w", s.ref, err)
	}
	return commit, cmp.Or(s.verify(commit), os.RemoveAll(filepath.Join(dir, ".git")))
}
