package doctor

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"tutti/internal/core/store"
	"tutti/internal/stack"
	"tutti/internal/target/local/docker"
	"tutti/internal/text"
)

// tool is a program that tutti calls.
type tool struct {
	name, purpose, source string
	// askVersion are its arguments for that, and major and minor the oldest version that will do.
	askVersion   []string
	major, minor int
	needed       bool
}

func (user Checker) toolChecks(stacks []store.Stack) (checks []check) {
	connection, _ := docker.Resolve(user.DockerContext, user.Env) // the engine's check reports an error
	throughGit := slices.ContainsFunc(stacks, func(s store.Stack) bool { return s.Cluster != nil && s.Cluster.Type() == stack.GitOps })
	builder := tool{name: "docker", purpose: "building images", source: "Docker's command line", askVersion: []string{"--version"}}
	if _, err := user.Env.LookPath("docker", "/"); err != nil {
		if _, err := user.Env.LookPath("podman", "/"); err == nil {
			builder.name, builder.source = "podman", "Podman"
		}
	}
	tools := []tool{
		builder,
		{name: "git", purpose: "catalogs and the gitops target", source: "Git", askVersion: []string{"--version"}, needed: throughGit},
		{name: "helm", purpose: "charts", source: "Helm 3.13 or later", askVersion: []string{"version", "--short"}, major: 3, minor: 13},
	}
	if strings.HasPrefix(connection.Host, "ssh://") {
		tools = append(tools, tool{name: "ssh", purpose: "the engine at " + connection.Host, source: "OpenSSH's client", askVersion: []string{"-V"}, needed: true})
	}
	for _, t := range tools {
		checks = append(checks, check{Tools, t.name, func(ctx context.Context) []verdict { return user.examineTool(ctx, t) },
			verdict{Warning, t.command(), "run it by hand to see why, or reinstall " + t.source}})
	}
	return append(checks, check{Tools, "credentials", func(context.Context) []verdict { return user.examineHelpers(connection.ConfigDir) },
		verdict{Warning, "the disk of " + connection.ConfigDir, "mount it again, or set DOCKER_CONFIG to another folder"}})
}

func (t tool) command() string { return "`" + t.name + " " + strings.Join(t.askVersion, " ") + "`" }

func (user Checker) examineTool(ctx context.Context, t tool) []verdict {
	absent, broken := Note, Warning
	if t.needed {
		absent, broken = Problem, Problem
	}
	path, err := user.Env.LookPath(t.name, "/")
	if err != nil {
		return []verdict{{absent, t.name + " is not on the PATH; it is needed for " + t.purpose, "install " + t.source}}
	}
	command := exec.CommandContext(ctx, path, t.askVersion...)
	command.Env, command.SysProcAttr, command.WaitDelay = user.Env, &syscall.SysProcAttr{Setpgid: true}, time.Second
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	var out, complaints strings.Builder
	command.Stdout, command.Stderr = &out, &complaints
	if err := command.Run(); err != nil {
		return []verdict{{broken, fmt.Sprintf("%s failed: %s", t.command(), cmp.Or(text.OneLine(complaints.String()), err.Error())), "reinstall " + t.source}}
	}
	version, old := versionIn(out.String()+complaints.String(), t.major, t.minor)
	if old {
		return []verdict{{broken, fmt.Sprintf("%s is %s, which is too old for %s", path, version, t.purpose), "install " + t.source}}
	}
	return fine("%s at %s", cmp.Or(version, "an unknown version"), path)
}

// examineHelpers finds what would fail a pull, such as a helper that left with Docker Desktop.
func (user Checker) examineHelpers(configDir string) (verdicts []verdict) {
	helpers, err := docker.CredentialHelpers(configDir)
	if err != nil {
		return []verdict{{Warning, "Docker's configuration cannot be read: " + err.Error(), "correct it, or move it away and run `docker login` again"}}
	}
	for _, helper := range helpers {
		if _, err := user.Env.LookPath(helper, "/"); err != nil {
			verdicts = append(verdicts, verdict{Warning, helper + " is not on the PATH, so pulls that use it fail", "install it, or take it out of " + configDir + "/config.json"})
		}
	}
	return verdicts
}
