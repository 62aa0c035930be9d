// Package repo reads and adds to one branch of a Git repository, with the user's own git. It has no work tree, so no
// hook, filter or link of the repository ever acts on this machine.
package repo

import (
	"time"

	"tutti/internal/git"
	"tutti/internal/host/proc"
)

const callTime = 2 * time.Minute

// plumbing is the program, aimed at the local copy.
type plumbing struct{ git.Program }

func newGit(dir string, env proc.Env) plumbing {
	return plumbing{git.Program{Env: env, Bare: dir, Timeout: callTime}}
}
