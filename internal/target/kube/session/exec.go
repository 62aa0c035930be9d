package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/exec"

	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/kube/cluster"
	"tutti/internal/text"
)

// container is one container of a pod.
type container struct {
	client *cluster.Client
	pod    string
	spec   corev1.Container
}

// find returns an instance's own container: that of its service's name, else the one that kubectl would take.
func find(ctx context.Context, client *cluster.Client, instance stack.Instance) (container, error) {
	object, err := client.Get(ctx, cluster.Pods, instance.Name)
	if err != nil {
		return container{}, err
	} else if object == nil {
		return container{}, fmt.Errorf("the pod %s is gone; `tutti ps` shows the present ones", instance.Name)
	}
	pod := object.(*corev1.Pod)
	named := func(name string) int {
		return slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == name })
	}
	index := named(instance.Service)
	if index < 0 {
		index = max(named(pod.Annotations["kubectl.kubernetes.io/default-container"]), 0)
	}
	return container{client, pod.Name, pod.Spec.Containers[index]}, nil
}

// Exec runs a command in an instance's container and returns its exit code.
func Exec(ctx context.Context, client *cluster.Client, instance stack.Instance, command target.Command, streams target.Streams) (int, error) {
	// A cluster cannot signal an exec, so a signal only ends the wait, as with Docker.
	ctx, stop := untilSignal(ctx, streams.Signals)
	defer stop()
	var code int
	c, err := find(ctx, client, instance)
	if err == nil {
		err = c.checkRights(ctx, command)
	}
	if err == nil {
		code, err = c.execCommand(ctx, command, streams)
	}
	if signal, ok := errors.AsType[signalled](err); ok {
		return 128 + int(signal), nil
	}
	return code, err
}

type signalled syscall.Signal

func (s signalled) Error() string { return syscall.Signal(s).String() }

// untilSignal returns a context that the next signal ends, with that as its cause. No signal is taken after stop.
func untilSignal(parent context.Context, signals <-chan os.Signal) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(parent)
	done := make(chan struct{})
	go func() {
		defer close(done)
		select {
		case signal := <-signals:
			cancel(signalled(signal.(syscall.Signal)))
		case <-ctx.Done():
		}
	}()
	return ctx, func() {
		cancel(nil)
		<-done
	}
}

// MissingError is a program that a container does not have.
type MissingError struct{ Pod, Program string }

func (e *MissingError) Error() string {
	return fmt.Sprintf("the image of %s has no program %q", e.Pod, e.Program)
}

func isMissing(err error) bool {
	_, missing := errors.AsType[*MissingError](err)
	return missing
}

var quotedProgram = regexp.MustCompile("(?:exec: \"|executable file `)(.*?)[\"`]")

// missingProgram finds the name in a runtime's message about a missing program.
func missingProgram(message string) string {
	if found := quotedProgram.FindStringSubmatch(message); found != nil {
		return found[1]
	}
	return text.OneLine(message)
}

// exec runs a program as it is.
func (c container) exec(ctx context.Context, streams target.Streams, args ...string) (int, error) {
	// Without an output, a runtime may hang up before the command ends.
	streams.Out, streams.Err = cmp.Or(streams.Out, io.Discard), cmp.Or(streams.Err, io.Discard)
	err := stream(ctx, c.client, c.pod, "exec", url.Values{"container": {c.spec.Name}, "command": args}, streams)
	if exit, ok := errors.AsType[exec.CodeExitError](err); ok {
		return exit.Code, nil
	}
	switch {
	case err == nil || ctx.Err() != nil:
		return 0, err
	case stack.NamesMissingProgram(err.Error()):
		return 0, &MissingError{c.pod, args[0]}
	}
	if _, cause, ok := strings.Cut(err.Error(), "unable to start container process: "); ok {
		err = errors.New(strings.TrimSuffix(cause, ": unknown"))
	}
	return 0, fmt.Errorf("cannot run %s in %s: %w", args[0], c.pod, err)
}

var identity = regexp.MustCompile(`uid=(\d+)(?:\((.*?)\))? gid=(\d+)(?:\((.*?)\))?`)

// checkRights refuses a user or privileges that the container does not have anyway.
func (c container) checkRights(ctx context.Context, command target.Command) error {
	security := stack.Value(c.spec.SecurityContext)
	if command.Privileged && !stack.Value(security.Privileged) {
		return stack.Invalidf("a cluster cannot give a command more privileges than its container has; leave out --privileged, or set `privileged: true` on the service")
	}
	user, group, _ := strings.Cut(command.User, ":")
	if user == "" || group == "" && security.RunAsUser != nil && user == fmt.Sprint(*security.RunAsUser) {
		return nil
	}
	var out strings.Builder
	if _, err := c.exec(ctx, target.Streams{Out: &out}, "id"); err != nil && !isMissing(err) {
		return err
	}
	actual := "its container's user"
	if id := identity.FindStringSubmatch(out.String()); id != nil {
		if slices.Contains(id[1:3], user) && (group == "" || slices.Contains(id[3:5], group)) {
			return nil
		}
		actual += ", here " + cmp.Or(id[2], id[1])
	}
	return stack.Invalidf("a cluster runs a command only as %s; leave out the user %s, or use `tutti run --user UID`, which starts a pod of its own", actual, command.User)
}
