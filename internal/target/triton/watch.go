package triton

import (
	"context"
	"errors"
	"net"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"tutti/internal/stack"
	"tutti/internal/target/triton/cloudapi"
)

// The pauses between two listings. After an operation they grow from the first to the second.
const (
	quickPause = 250 * time.Millisecond
	slowPause  = 30 * time.Second
)

const (
	// inspectedAtOnce bounds the running machines of a stack that the Docker endpoint is asked about at first
	// sight. In a larger stack it is asked only about those that change.
	inspectedAtOnce = 100
	sideBySide      = 8
	reachTimeout    = 2 * time.Second
)

// pace decides when to list next.
type pace struct {
	// hurried counts those that wait for a change, and failures the listings in a row that have failed.
	hurried, failures int
	listed, active    time.Time
}

func (p pace) pause() time.Duration {
	pause := quickPause
	if p.hurried == 0 {
		pause = min(max(p.listed.Sub(p.active), quickPause), slowPause)
	}
	return min(max(pause, quickPause<<min(p.failures, 8)), slowPause)
}

// Hurry implements target.Poller.
func (d *machines) Hurry() (relax func()) {
	add := func(n int) {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.pace.hurried, d.pace.active = d.pace.hurried+n, time.Now()
		d.paced.Fire()
	}
	add(1)
	return func() { add(-1) }
}

// watch lists for as long as there is something to hear of.
func (d *machines) watch() {
	for {
		paced := d.paced.Wait()
		var due <-chan time.Time
		d.mu.Lock()
		listed := d.pace.listed
		if !listed.IsZero() && (len(d.shown) > 0 || d.pace.hurried > 0) {
			due = time.After(time.Until(listed.Add(d.pace.pause())))
		}
		d.mu.Unlock()
		select {
		case <-paced:
		case <-due:
			_ = d.list(d.lifetime, listed) // the sink has heard of it
		case <-d.lifetime.Done():
			return
		}
	}
}

// Refresh implements driver.Driver.
func (d *machines) Refresh(ctx context.Context) error { return d.list(ctx, time.Time{}) }

// list reports what has changed. Given the time of the last listing, it does nothing if there has been another.
func (d *machines) list(ctx context.Context, last time.Time) error {
	select {
	case d.listing <- struct{}{}:
		defer func() { <-d.listing }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	d.mu.Lock()
	overtaken := !last.IsZero() && d.pace.listed.After(last)
	d.mu.Unlock()
	if overtaken {
		return nil
	}
	began := time.Now()
	seen, err := d.gather(ctx)
	var present []member
	var next map[string]run
	if err == nil {
		present, next = d.absorb(seen)
		d.enquire(ctx, present, next)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	if d.pace.failures++; err == nil {
		d.pace.failures = 0
		d.publish(present, next, began)
	}
	d.pace.listed, d.unreachable = time.Now(), err
	d.sink.Unreachable(stack.Container, err)
	d.paced.Fire()
	d.changed.Fire()
	return err
}

// gather lists the machines, and asks after those that the listing should have had.
func (d *machines) gather(ctx context.Context) ([]cloudapi.Machine, error) {
	cloud := d.reach().cloud
	listing, err := cloud.Machines(ctx)
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	unlisted := d.fleet.unlisted(listing)
	d.mu.Unlock()
	found := make([]cloudapi.Machine, len(unlisted))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(sideBySide)
	for n, id := range unlisted {
		group.Go(func() (err error) {
			found[n], err = cloud.Machine(ctx, id)
			return err
		})
	}
	err = group.Wait()
	return append(listing, found...), err
}

// absorb returns the stack's machines with copies of their runs, so that nothing shows before all is known.
func (d *machines) absorb(seen []cloudapi.Machine) ([]member, map[string]run) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, machine := range seen {
		d.fleet.see(machine, tagsOf(machine))
	}
	present := slices.DeleteFunc(d.fleet.present(), func(m member) bool { return d.dismissed[m.ID] })
	next := make(map[string]run, len(present))
	for _, m := range present {
		r := d.runs[m.ID]
		r.followed = r.followed || m.tags.Digest != "" || d.starting[m.ID] > 0
		if r.state == "" {
			r.due = m.State == cloudapi.Stopped || len(present) <= inspectedAtOnce
		} else if r.state != m.State || !r.updated.Equal(m.Updated) || r.unconfirmed || d.starting[m.ID] > 0 {
			r.due = true
		}
		next[m.ID] = r
	}
	return present, next
}

// enquire finds out what CloudAPI does not tell.
func (d *machines) enquire(ctx context.Context, present []member, next map[string]run) {
	engine := d.reach().engine
	// One failure stands for the rest, or an endpoint that is away would be asked once for each machine.
	inspecting, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	results := make([]run, len(present))
	var dials sync.WaitGroup
	var inspections errgroup.Group
	inspections.SetLimit(sideBySide)
	for n, m := range present {
		r := &results[n]
		if *r = next[m.ID]; engine == nil && r.due {
			r.inspection = nil
		}
		if r.reach == nil && m.State == cloudapi.Running && m.address() != "" && len(m.tags.Unpublished) > 0 {
			dials.Go(func() {
				r.reach = new(answers(ctx, net.JoinHostPort(m.address(), strconv.Itoa(m.tags.Unpublished[0]))))
			})
		}
		if engine == nil || !r.followed || !r.due || !runs(m.State) && m.State != cloudapi.Stopped {
			continue
		}
		inspections.Go(func() error {
			seen, err := engine.Inspect(inspecting, cloudapi.ContainerID(m.ID))
			switch {
			case err != nil:
				giveUp(err)
				r.inspection, r.uninspected = nil, err
			case seen == nil: // it is being deleted, or is no container
				r.due, r.inspection, r.uninspected = false, nil, nil
			case seen.Live() && m.State == cloudapi.Stopped: // a start counts once CloudAPI shows it
			default:
				r.due, r.inspection, r.uninspected = seen.Live() != runs(m.State), seen, nil
			}
			return nil
		})
	}
	_ = inspections.Wait() // each has kept its error
	dials.Wait()
	for n, m := range present {
		next[m.ID] = results[n]
	}
}

// answers reports whether packets get through to an address, which a refusal shows as well.
func answers(ctx context.Context, address string) bool {
	conn, err := (&net.Dialer{Timeout: reachTimeout}).DialContext(ctx, "tcp", address)
	if err == nil {
		conn.Close()
	}
	return err == nil || errors.Is(err, syscall.ECONNREFUSED)
}

// publish needs d.mu.
func (d *machines) publish(present []member, next map[string]run, began time.Time) {
	now := time.Now()
	for _, m := range present {
		r := next[m.ID]
		r.stopped = d.runs[m.ID].stopped // a stop may have returned meanwhile
		if r.advance(m, began, now, d.pace.hurried > 0); r.unconfirmed {
			d.pace.active = now
		}
		d.runs[m.ID] = r
		if instance := instanceOf(m, r, now); !reflect.DeepEqual(d.shown[m.ID], instance) {
			d.shown[m.ID] = instance
			d.sink.Put(instance)
		}
	}
	for id := range d.shown {
		if _, stays := next[id]; stays {
			continue
		}
		delete(d.shown, id)
		delete(d.runs, id)
		d.volumes.Delete(id)
		if engine := d.reach().engine; engine != nil {
			engine.Forget(cloudapi.ContainerID(id))
		}
		d.sink.Drop(id)
	}
}
