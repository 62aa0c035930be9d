package target

import (
	"context"
	"time"

	"tutti/internal/stack"
)

// Applier is an Orchestrator whose objects someone else applies, all at once and in no order. Apply and End
// come after the delivery of their change, and do only what is left.
type Applier interface {
	Orchestrator
	// Send hands over all of a commit, or nothing.
	Send(ctx context.Context, commit Commit) (Delivery, error)
	// Blocker says what, as of the last Refresh, keeps deliveries from the cluster, or "".
	Blocker() string
	// Installed returns the app that has been sent, without its secrets, or nil.
	Installed(ctx context.Context) (*stack.App, error)
}

// Commit is what is to change.
type Commit struct {
	// Title says in one line who asks, and for what.
	Title   string
	Changes []Change
	// Planned is set where the changes come from the last Observe, and All where the whole stack goes.
	Planned, All bool
	// App is what the stack is an instance of, if anything.
	App *stack.App
	// Timeout bounds each stage that stands still. Deadline, if set, bounds them all.
	Timeout  time.Duration
	Deadline time.Time
	Reporter
}

// Delivery is a commit on its way.
type Delivery struct {
	// Summary says what was handed over.
	Summary string
	// Applier names who applies it. Mismatch is the failure of a service that the last stage has not brought.
	Applier  string
	Mismatch stack.Failure
	// Stages are to be awaited in order. After the last, the view shows all that has been applied.
	Stages []Stage
	// Arrived reports whether the view's workload is the one that was sent. applied is set after the last stage.
	Arrived func(service string, applied bool) bool
}

// Stage is one part of the way.
type Stage struct {
	Name  string
	Await func(ctx context.Context, progress Progress) (outcome string, err error)
}
