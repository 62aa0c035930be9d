package cli

import (
	"cmp"
	"context"
	"time"

	"tutti/internal/core"
	"tutti/internal/stack"
)

// subscribe follows the stack's status, and for `up --watch` its logs.
func (w *watching) subscribe(parent context.Context) {
	ctx, cancel := context.WithCancel(parent)
	w.unsubscribe = cancel
	ref := w.current.wanted.Ref
	w.keepOpen(ctx, "the stack's state", func() error {
		return w.client.Watch(ctx, ref, func(status core.Status) error {
			select {
			case <-w.statuses: // only the newest counts
			default:
			}
			select {
			case w.statuses <- status:
			case <-ctx.Done():
			}
			return nil
		})
	})
	if w.attach == nil {
		return
	}
	printer := w.newLogPrinter(w.attach.logFormat)
	printer.expect(w.current.Stack, w.current.attach.shown)
	query := core.LogQuery{LogRange: stack.LogRange{Since: w.began, Follow: true}}
	if w.queue.running != nil {
		query.Operation = w.queue.running.id
	}
	w.keepOpen(ctx, "the logs", func() error {
		defer printer.close()
		defer func() { query.Since, query.Operation = time.Now(), "" }()
		return w.client.Logs(ctx, ref, query, func(lines []stack.LogLine) error {
			return printer.print(w.shown.Load().filter(lines))
		})
	})
}

func (w *watching) keepOpen(ctx context.Context, what string, follow func() error) {
	w.background.Go(func() { w.keepTrying(ctx, what, follow) })
}

// drainTime lets the lines through that services wrote as they stopped.
const drainTime = 200 * time.Millisecond

// stopServices ends `up --watch` as an interrupt ends any attached `up`.
func (w *watching) stopServices(ctx context.Context) error {
	w.console.sayf("\nStopping. Press Ctrl-C again to kill.")
	attached := &attachment{app: w.app, flags: w.current.attach, wanted: w.current.wanted}
	// An edit may have named a service that never came to exist, or dropped one that still runs.
	if status, err := attached.status(ctx, attached.wanted.Ref); err == nil {
		attached.flags.services = nil
		for _, service := range status.Services {
			if w.edits.attached[service.Name] {
				attached.flags.services = append(attached.flags.services, service.Name)
			}
		}
		if len(attached.flags.services) == 0 {
			return errInterrupted
		}
	}
	err := attached.stopServices(ctx)
	time.Sleep(drainTime)
	return cmp.Or[error](err, errInterrupted)
}
