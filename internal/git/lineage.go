package git

import (
	"context"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Lineage is what the clones of a repository have in common.
type Lineage struct {
	// Path leads from the top of the repository to a folder.
	Path string
	// Remotes are each OWNER/NAME.
	Remotes []string
	// Roots are the commits with no parent. A history that is shallow, or too long to walk in a moment, tells none.
	Roots []string
}

// longestHistory is how many commits git walks in about 10 ms.
const longestHistory = 1000

// Lineage returns that of a folder, without the network. It is false where git knows nothing of the folder, as when that
// only lies beneath a repository of dotfiles.
func (p Program) Lineage(ctx context.Context, dir string) (l Lineage, known bool) {
	ask := func(args ...string) ([]string, bool) {
		out, err := p.Run(ctx, nil, append([]string{"-C", dir}, args...)...)
		return strings.Split(strings.TrimSuffix(string(out), "\n"), "\n"), err == nil
	}
	facts, ok := ask("rev-parse", "--is-shallow-repository", "--show-prefix")
	if !ok || len(facts) != 2 {
		return l, false
	}
	var asking sync.WaitGroup
	asking.Go(func() {
		lines, _ := ask("remote", "-v")
		l.Remotes = remotesIn(lines)
	})
	if facts[0] == "false" {
		asking.Go(func() {
			if commits, ok := ask("rev-list", "--parents", "--max-count="+strconv.Itoa(longestHistory), "HEAD", "--"); ok && len(commits) < longestHistory {
				l.Roots = slices.DeleteFunc(commits, func(line string) bool { return strings.Contains(line, " ") })
			}
		})
	}
	if l.Path = path.Clean(facts[1]); l.Path != "." {
		_, ok = ask("rev-parse", "--verify", "HEAD:./")
	}
	asking.Wait()
	return l, ok
}

// remotesIn reads the lines of `git remote -v`.
func remotesIn(lines []string) (remotes []string) {
	for _, line := range lines {
		if fields := strings.Fields(line); len(fields) > 1 && repositoryAt(fields[1]) != "" {
			remotes = append(remotes, repositoryAt(fields[1]))
		}
	}
	slices.Sort(remotes)
	return slices.Compact(remotes)
}

// repositoryAt keeps the end of an address, since ssh and HTTPS, a host's alias and a mirror differ in all before that.
// So no password is kept either. A folder's name says nothing of the repository in it, and gives "".
func repositoryAt(address string) string {
	host, rest, remote := strings.Cut(address, ":")
	if !remote || host == "file" || strings.Contains(host, "/") {
		return ""
	}
	if strings.Contains(address, "://") {
		parsed, err := url.Parse(address)
		if err != nil {
			return ""
		}
		rest = parsed.Path
	}
	// Azure has _git only in its HTTPS addresses.
	parts := slices.DeleteFunc(strings.Split(strings.ToLower(rest), "/"), func(part string) bool { return part == "" || part == "_git" || part == ".git" })
	return strings.TrimSuffix(strings.Join(parts[max(0, len(parts)-2):], "/"), ".git")
}
