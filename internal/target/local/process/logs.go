package process

import (
	"context"
	"errors"
	"time"

	"tutti/internal/host/background"
	"tutti/internal/host/logfile"
	"tutti/internal/host/supervisor"
	"tutti/internal/stack"
)

// restOfLine is how long a follower waits for a line to end before it shows what there is, such as a prompt.
const restOfLine = 200 * time.Millisecond

// Logs implements driver.Driver. It reads the files itself; the supervisor only says when there is more.
func (d *Driver) Logs(ctx context.Context, instance stack.Instance, lines stack.LogRange, emit func(stack.LogLine) error) error {
	each := func(line stack.LogLine) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		line.Service, line.Instance = instance.Service, instance.Name
		return emit(line)
	}
	var reader *logfile.Reader
	err := background.RetryCrowded(func() (err error) {
		reader, err = logfile.NewReader(supervisor.LogDir(d.supervisor.Dir, instance.ID), lines, each)
		return err
	})
	if err != nil {
		return err
	}
	defer reader.Close()
	for output := (supervisor.Output{Running: lines.Follow}); ; {
		if err := background.RetryCrowded(reader.Drain); err != nil {
			return err
		}
		if !output.Running {
			return reader.Flush()
		}
		next, err := d.awaitOutput(ctx, instance.ID, output.Writes, reader)
		switch {
		case err == nil, supervisor.IsNotFound(err):
			output = next
		case ctx.Err() == nil && errors.Is(err, context.DeadlineExceeded):
			if err := reader.Flush(); err != nil {
				return err
			}
		default:
			return err
		}
	}
}

// awaitOutput gives up its connection and the reader's file when the daemon is short of them, and then only pauses.
func (d *Driver) awaitOutput(parent context.Context, id string, seen uint64, reader *logfile.Reader) (supervisor.Output, error) {
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	if reader.Unfinished() {
		ctx, cancel = context.WithTimeout(ctx, restOfLine)
		defer cancel()
	}
	go func(crowded <-chan struct{}) {
		select {
		case <-crowded:
			cancel()
		case <-ctx.Done():
		}
	}(background.Crowded.Wait())
	output, err := d.supervisor.AwaitOutput(ctx, id, seen)
	if parent.Err() == nil && errors.Is(err, context.Canceled) {
		reader.Rest()
		return supervisor.Output{Writes: seen, Running: true}, background.Sleep(parent, restOfLine)
	}
	return output, err
}
