package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// contender does a case's work once, and returns a figure for each row, or for the first few.
type contender func(ctx context.Context, t *trial) ([]float64, error)

// trial is one run of one contender, with a project name and a folder of its own.
type trial struct {
	name, dir string
	cleanups  []func(context.Context) error
}

// timeout bounds a run, and its cleaning up.
const timeout = 5 * time.Minute

// attempt cleans up even after an interrupt.
func attempt(ctx context.Context, run contender) ([]float64, error) {
	dir, err := os.MkdirTemp("", "tutti-bench")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	t := &trial{name: "bench" + strings.ToLower(rand.Text()[:8]), dir: dir}
	running, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	figures, err := run(running, t)

	cleaning, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	for _, cleanup := range slices.Backward(t.cleanups) {
		err = errors.Join(err, cleanup(cleaning))
	}
	return figures, err
}

// eachFromNothing joins the figures of some runs. Each is a trial of its own, and is cleaned up before the next.
func eachFromNothing(runs ...contender) contender {
	return func(ctx context.Context, _ *trial) (all []float64, _ error) {
		for _, run := range runs {
			figures, err := attempt(ctx, run)
			if err != nil {
				return nil, err
			}
			all = append(all, figures...)
		}
		return all, nil
	}
}

func (t *trial) onEnd(cleanup func(context.Context) error) { t.cleanups = append(t.cleanups, cleanup) }

func (t *trial) home() string { return filepath.Join(t.dir, "home") }

// writeStack makes the trial's own Compose file.
func (t *trial) writeStack(content string) (file string, err error) {
	file = filepath.Join(t.dir, "compose.yaml")
	return file, os.WriteFile(file, []byte(content), 0o600)
}

// spawn starts a server that lasts as long as the trial.
func (t *trial) spawn(dir string, args ...string) error {
	command := exec.Command(args[0], args[1:]...)
	command.Dir, command.Stderr = dir, os.Stderr
	if err := command.Start(); err != nil {
		return err
	}
	t.onEnd(func(context.Context) error {
		err := command.Process.Signal(syscall.SIGTERM)
		_ = command.Wait() // it was told to end
		return err
	})
	return nil
}

// tool is a command line to which arguments are added.
type tool struct{ args, env []string }

// project points tutti or Compose at a file, under the trial's name.
func (t *trial) project(program []string, file string) tool {
	project := tool{slices.Concat(program, []string{"-p", t.name, "-f", file}), []string{"TUTTI_HOME=" + t.home()}}
	t.onEnd(func(ctx context.Context) error {
		_, err := project.output(ctx, "down", "-v", "-t", "0")
		return err
	})
	return project
}

func (t *trial) tutti(binary, file string) tool {
	var project tool
	t.onEnd(func(ctx context.Context) error { return stopDaemon(ctx, tool{[]string{binary}, project.env}) })
	project = t.project([]string{binary}, file)
	return project
}

func (t tool) output(ctx context.Context, args ...string) (string, error) {
	stdout, stderr, err := t.streams(ctx, args...)
	return stdout + stderr, err
}

func (t tool) streams(ctx context.Context, args ...string) (string, string, error) {
	return capture(t.command(ctx, args...))
}

func (t tool) command(ctx context.Context, args ...string) *exec.Cmd {
	args = slices.Concat(t.args, args)
	command := exec.CommandContext(ctx, args[0], args[1:]...)
	command.Env, command.WaitDelay = append(os.Environ(), t.env...), time.Second
	return command
}

func capture(command *exec.Cmd) (string, string, error) {
	var stderr bytes.Buffer
	command.Stderr = &stderr
	out, err := command.Output()
	if err != nil {
		return "", "", fmt.Errorf("%s: %w\n%s", strings.Join(command.Args, " "), err, &stderr)
	}
	return string(out), stderr.String(), nil
}

func (t tool) time(ctx context.Context, args ...string) (float64, error) {
	began := time.Now()
	_, err := t.output(ctx, args...)
	return time.Since(began).Seconds(), err
}

// poll asks until the answer is yes.
func poll(ctx context.Context, every time.Duration, check func() error) error {
	for {
		err := check()
		if err == nil || ctx.Err() != nil {
			return err
		}
		time.Sleep(every)
	}
}

func answers(ctx context.Context, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers %s", url, response.Status)
	}
	return nil
}
