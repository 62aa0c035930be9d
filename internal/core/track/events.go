// Package track derives from the changes of a stack's view what no runtime remembers: events, crashes, and who had an
// address when.
package track

import (
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"tutti/internal/core/store"
	"tutti/internal/host/background"
	"tutti/internal/stack"
)

// Events turns changes of the view into events, with Docker's names for both kinds of instance.
type Events struct {
	// Since keeps what happened before the stack was opened from passing as new.
	Since time.Time
	// Live counts the instances that run.
	Live atomic.Int64
	// Stored fires after each flush.
	Stored background.Signal

	flushing sync.Mutex
	mu       sync.Mutex
	unstored []stack.Event
}

// Observe takes a change to the view.
func (l *Events) Observe(before, after *stack.Instance) {
	was, is := stack.Value(before), stack.Value(after)
	if was.Live() {
		l.Live.Add(-1)
	}
	if is.Live() {
		l.Live.Add(1)
	}
	if after == nil {
		l.Add(was, time.Now(), "destroy")
		return
	}
	isNew := func(old, now time.Time) bool { return !now.Equal(old) && (before != nil || now.After(l.Since)) }
	if isNew(was.CreatedAt, is.CreatedAt) {
		l.Add(is, is.CreatedAt, "create")
	}
	// One observation can show a start and an exit, in either order.
	started, died := isNew(was.StartedAt, is.StartedAt), isNew(was.FinishedAt, is.FinishedAt)
	if started && is.Phase != stack.PhaseRunning {
		l.Add(is, is.StartedAt, "start")
	}
	if died {
		l.Add(is, is.FinishedAt, "die", "exitCode", strconv.Itoa(is.ExitCode))
	}
	if started && is.Phase == stack.PhaseRunning {
		l.Add(is, is.StartedAt, "start")
	}
	if before == nil {
		return
	}
	switch {
	case is.Stopped && !is.Live() && (was.Live() || !was.Stopped):
		l.Add(is, time.Now(), "stop")
	case is.Phase == stack.PhasePaused && was.Phase != is.Phase:
		l.Add(is, time.Now(), "pause")
	case was.Phase == stack.PhasePaused && is.Phase == stack.PhaseRunning:
		l.Add(is, time.Now(), "unpause")
	case is.Health != was.Health && (is.Health == stack.HealthPassing || is.Health == stack.HealthFailing):
		l.Add(is, time.Now(), "health_status: "+string(is.Health))
	}
}

// Add takes further attributes as keys and values in turn.
func (l *Events) Add(instance stack.Instance, at time.Time, action string, attributes ...string) {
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

// Flush hands those that have not been stored to save, in order.
func (l *Events) Flush(save func([]stack.Event)) {
	l.flushing.Lock()
	defer l.flushing.Unlock()
	l.mu.Lock()
	events := l.unstored
	l.unstored = nil
	l.mu.Unlock()
	if len(events) == 0 {
		return
	}
	save(events)
	l.Stored.Fire()
}
