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

// Sampler is the part of a target that tells whether an instance is still at work on its start.
type Sampler interface {
	// Sample returns proc.ErrEnded for an instance that has, and errors.ErrUnsupported for one that cannot be measured.
	Sample(ctx context.Context, instance stack.Instance) (stack.Sample, error)
	Listening(ctx context.Context, instance stack.Instance) stack.Listening
}

// RunReader is a Target that keeps the log of each run apart, and does not tell the runs' times exactly.
type RunReader interface {
	// RunLog emits the last lines of an instance's latest run, or with crashed of the last one that has ended.
	RunLog(ctx context.Context, instance stack.Instance, crashed bool, tail int, emit func(stack.LogLine) error) error
}

// SampleInside measures a container that this machine cannot see into, with the shell in its image.
func SampleInside(ctx context.Context, t Wiring, instance stack.Instance) (stack.Sample, error) {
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
