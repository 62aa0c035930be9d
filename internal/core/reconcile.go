package core

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"tutti/internal/host/background"
	"tutti/internal/stack"
)

// reconciler does what follows from an observation outside any operation. One pass runs at a time.
type reconciler struct {
	stack *controller
	// observed and changed close at the first change since the last pass began.
	observed, changed <-chan struct{}
	// attempted tells the last operation that it has begun for other stacks' sake from the next.
	attempted string
	healings  map[string]healing
	// interceptions holds, by token, what closes when each ends.
	interceptions map[string]chan struct{}
	// logsFrom is what obsoleteBefore said when the kept logs were last read.
	logsFrom int
}

func newReconciler(c *controller) *reconciler {
	return &reconciler{stack: c, observed: c.view.Changed(), changed: c.changed.Wait(), healings: map[string]healing{}, interceptions: map[string]chan struct{}{}}
}

// wakeUps is what calls for another pass. last is set after the one that the daemon's end has called for.
type wakeUps struct {
	observed, changed, others <-chan struct{}
	timer                     <-chan time.Time
	last                      bool
}

// burst is how long changes are gathered, since they are cheaper to store together.
const burst = 20 * time.Millisecond

func (r *reconciler) pass(rest time.Duration) (next wakeUps) {
	c, lifetime := r.stack, r.stack.manager.lifetime
	if rest > 0 {
		_ = background.Sleep(lifetime, rest) // its end is seen below
	}
	if lifetime.Err() != nil {
		if !c.can.Workloads {
			r.heal() // which now only stores what the user has stopped
		}
		return wakeUps{last: true}
	}
	// Only its own changes concern others, or two stacks would wake each other for ever.
	if next.observed, next.changed = c.view.Changed(), c.changed.Wait(); isClosed(r.observed) || isClosed(r.changed) {
		c.manager.anyChange.Fire()
	}
	if r.observed, r.changed = next.observed, next.changed; c.header().OnDemand || len(c.uses()) > 0 {
		next.others = c.manager.anyChange.Wait()
	}
	if c.can.Workloads { // which heals by itself
		_ = c.pull(lifetime) // the next command reports it
	} else {
		next.timer = at(earliest(c.clearRecovered(), r.followUses(), r.heal()))
	}
	c.noteLateCrashes(lifetime)
	if from := c.obsoleteBefore(); from != r.logsFrom {
		r.logsFrom = from
		c.keptLogs() // which deletes the others
	}
	c.flush()
	c.manager.Changed.Fire()
	return next
}

// earliest leaves out zero times, and is zero if all are.
func earliest(times ...time.Time) (first time.Time) {
	for _, t := range times {
		if first.IsZero() || !t.IsZero() && t.Before(first) {
			first = t
		}
	}
	return first
}

// clearRecovered ends the failures of services that have recovered by themselves. It returns when to look again.
func (c *controller) clearRecovered() (recheck time.Time) {
	for name, record := range c.state().records {
		if record.Failure == nil || !record.Failure.Transient {
			continue
		}
		seen, now := c.observed(name, c.view.Replicas(name)), time.Now()
		if !c.record(name).Recovered(seen, now) {
			for _, instance := range seen.Replicas {
				recheck = stack.Soonest(now, recheck, instance.NextChange(now))
			}
			continue
		}
		err := c.write(func(w *writer) {
			if w.record(name).Recovered(seen, now) {
				w.changeRecord(name, (*stack.Record).Recover)
			}
		})
		if err != nil {
			slog.Warn("cannot store a service's recovery", "service", name, "error", err)
		}
	}
	return recheck
}

// followUses starts what follows from changes that no command on this stack has made: the end of an interception, the
// loss of the last user, and new values. It starts at most one operation, and only while none runs. It returns
// when to look again.
func (r *reconciler) followUses() (again time.Time) {
	c := r.stack
	quiet, current, abandoned := c.state().quiet(), c.state().current, r.abandoned()
	// Waiting for instances whose values are out of date again would hold up the update that fixes them.
	if current != nil && current.kind == string(Rewire) && current.planned.Load() && c.rewiring().outdated {
		current.cancel(errors.New("what it consumes has changed again"))
	}
	if !quiet {
		return again
	}
	request, values := abandoned, ""
	if kind, turn := c.departure(); turn && request.Kind == "" {
		request = departureRequest(kind)
	} else if request.Kind == "" && kind == "" {
		due := c.rewiring()
		if values, again = stack.DigestOf(due.values), due.again; len(due.values) > 0 {
			request = Request{Kind: Rewire, Services: slices.Sorted(maps.Keys(due.values)), Cause: "what it consumes has changed"}
		}
	}
	if request.Kind == "" {
		r.attempted = ""
		if len(c.uses())+len(c.header().OneOffs) > 0 { // another stack's address may have moved behind a relay
			if err := c.bridge(c.manager.lifetime, false, func(string) {}); err != nil && c.manager.lifetime.Err() == nil {
				slog.Warn("cannot update the relays", "stack", c.id, "error", err)
			}
		}
		return again
	}
	// What has been tried and has changed nothing is not tried again until something else has.
	key := fmt.Sprint(request.key(), values, c.state().commands)
	if key != r.attempted && c.beginUnasked(request) != nil {
		r.attempted = key
	}
	return again
}

// beginUnasked begins an operation that no command has asked for, unless another is running.
func (c *controller) beginUnasked(request Request) *operation {
	header := c.header()
	request.ID, request.Connection, request.Env = NewID(), header.Connection, fallbackEnv(stack.Value(c.state().lastEnv), header.Env)
	if c.state().interrupted != nil || c.manager.lifetime.Err() != nil {
		return nil
	}
	op, _, err := c.begin(request, true)
	if err != nil {
		slog.Warn("cannot begin an operation", "stack", c.id, "kind", request.Kind, "error", err)
	}
	return op
}
