// Package repo reads and adds to one branch of a Git repository, with the user's own git. It has no work tree, so no
// hook, filter or link of the repository ever acts on this machine.
package repo

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"tutti/internal/proc"
	"tutti/internal/secret"
	"tutti/internal/text"
)

// callTime bounds one run of git, which waits for ever on a server that has gone silent.
const callTime = 2 * time.Minute

// ownVariables are set where git has called tutti, as from a hook, and point at another repository.
var ownVariables = []string{
	"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_NAMESPACE", "GIT_QUARANTINE_PATH",
}

// git is the program, aimed at the local copy.
type git struct {
	dir string
	env proc.Env
}

func newGit(dir string, env proc.Env) git {
	env = slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		key, _, _ := strings.Cut(entry, "=")
		return slices.Contains(ownVariables, key)
	})
	return git{dir, env.With("GIT_DIR="+dir, "GIT_TERMINAL_PROMPT=0", "LC_ALL=C")}
}

// gitError is a run that has failed, with what it said.
type gitError struct {
	code int
	said string
}

func (e *gitError) Error() string {
	return cmp.Or(e.said, fmt.Sprintf("git exited with code %d", e.code))
}

func says(err error, phrases ...string) bool {
	failed, ok := errors.AsType[*gitError](err)
	return ok && slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(strings.ToLower(failed.said), phrase) })
}

func (g git) run(ctx context.Context, input []byte, args ...string) ([]byte, error) {
	path, err := g.env.LookPath("git", "/")
	if err != nil {
		return nil, errors.New("the git program is not on the PATH")
	}
	ctx, cancel := context.WithTimeoutCause(ctx, callTime, errors.New("git got no answer in "+text.Duration(callTime)))
	defer cancel()
	var out, complaints bytes.Buffer
	command := exec.CommandContext(ctx, path, append([]string{"-c", "gc.autoDetach=false", "-c", "maintenance.autoDetach=false"}, args...)...)
	command.Env, command.Dir, command.Stdin, command.Stdout, command.Stderr = g.env, g.dir, bytes.NewReader(input), &out, &complaints
	// With no terminal of its own, ssh fails where it would ask. SIGTERM lets git take back its locks.
	command.SysProcAttr, command.WaitDelay = &syscall.SysProcAttr{Setsid: true}, time.Second
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGTERM) }
	err = command.Run()
	if exit, exited := errors.AsType[*exec.ExitError](err); ctx.Err() != nil {
		return nil, context.Cause(ctx)
	} else if exited {
		return nil, &gitError{exit.ExitCode(), digest(complaints.String())}
	} else if errors.Is(err, exec.ErrWaitDelay) { // a credential cache or a shared ssh connection stays
		err = nil
	}
	return out.Bytes(), err
}

func (g git) line(ctx context.Context, args ...string) (string, error) {
	out, err := g.run(ctx, nil, args...)
	return strings.TrimSpace(string(out)), err
}

// digest makes one line of git's complaints, without its general advice.
func digest(complaints string) string {
	var kept []string
	for line := range strings.Lines(complaints) {
		line = strings.TrimSpace(line)
		boilerplate := []string{"hint:", "To ", "error: failed to push some refs", "Please make sure you have", "and the repository exists"}
		if line != "" && !slices.ContainsFunc(boilerplate, func(start string) bool { return strings.HasPrefix(line, start) }) {
			kept = append(kept, strings.TrimSuffix(strings.TrimPrefix(line, "fatal: "), "."))
		}
	}
	return secret.InText(text.OneLine(strings.Join(kept[:min(len(kept), 8)], "; ")))
}
