package target

import (
	"context"
	"time"

	"tutti/internal/stack"
)

// Courier is an Orchestrator whose objects someone else applies, all at once and in no order. Apply, Stop and Remove
// come after the delivery of their change, and do only what is left.
type Courier interface {
	Orchestrator
	// Send hands over all of a parcel, or nothing.
	Send(ctx context.Context, parcel Parcel) (Delivery, error)
	// Holdup says what, as of the last Refresh, keeps deliveries from the cluster, or "".
	Holdup() string
	// Installed returns the app that has been sent, without its secrets, or nil.
	Installed(ctx context.Context) (*stack.App, error)
}

// Parcel is what is to change.
type Parcel struct {
	// Title says in one line who asks, and for what.
	Title   string
	Changes []Change
	// Planned is set where the changes come from the last Survey, and All where the whole stack goes.
	Planned, All bool
	// App is what the stack is an instance of, if anything.
	App *stack.App
	// Timeout bounds each leg that stands still. Deadline, if set, bounds them all.
	Timeout  time.Duration
	Deadline time.Time
	Reporter
}

// Delivery is a parcel on its way.
type Delivery struct {
	// Summary says what was handed over.
	Summary string
	// Legs are to be awaited in order. After the last, the view shows all that has been applied.
	Legs []Leg
	// Arrived reports whether the view's workload is the one that was sent. applied is set after the last leg.
	Arrived func(service string, applied bool) bool
}

// Leg is one part of the way.
type Leg struct {
	Name  string
	Await func(ctx context.Context, progress Progress) (outcome string, err error)
}
