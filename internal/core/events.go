package core

import (
	"context"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"tutti/internal/core/store"
	"tutti/internal/host/background"
	"tutti/internal/stack"
)

// eventLog turns changes of the view into events, with Docker's names for both kinds of instance.
type eventLog struct {
	// since keeps what happened before the stack was opened from passing as news.
	since time.Time
	// live counts the instances that run.
	live   atomic.Int64
	stored background.Signal

	flushing sync.Mutex
	mu       sync.Mutex
	unstored []stack.Event
}

func (l *eventLog) observe(before, after *stack.Instance) {
	was, is := stack.Value(before), stack.Value(after)
	if was.Live() {
		l.live.Add(-1)
	}
	if is.Live() {
		l.live.Add(1)
	}
	if after == nil {
		l.add(was, time.Now(), "destroy")
		return
	}
	news := func(old, now time.Time) bool { return !now.Equal(old) && (before != nil || now.After(l.since)) }
	if news(was.CreatedAt, is.CreatedAt) {
		l.add(is, is.CreatedAt, "create")
	}
	// One observation can show a start and an exit, in either order.
	started, died := news(was.StartedAt, is.StartedAt), news(was.FinishedAt, is.FinishedAt)
	if started && is.Phase != stack.PhaseRunning {
		l.add(is, is.StartedAt, "start")
	}
	if died {
		l.add(is, is.FinishedAt, "die", "exitCode", strconv.Itoa(is.ExitCode))
	}
	if started && is.Phase == stack.PhaseRunning {
		l.add(is, is.StartedAt, "start")
	}
	if before == nil {
		return
	}
	switch {
	case is.Stopped && !is.Live() && (was.Live() || !was.Stopped):
		l.add(is, time.Now(), "stop")
	case is.Phase == stack.PhasePaused && was.Phase != is.Phase:
		l.add(is, time.Now(), "pause")
	case was.Phase == stack.PhasePaused && is.Phase == stack.PhaseRunning:
		l.add(is, time.Now(), "unpause")
	case is.Health != was.Health && (is.Health == stack.HealthPassing || is.Health == stack.HealthFailing):
		l.add(is, time.Now(), "health_status: "+string(is.Health))
	}
}

// add takes further attributes as keys and values in turn.
func (l *eventLog) add(instance stack.Instance, at time.Time, action string, attributes ...string) {
	event := stack.Event{Time: at.UTC(), Type: instance.Kind, Service: instance.Service, ID: instance.ID, Action: action, Attributes: map[string]string{"name": instance.Name}}
	if instance.Image != "" {
		event.Attributes["image"] = instance.Image
	}
	for i := 0; i+1 < len(attributes); i += 2 {
		event.Attributes[attributes[i]] = attributes[i+1]
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unstored = append(l.unstored[max(0, len(l.unstored)-store.KeptEvents+1):], event)
}

func (l *eventLog) flush(db database, id string) {
	l.flushing.Lock()
	defer l.flushing.Unlock()
	l.mu.Lock()
	events := l.unstored
	l.unstored = nil
	l.mu.Unlock()
	if len(events) == 0 {
		return
	}
	if err := db.transact(func(tx transaction) { tx.AddEvents(id, events) }); err != nil {
		slog.Warn("cannot store events", "stack", id, "lost", len(events), "error", err)
	}
	l.stored.Fire()
}

// EventRange selects events: those after a sequence number, within two times. With no end it goes on for ever.
type EventRange struct {
	After        int64
	Since, Until time.Time
}

// Events sends a stack's stored events, and then new ones as they happen.
func (e *Engine) Events(ctx context.Context, ref Ref, selection Selection, span EventRange, send func(stack.Event) error) error {
	c, release := e.acquire(ref)
	defer release()
	if err := c.observeAs(ctx, ref, Selection{}); err != nil {
		return err
	}
	// Someone may watch for the events of a stack that has yet to start, whose services no one here knows.
	if c.isStored() {
		if err := c.checkSelection(ref, selection.Services, 0); err != nil {
			return err
		}
	}
	var end <-chan time.Time
	if !span.Until.IsZero() {
		end = time.After(time.Until(span.Until))
	}
	for named, last := set(selection.Services), false; ; {
		c.events.flush(e.store, c.id)
		stored := c.events.stored.Wait()
		events, err := e.store.Events(c.id, span.After)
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
