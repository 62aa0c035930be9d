package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"syscall"
	"time"

	"tutti/internal/host/background"
	"tutti/internal/host/logfile"
	"tutti/internal/host/supervisor"
	"tutti/internal/stack"
	"tutti/internal/target"
)

var _ target.Attacher = (*Driver)(nil)

func recordOf(records []supervisor.Record, id string) (supervisor.Record, bool) {
	index := slices.IndexFunc(records, func(r supervisor.Record) bool { return r.ID == id })
	if index < 0 {
		return supervisor.Record{}, false
	}
	return records[index], true
}

func (d *Driver) running(ctx context.Context, instance stack.Instance) (supervisor.Record, error) {
	records, err := d.supervisor.List(ctx)
	record, _ := recordOf(records, instance.ID)
	if err == nil && record.Phase != stack.PhaseRunning {
		err = fmt.Errorf("%s is no longer running", instance.Name)
	}
	return record, err
}

// Stdio implements target.Attacher.
func (d *Driver) Stdio(ctx context.Context, instance stack.Instance) (target.Stdio, error) {
	record, err := d.running(ctx, instance)
	return target.Stdio{TTY: record.TTY, OpenStdin: record.OpenStdin}, err
}

// Attach implements target.Attacher. The output comes from the log, so no reader can hold the process up.
func (d *Driver) Attach(parent context.Context, instance stack.Instance, streams target.Streams, _ string) (int, error) {
	run, err := d.running(parent, instance)
	if err != nil {
		return 0, err
	}
	// ctx ends with the run.
	ctx, cancel := context.WithCancelCause(parent)
	defer cancel(nil)
	go func() { cancel(d.awaitEnd(ctx, run)) }()
	out, err := replay(supervisor.LogDir(d.supervisor.Dir, run.ID), run.StartedAt, streams)
	if err != nil {
		return 0, err
	}
	defer out.reader.Close()
	go d.passControls(ctx, run.ID, streams)

	for output := (supervisor.Output{}); ctx.Err() == nil; {
		output, err = d.supervisor.AwaitOutput(ctx, run.ID, output.Writes)
		if err != nil && ctx.Err() == nil && !supervisor.IsNotFound(err) {
			return 0, err
		}
		if err := out.catchUp(); err != nil {
			return 0, err
		}
		// The watch is about to tell how it ended, unless it began too late.
		if !output.Running && background.Sleep(ctx, 5*time.Second) == nil {
			return 0, fmt.Errorf("%s has been removed", instance.Name)
		}
	}
	if end, ok := errors.AsType[runEnded](context.Cause(ctx)); ok {
		return int(end), out.catchUp()
	}
	return 0, context.Cause(ctx)
}

// runEnded is an exit code.
type runEnded int

func (runEnded) Error() string { return "the process has ended" }

// awaitEnd returns a runEnded, or why it cannot. A record keeps the last exit while the next run goes on.
func (d *Driver) awaitEnd(ctx context.Context, run supervisor.Record) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	_ = d.supervisor.Watch(ctx, func(records []supervisor.Record) { // it ends only with ctx or with the supervisor
		if now, told := recordOf(records, run.ID); told && !now.FinishedAt.Equal(run.FinishedAt) {
			cancel(runEnded(now.ExitCode))
		}
	})
	cancel(fmt.Errorf("the supervisor of %s was lost, and its terminal and input with it", run.Name))
	return context.Cause(ctx)
}

// passControls hands on sizes, input and signals. A call fails only when the run or its supervisor has gone, which the
// watch tells.
func (d *Driver) passControls(ctx context.Context, id string, streams target.Streams) {
	resize := func(size target.Size) {
		_ = d.supervisor.Resize(ctx, id, supervisor.Size{Rows: uint16(size.Rows), Columns: uint16(size.Columns)})
	}
	window := stack.Value(streams.Terminal)
	if window.Size != (target.Size{}) {
		resize(window.Size.Nudged())
		resize(window.Size)
	}
	if streams.In != nil {
		go func() {
			_, _ = io.Copy(writerFunc(func(data []byte) error { return d.supervisor.Input(ctx, id, data) }), streams.In)
		}()
	}
	for {
		select {
		case size := <-window.Resized:
			resize(size)
		case signal := <-streams.Signals:
			_, _ = d.supervisor.Signal(ctx, id, signal.(syscall.Signal))
		case <-ctx.Done():
			return
		}
	}
}

type writerFunc func([]byte) error

func (f writerFunc) Write(data []byte) (int, error) { return len(data), f(data) }

// logTail shows a log as it grows, with no wait for a line's end.
type logTail struct {
	reader *logfile.Reader
	emit   func(stack.LogLine) error
}

func (t *logTail) catchUp() error {
	if err := t.reader.Drain(); err != nil {
		return err
	}
	return t.reader.Flush()
}

// replay shows the recent output, and returns the means to show what follows.
func replay(dir string, since time.Time, streams target.Streams) (_ *logTail, err error) {
	var recent []stack.LogLine
	t := &logTail{emit: func(piece stack.LogLine) error {
		if !piece.Note { // a program that draws the screen itself has few lines, but very many pieces
			recent = append(recent[max(0, len(recent)+1-target.RecentLines):], piece)
		}
		return nil
	}}
	t.reader, err = logfile.NewReader(dir, stack.LogRange{Since: since, Tail: new(target.RecentLines)}, func(piece stack.LogLine) error { return t.emit(piece) })
	if err == nil {
		err = t.catchUp()
	}
	for i := 0; i < len(recent) && err == nil; i++ {
		err = streams.Replay(recent[i].Stderr, recent[i].Data)
	}
	if err != nil {
		t.reader.Close()
		return nil, err
	}
	t.emit = func(piece stack.LogLine) (err error) {
		if piece.Note {
			_, err = fmt.Fprintf(streams.Err, "\r\n[tutti] %s\r", piece.Data)
		} else {
			_, err = streams.Output(piece.Stderr).Write(piece.Data)
		}
		return err
	}
	return t, nil
}
