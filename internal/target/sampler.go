package target

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"tutti/internal/host/proc"
	"tutti/internal/stack"
)

// SampleInside measures a container that this machine cannot see into, with the shell in its image.
func SampleInside(ctx context.Context, t Target, instance stack.Instance) (stack.Sample, error) {
	var out, complaint strings.Builder
	code, err := t.Exec(ctx, instance, Command{Args: []string{"sh", "-c", "echo $$; exec cat /proc/[0-9]*/stat"}}, Streams{Out: &out, Err: &complaint})
	own, table, _ := strings.Cut(out.String(), "\n")
	sample, others := stack.Sample{At: time.Now()}, 0
	for line := range strings.Lines(table) {
		if load, ok := proc.ParseLoad(line); ok && !strings.HasPrefix(line, own+" ") {
			sample.CPU, sample.Runnable, others = sample.CPU+load.CPU, sample.Runnable || load.Runnable, others+1
		}
	}
	if others > 0 {
		return sample, nil
	}
	switch said := fmt.Sprint(err, out.String(), complaint.String()); {
	case hasEnded().MatchString(said):
		return sample, proc.ErrEnded
	case stack.NamesMissingProgram(said), err == nil && (code == 0 || code == 127):
		return sample, errors.ErrUnsupported
	}
	return sample, cmp.Or(err, fmt.Errorf("reading its processes ended with code %d", code))
}

// hasEnded matches how Docker, Podman, containerd, a kubelet and their runtimes refuse an exec in what has exited.
var hasEnded = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`is not running|is restarting|stopped (container|state)|state improper|CONTAINER_EXITED|container not found`)
})

// ListensBeyondLoopback reports whether one of some ports is open to other containers.
func ListensBeyondLoopback(listeners []proc.Listener, ports ...int) bool {
	return slices.ContainsFunc(listeners, func(l proc.Listener) bool { return !l.Address.IsLoopback() && slices.Contains(ports, l.Port) })
}

// ListenersInside reads a container's listening TCP sockets with the cat in its image, and reports whether that worked.
func ListenersInside(ctx context.Context, t Execer, instance stack.Instance) ([]proc.Listener, bool) {
	var table strings.Builder
	// cat fails on tcp6 where IPv6 is off, so its output counts and not its exit code.
	_, err := t.Exec(ctx, instance, Command{Args: []string{"cat", "/proc/net/tcp", "/proc/net/tcp6"}}, Streams{Out: &table})
	return proc.ParseListeners(table.String()), err == nil && strings.Contains(table.String(), "local_address")
}
