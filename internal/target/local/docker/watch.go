package docker

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/events"
	"github.com/moby/moby/client"
	"golang.org/x/sync/errgroup"

	"tutti/internal/host/background"
	"tutti/internal/stack"
)

// entry is what the driver knows of one container. Driver.mu guards all but looking.
type entry struct {
	// looking keeps inspections in order, so that an old answer never overwrites a new one.
	looking   sync.Mutex
	inspected *container.InspectResponse
	instance  stack.Instance
	// lookedAt is when the inspection began.
	lookedAt time.Time
	// acting counts the driver's own calls in flight. Each ends with a look, so events need none meanwhile.
	acting int
	queued bool
	// confirmation is the look that will tell whether the run has outlasted stack.SettleTime.
	confirmation *time.Timer
	ending
}

func (d *Driver) entry(id string) *entry {
	if d.entries[id] == nil {
		d.entries[id] = &entry{}
	}
	return d.entries[id]
}

func (d *Driver) known(id string) (stack.Instance, *container.InspectResponse) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if e := d.entries[id]; e != nil {
		return e.instance, e.inspected
	}
	return stack.Instance{}, nil
}

// acting runs a call on a container and then reports what became of it, whether or not the call failed.
func (d *Driver) acting(ctx context.Context, id string, call func() error) error {
	d.mu.Lock()
	e := d.entry(id)
	e.acting++
	d.mu.Unlock()
	err := call()
	d.mu.Lock()
	e.acting--
	d.mu.Unlock()
	if lookErr := d.look(context.WithoutCancel(ctx), id); err == nil {
		return lookErr
	}
	return err
}

// look inspects a container and reports it.
func (d *Driver) look(ctx context.Context, id string) error {
	if d.sink == nil {
		return nil
	}
	d.mu.Lock()
	e := d.entry(id)
	d.mu.Unlock()
	e.looking.Lock()
	defer e.looking.Unlock()
	d.mu.Lock()
	e.queued = false
	d.mu.Unlock()

	// An inspection waits for whatever the engine is doing to that container.
	ctx, cancel := context.WithTimeout(ctx, endurance)
	defer cancel()
	began := time.Now()
	result, err := d.api().ContainerInspect(ctx, id, client.ContainerInspectOptions{})
	last, inspected := d.known(id)
	mounts, image := last.Mounts, last.Image // they never change
	if err == nil && inspected == nil {
		mounts, err = d.mounts(ctx, &result.Container)
	}
	if err == nil && inspected == nil {
		image, err = d.imageName(ctx, &result.Container)
	}
	byUser := false
	if err == nil {
		byUser, err = d.explainExit(ctx, &result.Container)
	}
	var missed []events.Message
	if err == nil && inspected == nil {
		missed = d.missedEvents(ctx, &result.Container)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.entries[id] != e || d.lifetime.Err() != nil:
		return nil
	case cerrdefs.IsNotFound(err):
		d.drop(id)
		return nil
	case err != nil:
		d.confirm(id, e, stack.SettleTime)
		return err
	}
	instance := instanceOf(&result.Container, mounts)
	instance.Image = image
	switch now := time.Now(); {
	case e.inspected == nil:
		instance.UpSince = stack.OnOwnClock(instance.StartedAt, now)
	case instance.StartedAt.Equal(e.instance.StartedAt):
		instance.UpSince = e.instance.UpSince
	default:
		instance.UpSince = now
	}
	for _, message := range missed {
		e.note(message, result.Container.Config.StopSignal)
	}
	e.byUser = e.byUser || byUser
	e.explain(&instance)
	instance.Unconfirmed = instance.Settles() && began.Sub(instance.UpSince) < stack.SettleTime
	e.inspected, e.instance, e.lookedAt = &result.Container, instance, began
	d.confirm(id, e, time.Until(instance.UpSince.Add(stack.SettleTime)))
	d.sink.Put(instance)
	return nil
}

// confirm looks at an unconfirmed run again after a pause. Silence proves nothing: the engine tells of an exit only
// when it has cleaned up, which takes seconds on a busy machine. The caller holds d.mu.
func (d *Driver) confirm(id string, e *entry, pause time.Duration) {
	if e.confirmation != nil {
		e.confirmation.Stop()
	}
	if e.instance.Unconfirmed {
		e.confirmation = time.AfterFunc(pause, func() { _ = d.look(d.lifetime, id) }) // one that fails comes again
	}
}

// drop reports a container as gone. The caller holds d.mu.
func (d *Driver) drop(id string) {
	e := d.entries[id]
	if e == nil || d.sink == nil || d.lifetime.Err() != nil {
		return
	}
	// One of `run --rm` can be gone before the look that its exit has called for, and `wait` needs its code.
	if last := &e.instance; last.OneOff && last.Live() && e.died {
		last.Phase, last.ExitCode, last.FinishedAt = stack.PhaseExited, *e.lastExit, time.Now()
		d.sink.Put(*last)
	}
	// It may have been stopped and removed between two looks, which is not the same as being removed.
	if last := e.instance; e.stopped && e.inspected != nil && !last.Stopped {
		last.Phase, last.Stopped = stack.PhaseExited, true
		d.sink.Put(last)
	}
	delete(d.entries, id)
	d.sink.Drop(id)
}

// Refresh implements driver.Driver.
func (d *Driver) Refresh(ctx context.Context) error {
	d.refreshing.Lock()
	defer d.refreshing.Unlock()
	err := d.refresh(ctx)
	if ctx.Err() == nil {
		d.sink.Unreachable(stack.Container, err)
		if err != nil {
			go d.reconnect()
		}
	}
	return err
}

func (d *Driver) refresh(ctx context.Context) error {
	d.mu.Lock()
	resumed := !d.watching
	d.mu.Unlock()
	if resumed {
		// The stream opens before the listing, so that nothing falls between them.
		if err := d.Ping(ctx); err != nil {
			return err
		}
		d.watch()
	} else if d.catchUp(ctx) {
		return nil
	}
	return d.link.changes.relist(func() error { return d.list(ctx, resumed) })
}

// list looks at every container that is not as it was last seen, or with all at every one.
func (d *Driver) list(ctx context.Context, all bool) error {
	d.mu.Lock()
	unlisted := maps.Clone(d.entries)
	d.mu.Unlock()
	listed, err := d.api().containers(ctx, d.ownFilter())
	if err != nil {
		return d.unreachable(ctx, err)
	}
	var looks errgroup.Group
	looks.SetLimit(looksAtOnce)
	for _, summary := range listed {
		if !isInstance(summary.Labels) {
			continue
		}
		delete(unlisted, summary.ID)
		if _, inspected := d.known(summary.ID); all || outdated(inspected, summary) {
			looks.Go(func() error { return d.look(ctx, summary.ID) })
		}
	}
	for id := range unlisted {
		looks.Go(func() error { return d.look(ctx, id) })
	}
	return d.unreachable(ctx, looks.Wait())
}

// outdated reports whether a listing shows something whose event has not been handled yet, or that has no
// event with the project's label.
func outdated(inspected *container.InspectResponse, summary container.Summary) bool {
	if inspected == nil || inspected.State.Status != summary.State || !slices.Contains(summary.Names, inspected.Name) {
		return true
	}
	return summary.NetworkSettings != nil && inspected.NetworkSettings != nil &&
		!slices.Equal(slices.Sorted(maps.Keys(summary.NetworkSettings.Networks)), networkNames(inspected))
}

func (d *Driver) watch() {
	ctx, cancel := context.WithCancel(d.lifetime)
	stream := d.api().Events(ctx, client.EventsListOptions{Filters: d.ownFilter().Add("type", "container")})
	if d.mayReplay() { // a network's events have none of the container's labels
		networks := d.api().Events(ctx, client.EventsListOptions{Filters: make(client.Filters).Add("type", "network").Add("event", "connect", "disconnect")})
		go func() {
			defer cancel()
			_ = eachEvent(networks, d.link.changes.note) // its end ends the other
		}()
	}
	d.mu.Lock()
	d.watching = true
	d.mu.Unlock()
	go func() {
		defer cancel()
		_ = eachEvent(stream, d.handle) // the next listing says what is wrong
		d.link.changes.invalidate()
		d.mu.Lock()
		d.watching = false
		d.mu.Unlock()
		d.reconnect()
	}()
}

// reconnect lists afresh until the engine answers and its event stream holds.
func (d *Driver) reconnect() {
	d.mu.Lock()
	already := d.noteReconnecting(true)
	d.mu.Unlock()
	if already {
		return
	}
	for pause := 50 * time.Millisecond; background.Sleep(d.lifetime, pause) == nil; pause = min(2*pause, 5*time.Second) {
		err := d.Refresh(d.lifetime)
		d.mu.Lock()
		fixed := err == nil && d.watching
		d.noteReconnecting(!fixed)
		d.mu.Unlock()
		if fixed {
			return
		}
	}
}

// noteReconnecting reports the containers anew at a change, since Holder's answers change with it. The caller holds d.mu.
func (d *Driver) noteReconnecting(now bool) (before bool) {
	if before = d.reconnecting.Swap(now); before != now && d.lifetime.Err() == nil {
		for _, e := range d.entries {
			if e.inspected != nil {
				d.sink.Put(e.instance)
			}
		}
	}
	return before
}

// handle takes an event as a hint to look again.
func (d *Driver) handle(message events.Message) {
	if !isInstance(message.Actor.Attributes) {
		return
	}
	d.link.changes.note(message)
	id := message.Actor.ID
	d.mu.Lock()
	defer d.mu.Unlock()
	switch action, _, _ := strings.Cut(string(message.Action), ":"); events.Action(action) {
	case events.ActionDie, events.ActionStop, events.ActionStart, events.ActionKill:
		e, stopSignal := d.entry(id), ""
		if e.inspected != nil {
			stopSignal = e.inspected.Config.StopSignal
		}
		if !e.note(message, stopSignal) {
			return
		}
	case events.ActionExecDie:
		// While a container stays unhealthy, this is the only sign of a new verdict.
		if e := d.entries[id]; e == nil || e.instance.Health != stack.HealthFailing {
			return
		}
	case events.ActionDestroy, events.ActionRemove: // the second is Podman's; there is nothing left to look at
		d.drop(id)
		return
	case events.ActionCreate, events.ActionHealthStatus, events.ActionPause, events.ActionUnPause,
		events.ActionRename, events.ActionUpdate:
	default:
		return
	}
	if e := d.entry(id); e.acting == 0 && !e.queued {
		e.queued = true
		go func() {
			if err := d.look(d.lifetime, id); err != nil {
				slog.Warn("cannot inspect a container", "id", stack.ShortID(id), "error", err)
			}
		}()
	}
}
