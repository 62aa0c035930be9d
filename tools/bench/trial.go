package main

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// trial is one run, with a project name and a folder of its own. Its commands have env, and end with ctx.
type trial struct {
	ctx       context.Context
	name, dir string
	env       []string
	cleanups  []func()
}

// timeout bounds a contender's run, and any cleaning up.
const timeout = 5 * time.Minute

// attempt cleans up even after an interrupt.
func attempt(ctx context.Context, work func(*trial)) error {
	t := &trial{name: "bench" + strings.ToLower(rand.Text()[:8]), dir: must(os.MkdirTemp("", "tutti-bench"))}
	defer os.RemoveAll(t.dir)
	running, cancel := context.WithCancel(ctx)
	t.ctx, t.env = running, append(os.Environ(), "TUTTI_HOME="+t.home())
	err := try(func() { work(t) })
	cancel()

	t.ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	for _, cleanup := range slices.Backward(t.cleanups) {
		err = errors.Join(err, try(cleanup))
	}
	return err
}

func (c contender) run(ctx context.Context) (figures []float64, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err = attempt(ctx, func(t *trial) { figures = c(t) })
	return figures, err
}

func (t *trial) onEnd(cleanup func()) { t.cleanups = append(t.cleanups, cleanup) }

func (t *trial) home() string { return filepath.Join(t.dir, "home") }

// write makes a file in the trial's folder, and returns its path.
func (t *trial) write(name, content string) string {
	path := filepath.Join(t.dir, name)
	check(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600))
	return path
}

// tool is a command line to which arguments are added.
type tool struct {
	trial *trial
	args  []string
}

func (t *trial) tool(args ...string) tool { return tool{t, args} }

func (t *trial) run(args ...string) string { return t.tool(args...).run() }

func (t *trial) stopDaemon() { t.run(*binary, "daemon", "stop") }

// project points tutti or Compose at a file, under the trial's name.
func (t *trial) project(file string, program ...string) tool {
	project := t.tool(slices.Concat(program, []string{"-p", t.name, "-f", file})...)
	t.onEnd(func() { project.run("down", "-v", "-t", "0") })
	return project
}

func (t *trial) tutti(file string) tool {
	t.onEnd(t.stopDaemon)
	return t.project(file, *binary)
}

func (t tool) command(args ...string) *exec.Cmd {
	args = slices.Concat(t.args, args)
	command := exec.CommandContext(t.trial.ctx, args[0], args[1:]...)
	command.Env, command.WaitDelay = t.trial.env, time.Second
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	return command
}

func (t tool) run(args ...string) string { return output(t.command(args...)) }

func (t tool) succeeds(args ...string) bool { return t.command(args...).Run() == nil }

func (t tool) time(args ...string) float64 {
	began := time.Now()
	t.run(args...)
	return time.Since(began).Seconds()
}

func output(command *exec.Cmd) string {
	var stderr strings.Builder
	command.Stderr = &stderr
	out, err := command.Output()
	expect(err == nil, "%s: %w\n%s", command, err, &stderr)
	return strings.TrimSpace(string(out))
}

// spawn starts a command that lasts as long as the trial.
func (t *trial) spawn(dir string, command *exec.Cmd) {
	command.Dir, command.Stderr = dir, os.Stderr
	check(command.Start())
	t.onEnd(func() { _ = command.Wait() }) // it has been told to end
}

// poll repeats some work until it no longer fails.
func poll(ctx context.Context, every time.Duration, work func()) {
	for err := try(work); err != nil; err = try(work) {
		if ctx.Err() != nil {
			check(err)
		}
		time.Sleep(every)
	}
}

func expectAnswer(ctx context.Context, url string) {
	request := must(http.NewRequestWithContext(ctx, http.MethodGet, url, nil))
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	check(err)
	defer response.Body.Close()
	expect(response.StatusCode == http.StatusOK, "%s answers %s", url, response.Status)
}
