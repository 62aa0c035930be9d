package core

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"tutti/internal/plan"
	"tutti/internal/stack"
)

// attend starts what follows from changes that no command on this stack has made: the end of an interception, the
// loss of the last user, and new values. It starts at most one operation, and only while none runs. It returns
// when to look again, or nil.
func (r *runner) attend() <-chan time.Time {
	r.mu.Lock()
	quiet := r.current == nil && r.interrupted == nil && r.observedAll && !r.header.Down
	current := r.current
	r.mu.Unlock()
	abandoned := r.abandoned()
	// Waiting for instances whose values are out of date again would hold up the update that fixes them.
	if current != nil && current.kind == string(Rewire) && current.planned.Load() && r.rewiring().outdated {
		current.cancel(errors.New("what it consumes has changed again"))
	}
	if !quiet {
		return nil
	}
	var again <-chan time.Time
	request, state := abandoned, ""
	if kind, turn := r.departure(); turn && request.Kind == "" {
		request = departureRequest(kind)
	} else if request.Kind == "" && kind == "" {
		due := r.rewiring()
		if state, again = stack.DigestOf(due.values), due.again; len(due.values) > 0 {
			request = Request{Kind: Rewire, Services: slices.Sorted(maps.Keys(due.values)), Cause: "what it consumes has changed"}
		}
	}
	if request.Kind == "" {
		r.attempted = ""
		if len(r.uses())+len(r.snapshot().Guests) > 0 { // another stack's address may have moved behind a relay
			if err := r.bridge(r.engine.lifetime, false, func(string) {}); err != nil && r.engine.lifetime.Err() == nil {
				slog.Warn("cannot update the relays", "stack", r.id, "error", err)
			}
		}
		return again
	}
	// What has been tried and has changed nothing is not tried again until something else has.
	key := fmt.Sprint(request.key(), state, r.commands.Load())
	if key != r.attempted && r.volunteer(request) != nil {
		r.attempted = key
	}
	return again
}

// volunteer begins an operation that no command has asked for, unless another is running.
func (r *runner) volunteer(request Request) *operation {
	header := r.snapshot()
	request.ID, request.Connection, request.Env = NewID(), header.Connection, fallbackEnv(stack.Value(r.lastEnv.Load()), header.Env)
	r.mu.Lock()
	interrupted := r.interrupted != nil
	r.mu.Unlock()
	if interrupted || r.engine.lifetime.Err() != nil {
		return nil
	}
	op, _, err := r.begin(request, true)
	if err != nil {
		slog.Warn("cannot begin an operation", "stack", r.id, "kind", request.Kind, "error", err)
	}
	return op
}

// rewiring is the services that are due for an update, with their values.
type rewiring struct {
	values map[string]map[string]string
	// outdated is set if one has been planned with other values.
	outdated bool
	again    <-chan time.Time
}

// rewiring finds the services whose supplied values have changed, and those that were held and can go on.
// It ends, since an update changes no address and runs no provider again.
func (r *runner) rewiring() (due rewiring) {
	var candidates []stack.Record
	r.mu.Lock()
	for _, record := range r.records {
		consumes := len(record.Spec.Supplied) > 0 || len(r.provisions) > 0 && len(record.Spec.Compose.DependsOn) > 0
		if !record.Idle && record.Intercept == nil && (record.Held || consumes && !record.Pending && record.Spec.Kind() != stack.Resource) {
			candidates = append(candidates, record)
		}
	}
	r.mu.Unlock()
	if len(candidates) == 0 {
		return due
	}

	due.values = map[string]map[string]string{}
	w := r.newWiring(r.engine.lifetime, nil)
	status := sync.OnceValue(func() Status { return r.status(false) })
	for _, record := range candidates {
		name := record.Spec.Name
		supplied, err := w.Supply(record.Spec, false)
		changed := err == nil && !maps.Equal(supplied, record.Spec.Supplied) && !record.Spec.WithSupplied(supplied).Incomplete()
		if !record.Held && !changed {
			continue
		}
		h, hindered := r.hindrance(record.Spec)
		waits := record.Held && slices.ContainsFunc(status().Services, func(s ServiceStatus) bool { return s.Name == name && len(s.WaitingFor) > 0 })
		if h.State == stack.Starting || waits && slices.ContainsFunc(status().Services, func(s ServiceStatus) bool { return s.State == stack.Starting }) {
			due.again = time.After(stack.SettleTime) // one with no check comes up by time alone
		}
		if !hindered && !waits {
			due.values[name], due.outdated = supplied, due.outdated || changed && !record.Spec.Incomplete()
		}
	}
	return due
}

// rewire applies services as they are on record, with the values that there are now. It adds no revision.
func (op *operation) rewire(ctx context.Context) error {
	if err := op.refresh(ctx); err != nil {
		return err
	}
	specs := map[string]*stack.Service{}
	for _, name := range op.request.Services {
		if record := op.record(name); record.Spec != nil && !record.Idle {
			specs[name] = record.Spec
			op.events.add(stack.Instance{Service: name, Name: name, Kind: record.Spec.Kind()}, time.Now(), "rewire", "operation", op.id)
		}
	}
	return op.apply(ctx, op.stackOf(specs), plan.Options{}, nil)
}
