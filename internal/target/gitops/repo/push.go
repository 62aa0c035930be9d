package repo

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"tutti/internal/git"
	"tutti/internal/host/background"
	"tutti/internal/stack"
	"tutti/internal/target/gitops/layout"
)

// Edit maps paths to their new content, or to nil for a file that goes.
type Edit = layout.Files

// mostRaces is how often a push may lose to another before it is given up.
const mostRaces = 20

// Push commits an edit to the branch. If someone else pushes first, it asks for the edit again on their commit; it
// never forces. It starts from head, and returns the head of the branch, which is no new commit if the edit is empty.
func (c *Copy) Push(ctx context.Context, remote Remote, head *Snapshot, message string, edit func(*Snapshot) (Edit, error)) (_ *Snapshot, pushed bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := c.git(remote)
	for race := 1; ; race++ {
		changes, err := edit(head)
		if err != nil || len(changes) == 0 {
			return head, false, err
		}
		commit, err := makeCommit(ctx, g, head, changes, message)
		if err != nil {
			return nil, false, &stack.Failure{Reason: "git cannot make the commit: " + err.Error(), Next: "fix that in your Git settings"}
		}
		_, refusal := g.Run(ctx, nil, "push", "--quiet", "--no-verify", "--no-follow-tags", "--", remote.URL, commit+":refs/heads/"+remote.Branch)
		if refusal == nil {
			return &Snapshot{commit, head.Files.With(changes), head.executable}, true, nil
		}
		// Servers word a lost race in many ways, and an answer may be lost. The branch itself tells.
		if err := background.Sleep(ctx, rand.N(time.Duration(race)*30*time.Millisecond)); err != nil {
			return nil, false, err
		}
		now, err := c.fetchLocked(ctx, remote)
		if err != nil {
			return nil, false, err
		}
		if _, err := g.Run(ctx, nil, "merge-base", "--is-ancestor", commit, now.Commit); err == nil {
			return now, true, nil
		}
		const locked = 3 // tries, while another push holds the branch and has not moved it yet
		if now.Commit == head.Commit && (race >= locked || !git.Says(refusal, "lock", "failed to update ref")) || race == mostRaces {
			return nil, false, explainPush(remote, refusal, race == mostRaces)
		}
		head = now
	}
}

func explainPush(remote Remote, err error, raced bool) error {
	failure := &stack.Failure{Reason: fmt.Sprintf("the repository %s refuses the push to %s: %v", remote.URL, remote.Branch, err), Next: "ask for the right to push to that branch"}
	if raced {
		failure.Reason, failure.Next = fmt.Sprintf("others pushed to %s first, %d times in a row", remote.Branch, mostRaces), "try again"
	} else if isDenied(err) {
		failure.Next += ", and " + logIn
	}
	return failure
}

// commit has fast-import build the tree, which takes one run for all files. The commit itself is made apart, since
// only so does it get the user's name and signature.
func makeCommit(ctx context.Context, g git.Program, parent *Snapshot, changes Edit, message string) (string, error) {
	const draft = "refs/tutti/draft"
	var script bytes.Buffer
	fmt.Fprintf(&script, "reset %[1]s\ncommit %[1]s\ncommitter tutti <> 0 +0000\ndata 0\n", draft)
	args := []string{"commit-tree", draft + "^{tree}"}
	if parent.Commit != "" {
		fmt.Fprintf(&script, "from %s\n", parent.Commit)
		args = append(args, "-p", parent.Commit)
	}
	for _, path := range slices.Sorted(maps.Keys(changes)) {
		quoted := `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(path) + `"`
		if content, mode := changes[path], map[bool]string{true: "755", false: "644"}[parent.executable[path]]; content == nil {
			fmt.Fprintf(&script, "D %s\n", quoted)
		} else {
			fmt.Fprintf(&script, "M %s inline %s\ndata %d\n%s\n", mode, quoted, len(content), content)
		}
	}
	if _, err := g.Run(ctx, script.Bytes(), "fast-import", "--quiet", "--force"); err != nil {
		return "", err
	}
	if signs, _ := g.Line(ctx, "config", "--type=bool", "commit.gpgSign"); signs == "true" { // it fails where that is not set
		args = append(args, "--gpg-sign")
	}
	out, err := g.Run(ctx, []byte(message), args...)
	if git.Says(err, "identity unknown", "empty ident", "tell me who you are") { // as in CI
		out, err = g.Run(ctx, []byte(message), append([]string{"-c", "user.name=tutti", "-c", "user.email=tutti@localhost"}, args...)...)
	}
	return strings.TrimSpace(string(out)), err
}
