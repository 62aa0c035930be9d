package core

import (
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"time"

	"tutti/internal/stack"
)

// A service is healed at once the first time, and then after pauses that double. healLimit attempts within
// healWindow end it, since a restart does then not help.
const (
	healLimit  = 5
	healWindow = 10 * time.Minute
	healPause  = time.Second
)

// healing holds the times of a service's recent attempts.
type healing []time.Time

// next returns when another attempt may be made, or false if none may.
func (h healing) next(now time.Time) (healing, time.Time, bool) {
	h = slices.DeleteFunc(h, func(at time.Time) bool { return now.Sub(at) > healWindow })
	if len(h) == 0 {
		return h, now, true
	}
	return h, h[len(h)-1].Add(healPause << (len(h) - 1)), len(h) < healLimit
}

// repairFor says what `heal` should do for a service, and to which instance. The request is zero if nothing.
func repairFor(record stack.Record, replicas []stack.Instance) (Request, stack.Instance) {
	name := record.Spec.Name
	if !record.Spec.Tutti.Heal || record.Idle || record.Pending || record.Failure != nil || record.Spec.IsJob() ||
		slices.ContainsFunc(replicas, func(i stack.Instance) bool { return i.Unknown != "" }) {
		return Request{}, stack.Instance{}
	}
	if wanted := record.Spec.Replicas(); len(replicas) < wanted {
		return Request{Kind: Scale, Replicas: map[string]int{name: wanted}, Heal: "an instance was removed"}, stack.Instance{Service: name, Kind: record.Spec.Kind(), Name: name}
	}
	for _, replica := range replicas {
		if isSick(replica) {
			return Request{Kind: Restart, Services: []string{name}, Index: replica.Index, NoDeps: true, Heal: "it is unhealthy: " + replica.CheckOutput}, replica
		}
	}
	return Request{}, stack.Instance{}
}

func isSick(i stack.Instance) bool {
	return i.Phase == stack.PhaseRunning && i.Health == stack.HealthFailing && !i.Stopped
}

// heal starts at most one repair, and only while no operation runs. It returns when to look again.
func (r *reconciler) heal() (soonest time.Time) {
	c, known := r.stack, r.stack.state()
	defer func() {
		if due := !soonest.IsZero(); due != known.healDue {
			c.set(func(s *state) { s.healDue = due })
		}
	}()
	if !known.quiet() {
		return soonest
	}
	for _, record := range known.records {
		if _, dismissed := c.dismissed.Load(record.Spec.Name); !record.Spec.Tutti.Heal && !dismissed || record.Intercept != nil || record.Spec.Kind() == stack.Resource {
			continue
		}
		name, now := record.Spec.Name, time.Now()
		// The mark is set just before the instance goes, so it is read on both sides of the view.
		_, markedBefore := c.dismissed.LoadAndDelete(name)
		replicas := c.view.Replicas(name)
		_, markedSince := c.dismissed.Load(name)
		request, instance := repairFor(c.followUser(record, replicas, markedBefore || markedSince), replicas)
		if request.Heal == "" || c.manager.lifetime.Err() != nil {
			continue
		}
		attempts, at, allowed := r.healings[name].next(now)
		// A check that fails because someone is stopping the instance needs no repair.
		if stopped := instance.Signalled.Add(record.Spec.StopGrace() + healPause); stopped.After(at) {
			at = stopped
		}
		switch r.healings[name] = attempts; {
		case at.After(now):
			soonest = earliest(soonest, at)
		case !allowed:
			r.giveUp(instance, request.Heal)
		default:
			request.ID, request.Connection = NewID(), c.header().Connection
			if op, _, err := c.begin(request, true); err != nil {
				slog.Warn("cannot heal a service", "service", name, "error", err)
			} else if op != nil {
				r.healings[name] = append(attempts, now)
				c.events.Add(instance, now, "heal", "reason", request.Heal, "attempt", strconv.Itoa(len(attempts)+1), "operation", op.id)
			}
			return soonest
		}
	}
	return soonest
}

// followUser stores a stop or a start that was made without tutti, so that a service that the user stopped is
// not put back when its container is removed afterwards, as `docker compose down` does.
func (c *controller) followUser(record stack.Record, replicas []stack.Instance, dismissed bool) stack.Record {
	name, idle := record.Spec.Name, record.Idle
	all := func(holds func(stack.Instance) bool) bool {
		return len(replicas) > 0 && !slices.ContainsFunc(replicas, func(i stack.Instance) bool { return !holds(i) })
	}
	switch short := len(replicas) < record.Spec.Replicas(); {
	case record.Pending, record.Failure != nil:
	case !record.Spec.Tutti.Heal:
		idle = idle || len(replicas) == 0
	case dismissed && short, all(func(i stack.Instance) bool { return i.Stopped && !i.Live() }):
		idle = true
	case !short && all(func(i stack.Instance) bool { return i.Live() && !i.Stopped }):
		idle = false
	}
	if idle == record.Idle {
		return record
	}
	// An operation that has begun meanwhile knows better.
	err := c.write(func(w *writer) {
		if w.current == nil && w.record(name) == record {
			w.changeRecord(name, func(r *stack.Record) { r.Follow(idle) })
		}
	})
	if err != nil {
		slog.Warn("cannot store that a service was stopped or started", "service", name, "error", err)
	}
	record.Follow(idle)
	return record
}

func (r *reconciler) giveUp(instance stack.Instance, why string) {
	c := r.stack
	failure := &stack.Failure{Service: instance.Service, Reason: fmt.Sprintf("heal gave up after %d attempts, and %s", healLimit, why), Transient: true}
	if instance.ID != "" {
		failure.Instance, failure.Lines = instance.Name, c.lastLines(c.manager.lifetime, instance, false)
	}
	if err := c.write(func(w *writer) { w.changeRecord(instance.Service, func(r *stack.Record) { r.Fail(failure) }) }); err != nil {
		slog.Warn("cannot store that healing has ended", "service", instance.Service, "error", err)
		return
	}
	delete(r.healings, instance.Service)
	c.events.Add(instance, time.Now(), "heal_gave_up", "reason", why)
}
