package session

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"syscall"
	"time"

	"tutti/internal/host/background"
	"tutti/internal/target"
)

// statusTime is how long a node may take to report that a container has ended.
const statusTime = 5 * time.Second

// endTime is longer, for an attachment that has closed with no error: the exit code is worth the wait.
const endTime = 20 * time.Second

// connect joins the streams to the running pod until its output ends. A container does not wait for anyone to attach,
// so only its log has all that it prints.
func (r *run) connect(parent context.Context) error {
	if r.streams.Terminal != nil && r.streams.In != nil {
		return r.connectTerminal(parent)
	}
	ctx, cancel := context.WithCancelCause(parent)
	defer cancel(nil)
	if r.streams.In != nil && !r.hasEnded() {
		go func() {
			if err := r.attach(ctx, target.Streams{In: r.streams.In}); err != nil {
				cancel(err)
			}
		}()
	}
	return r.showLog(ctx)
}

// attach takes a failure for the end of the container, if that follows.
func (r *run) attach(ctx context.Context, streams target.Streams) error {
	if err := Attach(ctx, r.client, r.pod, r.spec.Name, streams); err != nil && !r.endsWithin(ctx, statusTime) {
		return fmt.Errorf("cannot stay attached: %w", err)
	}
	return nil
}

// showLog reads once more after the container's end, since a log that was cut looks like one that is over.
func (r *run) showLog(ctx context.Context) error {
	var writeErr error
	log := newLogCopy(r.log, writerFunc(func(data []byte) (n int, _ error) {
		n, writeErr = r.streams.Out.Write(data)
		return n, writeErr
	}))
	for whole, failures := false, 0; ; {
		ended := r.hasEnded()
		err := log.resume(ctx, !ended)
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.Is(writeErr, syscall.EPIPE):
			return signalled(syscall.SIGPIPE)
		case writeErr != nil:
			return writeErr
		case errors.Is(err, errRotated) && ended && whole:
			r.say("Some of the output may be missing, since %v.", err)
			return nil
		case errors.Is(err, errRotated):
			r.say("The rest of the output cannot be shown: the connection broke, and %v.", err)
			return nil
		case ended && (err == nil || whole), r.current() == nil:
			return nil
		}
		if whole, failures = err == nil, failures+1; whole {
			failures = 0
			r.endsWithin(ctx, statusTime)
		} else if failures == 5 {
			return fmt.Errorf("cannot read the log of %s: %w", r.pod, err)
		} else {
			_ = background.Sleep(ctx, time.Duration(failures)*lagTime) // the next turn sees the end of ctx
		}
	}
}

func (r *run) connectTerminal(parent context.Context) error {
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	out := &latecomer{out: r.streams.Out, fetch: func() []byte {
		const most = 1 << 20
		body, err := r.log(parent, false)
		if err != nil {
			return nil // only what came before the attachment is lost
		}
		defer body.Close()
		log, _ := io.ReadAll(io.LimitReader(body, most))
		return log
	}}
	if r.hasEnded() {
		return newLogCopy(r.log, writerFunc(func(data []byte) (int, error) {
			_, err := r.streams.Out.Write(asShown(data))
			return len(data), err
		})).resume(ctx, false)
	}
	attached := sync.OnceFunc(func() {
		go func() {
			if background.Sleep(ctx, lagTime) == nil && out.catchUp(ctx) && !r.endsWithin(ctx, time.Second) && out.catchUp(ctx) {
				r.say("(If it is waiting at a prompt, that was printed before tutti could attach.)")
			}
		}()
	})
	streams := r.streams
	streams.Out, streams.In = out, readerFunc(func(data []byte) (int, error) {
		attached()
		return r.streams.In.Read(data)
	})
	// An attachment that comes just after the end is never closed.
	attachment, detach := context.WithCancel(ctx)
	defer detach()
	go func() {
		if r.mirror.Await(attachment, r.hasEnded) == nil && background.Sleep(attachment, time.Second) == nil && out.isSilent() {
			detach()
		}
	}()
	err := r.attach(attachment, streams)
	cancel()
	ended := r.endsWithin(parent, statusTime)
	if !ended && err == nil && parent.Err() == nil {
		r.say("(The connection has closed. Waiting up to %s for the node to report an exit.)", endTime-statusTime)
		ended = r.endsWithin(parent, endTime-statusTime)
	}
	if ended {
		out.finish()
		return nil
	}
	if err == nil {
		err = errors.New("the connection to the pod broke")
	}
	return err
}
