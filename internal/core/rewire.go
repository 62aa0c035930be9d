package core

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"tutti/internal/plan"
	"tutti/internal/stack"
)

// rewiring is the services that are due for an update, with their values.
type rewiring struct {
	values map[string]map[string]string
	// outdated is set if one has been planned with other values.
	outdated bool
	again    time.Time
}

// rewiring finds the services whose supplied values have changed, and those that were held and can go on.
// It ends, since an update changes no address and runs no provider again.
func (c *controller) rewiring() (due rewiring) {
	var candidates []stack.Record
	known := c.state()
	for _, record := range known.records {
		consumes := len(record.Spec.Supplied) > 0 || len(known.provisions) > 0 && len(record.Spec.Compose.DependsOn) > 0
		if !record.Idle && record.Intercept == nil && (record.Held || consumes && !record.Pending && record.Spec.Kind() != stack.Resource) && !c.hasPaused(record.Spec.Name) {
			candidates = append(candidates, record)
		}
	}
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
			due.again = time.Now().Add(stack.SettleTime) // one with no check comes up by time alone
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
		if record := op.stack.record(name); record.Spec != nil && !record.Idle && !op.stack.hasPaused(name) {
			specs[name] = record.Spec
			op.stack.events.Add(stack.Instance{Service: name, Name: name, Kind: record.Spec.Kind()}, time.Now(), "rewire", "operation", op.id)
		}
	}
	return towards(op.stack.stackOf(specs), plan.Options{}), nil
}
