// Package git runs the user's own git program, for catalogs, for the gitops target, and to tell projects apart.
package git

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

	"tutti/internal/host/proc"
	"tutti/internal/secret"
	"tutti/internal/text"
)

// ownVariables are set where git has called tutti, as from a hook, and point at another repository.
var ownVariables = []string{
	"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_NAMESPACE", "GIT_QUARANTINE_PATH",
}

// Program is git as one user has it.
type Program struct {
	Env proc.Env
	// Bare, if set, is the repository that it works in.
	Bare string
	// Timeout bounds one run, since git waits for ever on a server that has gone silent.
	Timeout time.Duration
	// Attended leaves it the terminal, on which ssh may ask for a passphrase.
	Attended bool
}

// Error is a run that has failed, with what it said.
type Error struct {
	Code int
	said string
}

func (e *Error) Error() string {
	return cmp.Or(e.said, fmt.Sprintf("git exited with code %d", e.Code))
}

// Says reports whether a run has failed with one of some phrases, which are in lower case.
func Says(err error, phrases ...string) bool {
	failed, ok := errors.AsType[*Error](err)
	return ok && slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(strings.ToLower(failed.said), phrase) })
}

func (p Program) environment() proc.Env {
	env := slices.DeleteFunc(p.Env.With("GIT_TERMINAL_PROMPT=0", "LC_ALL=C"), func(entry string) bool {
		key, _, _ := strings.Cut(entry, "=")
		return slices.Contains(ownVariables, key)
	})
	if p.Bare != "" {
		env = append(env, "GIT_DIR="+p.Bare)
	}
	return env
}

// Run returns what git prints for some input.
func (p Program) Run(ctx context.Context, input []byte, args ...string) ([]byte, error) {
	path, err := p.Env.LookPath("git", "/")
	if err != nil {
		return nil, errors.New("the git program is not on the PATH")
	}
	ctx, cancel := context.WithTimeoutCause(ctx, p.Timeout, errors.New("git got no answer in "+text.Duration(p.Timeout)))
	defer cancel()
	var out, complaints bytes.Buffer
	command := exec.CommandContext(ctx, path, append([]string{"-c", "gc.autoDetach=false", "-c", "maintenance.autoDetach=false"}, args...)...)
	command.Env, command.Dir, command.Stdin, command.Stdout, command.Stderr = p.environment(), p.Bare, bytes.NewReader(input), &out, &complaints
	// With no terminal of its own, ssh fails where it would ask. SIGTERM lets git take back its locks.
	command.SysProcAttr, command.WaitDelay = &syscall.SysProcAttr{Setsid: !p.Attended}, time.Second
	command.Cancel = func() error {
		if p.Attended {
			return command.Process.Signal(syscall.SIGTERM)
		}
		return syscall.Kill(-command.Process.Pid, syscall.SIGTERM)
	}
	err = command.Run()
	if exit, exited := errors.AsType[*exec.ExitError](err); ctx.Err() != nil {
		return nil, context.Cause(ctx)
	} else if exited {
		return nil, &Error{exit.ExitCode(), digest(complaints.String())}
	} else if errors.Is(err, exec.ErrWaitDelay) { // a credential cache or a shared ssh connection stays
		err = nil
	}
	return out.Bytes(), err
}

// Line is Run for a command that reads nothing and prints one line.
func (p Program) Line(ctx context.Context, args ...string) (string, error) {
	out, err := p.Run(ctx, nil, args...)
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
