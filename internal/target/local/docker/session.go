package docker

import (
	"cmp"
	"context"
	"errors"
	"io"
	"syscall"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"

	"tutti/internal/host/background"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// Exec implements target.Sessions.
func (d *Driver) Exec(ctx context.Context, instance stack.Instance, command target.Command, streams target.Streams) (int, error) {
	if d.onTriton() {
		var err error
		if command, err = selfContained(command); err != nil {
			return 0, err
		}
	}
	terminal := streams.Terminal != nil && !command.Detach
	options := client.ExecCreateOptions{
		Cmd: command.Args, Env: command.Env, User: command.User, WorkingDir: command.WorkingDir, Privileged: command.Privileged,
		TTY: terminal, AttachStdin: streams.In != nil && !command.Detach, AttachStdout: !command.Detach, AttachStderr: !command.Detach,
	}
	if terminal {
		options.ConsoleSize = client.ConsoleSize{Height: uint(streams.Terminal.Size.Rows), Width: uint(streams.Terminal.Size.Columns)}
	}
	created, err := d.api().ExecCreate(ctx, instance.ID, options)
	if err != nil {
		return 0, plain(err)
	}
	if command.Detach {
		_, err := d.api().ExecStart(ctx, created.ID, client.ExecStartOptions{Detach: true})
		return 0, plain(err)
	}
	attached, err := d.api().ExecAttach(ctx, created.ID, client.ExecAttachOptions{TTY: terminal, ConsoleSize: options.ConsoleSize})
	if err != nil {
		return 0, plain(err)
	}
	// The engine cannot signal an exec, so a signal only ends the wait, as with the docker program.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	err = connectStreams(ctx, attached.HijackedResponse, streams, controls{
		resize: func(size client.ContainerResizeOptions) error {
			_, err := d.api().ExecResize(ctx, created.ID, client.ExecResizeOptions(size))
			return err
		},
		signal: func(signal syscall.Signal) { cancel(signalled(signal)) },
	})
	if signal, ok := errors.AsType[signalled](err); ok {
		return 128 + int(signal), nil
	} else if err != nil {
		return 0, err
	}
	for pause := time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) { // the stream can end before the command
		result, err := d.api().ExecInspect(ctx, created.ID, client.ExecInspectOptions{})
		if err != nil || !result.Running {
			return result.ExitCode, plain(err)
		}
		if err := background.Sleep(ctx, pause); err != nil {
			return 0, err
		}
	}
}

type signalled syscall.Signal

func (s signalled) Error() string { return syscall.Signal(s).String() }

type controls struct {
	resize func(client.ContainerResizeOptions) error
	signal func(syscall.Signal)
}

// connectStreams joins streams to a command in a container until its output ends.
func connectStreams(ctx context.Context, connection client.HijackedResponse, streams target.Streams, control controls) error {
	defer connection.Close()
	done := make(chan error, 1)
	go func() {
		out, errOut := cmp.Or(streams.Out, io.Discard), cmp.Or(streams.Err, io.Discard)
		var err error
		if streams.Terminal != nil {
			_, err = io.Copy(out, connection.Reader)
		} else {
			_, err = stdcopy.StdCopy(out, errOut, connection.Reader)
		}
		done <- err
	}()

	var resized <-chan target.Size
	resize := func(size target.Size) error {
		return control.resize(client.ContainerResizeOptions{Height: uint(size.Rows), Width: uint(size.Columns)})
	}
	if streams.Terminal != nil {
		resized = streams.Terminal.Resized
		// An old engine takes no size at the start, nor before the command runs.
		for attempt := 0; resize(streams.Terminal.Size) != nil && attempt < 5 && len(done) == 0; attempt++ {
			_ = background.Sleep(ctx, 20*time.Millisecond) // the loop below sees the end of ctx
		}
	}
	if streams.In != nil {
		go func() {
			_, _ = io.Copy(connection.Conn, streams.In) // the command need not read all its input
			_ = connection.CloseWrite()
		}()
	}
	for {
		select {
		case err := <-done:
			if errors.Is(err, syscall.ECONNRESET) { // it ended with input unread
				return nil
			}
			return err
		case size := <-resized:
			_ = resize(size) // the command may have just ended
		case signal := <-streams.Signals:
			control.signal(signal.(syscall.Signal))
		case <-ctx.Done():
			connection.Close()
			<-done
			return context.Cause(ctx)
		}
	}
}
