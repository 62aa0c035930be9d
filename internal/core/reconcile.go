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

// reconcileUses starts what follows from changes that no command on this stack has made: the end of an interception, the
// loss of the last user, and new values. It starts at most one operation, and only while none runs. It returns
// when to look again, or nil.
func (c *controller) reconcileUses() <-chan time.Time {
	c.mu.Lock()
	quiet := c.current == nil && c.interrupted == nil && c.observedAll && !c.hdr.Down
	current := c.current
	c.mu.Unlock()
	abandoned := c.abandoned()
	// Waiting for instances whose values are out of date again would hold up the update that fixes them.
	if current != nil && current.kind == string(Rewire) && current.planned.Load() && c.rewiring().outdated {
		current.cancel(errors.New("what it consumes has changed again"))
	}
	if !quiet {
		return nil
	}
	var again <-chan time.Time
	request, state := abandoned, ""
	if kind, turn := c.departure(); turn && request.Kind == "" {
		request = departureRequest(kind)
	} else if request.Kind == "" && kind == "" {
		due := c.rewiring()
		if state, again = stack.DigestOf(due.values), due.again; len(due.values) > 0 {
			request = Request{Kind: Rewire, Services: slices.Sorted(maps.Keys(due.values)), Cause: "what it consumes has changed"}
		}
	}
	if request.Kind == "" {
		c.attempted = ""
		if len(c.uses())+len(c.header().OneOffs) > 0 { // another stack's address may have moved behind a relay
			if err := c.bridge(c.manager.lifetime, false, func(string) {}); err != nil && c.manager.lifetime.Err() == nil {
				slog.Warn("cannot update the relays", "stack", c.id, "error", err)
			}
		}
		return again
	}
	// What has been tried and has changed nothing is not tried again until something else has.
	key := fmt.Sprint(request.key(), state, c.commands.Load())
	if key != c.attempted && c.beginUnasked(request) != nil {
		c.attempted = key
	}
	return again
}

// beginUnasked begins an operation that no command has asked for, unless another is running.
func (c *controller) beginUnasked(request Request) *operation {
	header := c.header()
	request.ID, request.Connection, request.Env = NewID(), header.Connection, fallbackEnv(stack.Value(c.lastEnv.Load()), header.Env)
	c.mu.Lock()
	interrupted := c.interrupted != nil
	c.mu.Unlock()
	if interrupted || c.manager.lifetime.Err() != nil {
		return nil
	}
	op, _, err := c.begin(request, true)
	if err != nil {
		slog.Warn("cannot begin an operation", "stack", c.id, "kind", request.Kind, "error", err)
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
func (c *controller) rewiring() (due rewiring) {
	var candidates []stack.Record
	c.mu.Lock()
	for _, record := range c.records {
		consumes := len(record.Spec.Supplied) > 0 || len(c.provisions) > 0 && len(record.Spec.Compose.DependsOn) > 0
		if !record.Idle && record.Intercept == nil && (record.Held || consumes && !record.Pending && record.Spec.Kind() != stack.Resource) {
			candidates = append(candidates, record)
		}
	}
	c.mu.Unlock()
	if len(candidates) == 0 {
		return due
	}

	due.values = map[string]map[string]string{}
	w := c.newWiring(c.manager.lifetime, nil)
	status := sync.OnceValue(func() Status { return c.status(false) })
	for _, record := range candidates {
		name := record.Spec.Name
		supplied, err := w.Supply(record.Spec, false)
		changed := err == nil && !maps.Equal(supplied, record.Spec.Supplied) && !record.Spec.WithSupplied(supplied).Incomplete()
		if !record.Held && !changed {
			continue
		}
		h, blocked := c.blockerOf(record.Spec)
		waits := record.Held && slices.ContainsFunc(status().Services, func(s ServiceStatus) bool { return s.Name == name && len(s.WaitingFor) > 0 })
		if h.State == stack.Starting || waits && slices.ContainsFunc(status().Services, func(s ServiceStatus) bool { return s.State == stack.Starting }) {
			due.again = time.After(stack.SettleTime) // one with no check comes up by time alone
		}
		if !blocked && !waits {
			due.values[name], due.outdated = supplied, due.outdated || changed && !record.Spec.Incomplete()
		}
	}
	return due
}

func (*controller) checkRewire(context.Context, *Request) error {
	return stack.Invalidf("only tutti itself asks for a %s", Rewire)
}

// desireRewire takes services as they are on record, with the values that there are now. It adds no revision.
func (op *operation) desireRewire(context.Context) (desired, error) {
	specs := map[string]*stack.Service{}
	for _, name := range op.request.Services {
		if record := op.stack.record(name); record.Spec != nil && !record.Idle {
			specs[name] = record.Spec
			op.stack.events.add(stack.Instance{Service: name, Name: name, Kind: record.Spec.Kind()}, time.Now(), "rewire", "operation", op.id)
		}
	}
	return towards(op.stack.stackOf(specs), plan.Options{}), nil
}
