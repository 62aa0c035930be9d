package helm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"tutti/internal/host/proc"
	"tutti/internal/resource"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/kube/cluster"
	"tutti/internal/text"
)

// Program is helm, aimed at one namespace.
type Program struct {
	path string
	env  proc.Env
}

// Find looks for helm on the caller's path. It leaves no variable that could send helm to another cluster or store.
func Find(env proc.Env, at target.Cluster) (Program, error) {
	path, err := env.LookPath("helm", "/")
	if err != nil {
		return Program{}, &stack.Failure{Reason: "a chart needs the helm program, which is not on the PATH", Next: "install Helm 3.13 or later, then run the same command again"}
	}
	env = slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		return strings.HasPrefix(entry, "HELM_KUBE") || strings.HasPrefix(entry, "HELM_DEBUG=")
	})
	env = env.With("HELM_DRIVER=secret", "HELM_NAMESPACE="+at.Namespace, "KUBECONFIG="+strings.Join(at.Files, string(filepath.ListSeparator)))
	if at.Context != cluster.InPod {
		env = env.With("HELM_KUBECONTEXT=" + at.Context)
	}
	return Program{path: path, env: env}, nil
}

// Upgrade is one revision to make.
type Upgrade struct {
	resource.ChartOptions
	Release string
	// Labels, Digest and the Revision that this is going to be go on the release.
	Labels   map[string]string
	Digest   string
	Revision int
	// Dir is where a local chart's path starts.
	Dir string
}

var versionNumbers = regexp.MustCompile(`^v?(\d+)\.(\d+)`)

// Install installs or upgrades a release. It waits for the chart's hooks, and for nothing else.
func (p Program) Install(ctx context.Context, u Upgrade) error {
	var version strings.Builder
	if err := p.run(ctx, "", nil, &version, "version", "--template={{.Version}}"); err != nil {
		return err
	}
	marks := labels.Merge(u.Labels, labels.Set{labelDigest: strings.Replace(u.Digest, ":", "-", 1), labelRevision: strconv.Itoa(u.Revision)})
	// Without --reset-values, helm takes no values to mean the last ones.
	args := []string{"upgrade", "--install", "--reset-values", "--values=-", "--history-max=5", timeoutFlag, "--labels=" + marks.String()}
	if numbers := versionNumbers.FindStringSubmatch(version.String()); numbers != nil {
		major, _ := strconv.Atoi(numbers[1])
		minor, _ := strconv.Atoi(numbers[2])
		if major < 3 || major == 3 && minor < 13 {
			return &stack.Failure{Reason: fmt.Sprintf("helm %s cannot label a release as this stack's", numbers[0]), Next: "install Helm 3.13 or later, then run `tutti up`"}
		} else if major > 3 { // it applies on the server, where `stop` has made tutti the owner of the replicas
			args = append(args, "--server-side=true", "--force-conflicts")
		}
	}
	if u.Repo != "" {
		args = append(args, "--repo="+u.Repo)
	}
	if u.Version != "" {
		args = append(args, "--version="+u.Version)
	}
	chart := u.Chart
	if u.Local() {
		chart = filepath.Join(u.Dir, chart)
	}
	// helm prefers a folder of the chart's name, so it runs where there is none.
	empty, err := os.MkdirTemp("", "tutti-helm-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(empty)
	err = p.run(ctx, empty, bytes.NewReader(u.Values), nil, append(args, "--", u.Release, chart)...)
	if failure, ok := errors.AsType[*stack.Failure](err); ok {
		hide := hider(u.Values)
		failure.Reason, failure.Next = hide(failure.Reason), fixChart
		for i, line := range failure.Lines {
			failure.Lines[i] = hide(line)
		}
	}
	return err
}

// timeoutFlag leaves the deadline to the caller, who can say what a hook is waiting for.
const timeoutFlag = "--timeout=24h"

// Uninstall removes a release with its objects.
func (p Program) Uninstall(ctx context.Context, release string) error {
	return p.run(ctx, "", nil, nil, "uninstall", "--", release)
}

// run drops what helm prints on success, unless out takes it: a chart's notes may hold its passwords.
func (p Program) run(ctx context.Context, dir string, in io.Reader, out io.Writer, args ...string) error {
	complaints := text.NewTranscript(nil)
	command := exec.CommandContext(ctx, p.path, args...)
	command.Env, command.Dir, command.Stdin, command.Stdout, command.Stderr = p.env, dir, in, out, complaints
	command.SysProcAttr, command.WaitDelay = boundToParent(), time.Second
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	runtime.LockOSThread() // the parent that the kernel watches is the thread
	defer runtime.UnlockOSThread()
	err := command.Run()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		return err
	}
	failure := &stack.Failure{Reason: "helm failed: " + err.Error(), Lines: complaints.Lines()}
	for i, line := range failure.Lines {
		if cause, found := strings.CutPrefix(line, "Error: "); found {
			failure.Reason, failure.Lines = "helm failed: "+strings.TrimSuffix(cause, ":"), failure.Lines[i+1:]
			break
		}
	}
	return failure
}
