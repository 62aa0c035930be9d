package core

import (
	"context"
	"log/slog"
	"time"

	"tutti/internal/stack"
)

func (c *controller) flushEvents() {
	c.events.Flush(func(events []stack.Event) {
		if err := c.manager.store.transact(func(tx transaction) { tx.AddEvents(c.id, events) }); err != nil {
			slog.Warn("cannot store events", "stack", c.id, "lost", len(events), "error", err)
		}
	})
}

// EventRange selects events: those after a sequence number, within two times. With no end it goes on for ever.
type EventRange struct {
	After        int64
	Since, Until time.Time
}

// Events sends a stack's stored events, and then new ones as they happen.
func (m *Manager) Events(ctx context.Context, ref Ref, selection Selection, span EventRange, send func(stack.Event) error) error {
	c, release := m.acquire(ref)
	defer release()
	if err := c.observeAs(ctx, ref, Selection{}); err != nil {
		return err
	}
	// Someone may watch for the events of a stack that has yet to start, whose services only its file tells.
	if c.isStored() || len(ref.Defined) > 0 {
		if err := c.checkSelection(ref, selection.Services, 0); err != nil {
			return err
		}
	}
	var end <-chan time.Time
	if !span.Until.IsZero() {
		end = time.After(time.Until(span.Until))
	}
	for named, last := set(selection.Services), false; ; {
		c.flushEvents()
		stored := c.events.Stored.Wait()
		events, err := m.store.Events(c.id, span.After)
		for _, event := range events {
			span.After = event.Sequence
			if len(named) > 0 && !named[event.Service] || event.Time.Before(span.Since) || !span.Until.IsZero() && event.Time.After(span.Until) {
				continue
			}
			if err := send(event); err != nil {
				return err
			}
		}
		if err != nil || last {
			return err
		}
		select {
		case <-stored:
		case <-end:
			last = true
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
