package autostart

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"tutti/internal/host/home"
	"tutti/internal/host/proc"
	"tutti/internal/text"
)

// InstallForBoot is Install for a machine that no one logs in to. It takes the first way that needs no root: a unit for
// a user who may linger, or else a line in their crontab. It returns what it has written, and what is still to do.
func (e Entry) InstallForBoot(ctx context.Context, program string, env proc.Env) (written, caveat string) {
	_, err := os.Stat(systemdRuns)
	hasSystemd := err == nil
	if hasSystemd {
		if what, _ := e.manager.caveat(); what != "" {
			_, _ = call(ctx, env, "", "loginctl", "--no-ask-password", "enable-linger") // the caveat tells whether that was allowed
		}
		if what, _ := e.manager.caveat(); what == "" && e.Install(program) == nil {
			return e.Path(), ""
		}
	}
	cronErr := e.changeCrontab(ctx, env, program)
	switch {
	case cronErr == nil:
		return "an @reboot line in the user's crontab", ""
	case hasSystemd && e.Install(program) == nil:
		return e.Path(), "its stacks come back after a reboot only once you have run `sudo loginctl enable-linger " + env.Get("USER") + "` there"
	}
	return "", fmt.Sprintf("it has neither systemd nor a crontab to use (%v), so have its init system run `%s` as this user", cronErr, e.bootCommand(program))
}

func (e Entry) bootCommand(program string) string {
	quote := func(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
	return home.Variable + "=" + quote(string(e.home)) + " " + quote(program) + " daemon start"
}

func (e Entry) cronMark() string { return " # tutti " + e.id() }

// InCrontab reports whether InstallForBoot has left a line there.
func (e Entry) InCrontab(ctx context.Context, env proc.Env) bool {
	table, _ := call(ctx, env, "", "crontab", "-l") // with none, there is no line
	return strings.Contains(table, e.cronMark())
}

// LeaveCrontab removes that line.
func (e Entry) LeaveCrontab(ctx context.Context, env proc.Env) error {
	return e.changeCrontab(ctx, env, "")
}

// changeCrontab gives the entry a line for a program, or with "" none. It keeps every other line.
func (e Entry) changeCrontab(ctx context.Context, env proc.Env, program string) error {
	// The folder's lock keeps two state folders from losing each other's lines.
	if user, err := os.Open(env.Get("HOME")); err == nil {
		defer user.Close()
		_ = syscall.Flock(int(user.Fd()), syscall.LOCK_EX) // some file systems have no locks
	}
	table, err := call(ctx, env, "", "crontab", "-l")
	// No crontab has an exit code of its own for a table that is not there, and any other failure must not empty it.
	if err != nil && !strings.Contains(err.Error(), "no crontab for") && !strings.Contains(err.Error(), "can't open") {
		return err
	}
	lines := slices.DeleteFunc(slices.Collect(strings.Lines(table)), func(line string) bool { return strings.Contains(line, e.cronMark()) })
	if table = strings.Join(lines, ""); table != "" && !strings.HasSuffix(table, "\n") {
		table += "\n"
	}
	if program != "" {
		command := e.bootCommand(program) + " >/dev/null 2>&1"
		if strings.ContainsAny(command, "%\n") {
			return errors.New("a crontab cannot name a folder with % or a line break")
		}
		table += "@reboot " + command + e.cronMark() + "\n"
	}
	_, err = call(ctx, env, table, "crontab", "-")
	return err
}

func call(ctx context.Context, env proc.Env, input, program string, args ...string) (string, error) {
	path, err := env.LookPath(program, "/")
	if err != nil {
		return "", err
	}
	var stderr bytes.Buffer
	command := exec.CommandContext(ctx, path, args...)
	command.Env, command.Stdin, command.Stderr = env.With("LC_ALL=C"), strings.NewReader(input), &stderr
	out, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", filepath.Base(path), err, text.OneLine(stderr.String()))
	}
	return string(out), nil
}
