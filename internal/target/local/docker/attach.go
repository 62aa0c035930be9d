package docker

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"
	"sync"
	"syscall"
	"time"

	dockerconfig "github.com/docker/cli/cli/config"
	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"tutti/internal/stack"
	"tutti/internal/target"
)

var _ target.Attacher = (*Driver)(nil)

// DetachKeys returns those that the user has set for the docker program, or "".
func DetachKeys(connection target.Connection) string {
	config, _ := dockerconfig.Load(connection.ConfigDir) // one that cannot be read sets none
	return config.DetachKeys
}

func (d *Driver) inspectRunning(ctx context.Context, instance stack.Instance) (container.InspectResponse, error) {
	found, err := d.api().ContainerInspect(ctx, instance.ID, client.ContainerInspectOptions{})
	if state := found.Container.State; err == nil && (!state.Running || state.Restarting) {
		err = fmt.Errorf("%s is no longer running", instance.Name)
	}
	return found.Container, plain(err)
}

// Stdio implements target.Attacher.
func (d *Driver) Stdio(ctx context.Context, instance stack.Instance) (target.Stdio, error) {
	found, err := d.inspectRunning(ctx, instance)
	config := stack.Value(found.Config)
	return target.Stdio{TTY: config.Tty, OpenStdin: config.OpenStdin}, err
}

// Attach implements target.Attacher.
func (d *Driver) Attach(ctx context.Context, instance stack.Instance, streams target.Streams, detachKeys string) (int, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	wait := d.api().ContainerWait(ctx, instance.ID, client.ContainerWaitOptions{})
	attached, err := d.api().ContainerAttach(ctx, instance.ID, client.ContainerAttachOptions{
		Stream: true, Stdin: streams.In != nil, Stdout: true, Stderr: true, DetachKeys: detachKeys,
	})
	if err != nil {
		return 0, plain(err)
	}
	defer attached.Close()
	began := time.Now()
	// An attachment to a container that has just ended would wait for its next start.
	found, err := d.inspectRunning(ctx, instance)
	if err != nil {
		return 0, err
	}
	streams, flush := streams.Decoupled(ctx)
	d.replay(ctx, found, began, streams)

	var first sync.Once
	err = connectStreams(ctx, attached.HijackedResponse, streams, controls{
		resize: func(size client.ContainerResizeOptions) error {
			if size.Height == 0 {
				return nil
			}
			first.Do(func() {
				nudged := target.Size{Rows: int(size.Height), Columns: int(size.Width)}.Nudged()
				_, _ = d.api().ContainerResize(ctx, instance.ID, client.ContainerResizeOptions{Height: uint(nudged.Rows), Width: uint(nudged.Columns)}) // the next call fails too
			})
			_, err := d.api().ContainerResize(ctx, instance.ID, size)
			return err
		},
		signal: func(signal syscall.Signal) {
			_, _ = d.api().ContainerKill(ctx, instance.ID, client.ContainerKillOptions{Signal: strconv.Itoa(int(signal))}) // it may have just ended
		},
	})
	if err = cmp.Or(err, flush()); err != nil {
		return 0, err
	}
	select {
	case result := <-wait.Result:
		return int(result.StatusCode), nil
	case err := <-wait.Error:
		return 0, cmp.Or(context.Cause(ctx), plain(err))
	}
}

// replay shows what the present run has logged until a time. Not every logging driver can be read, and the attachment
// works without.
func (d *Driver) replay(ctx context.Context, found container.InspectResponse, until time.Time, streams target.Streams) {
	// An engine takes the time of a start once the program runs, which may have printed by then.
	since := parseTime(found.State.FinishedAt)
	log, err := d.api().ContainerLogs(ctx, found.ID, client.ContainerLogsOptions{
		ShowStdout: true, ShowStderr: true, Tail: strconv.Itoa(target.RecentLines), Since: engineTime(since, 0), Until: engineTime(until, 0),
	})
	if err != nil {
		return
	}
	defer log.Close()
	if found.Config.Tty {
		output, _ := io.ReadAll(log)
		_ = streams.Replay(false, output) // the attachment's own next write fails too
		return
	}
	_, _ = stdcopy.StdCopy(replayWriter{streams, false}, replayWriter{streams, true}, log) // as above
}

type replayWriter struct {
	streams target.Streams
	stderr  bool
}

func (w replayWriter) Write(message []byte) (int, error) {
	return len(message), w.streams.Replay(w.stderr, message)
}
