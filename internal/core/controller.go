package core

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tutti/internal/core/store"
	"tutti/internal/host/background"
	"tutti/internal/host/proc"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// controller is one stack in the daemon. It shares no lock with any other.
type controller struct {
	manager *Engine
	kind    target.Type
	can     target.Capabilities
	id      string
	view    *target.View
	events  eventLog
	leases  leases
	hidden  hiddenValues
	vitals  *vitals
	// changed fires when the records or the operation change; the view has its own signal.
	changed background.Signal

	opening sync.Mutex
	target  target.Target
	// submitting makes looking at the current operation and its intent, and replacing it, one step.
	submitting sync.Mutex
	// writing makes a change to the records and its storing one step.
	writing sync.Mutex

	// judging lets one caller fail a revision. keptLogsFrom is what obsoleteBefore said when the kept logs were last read.
	judging      sync.Mutex
	keptLogsFrom atomic.Int64

	// healings belongs to the loop. healDue is set while that waits to make another attempt.
	healings map[string]healing
	healDue  atomic.Bool
	// dismissed holds the services that have just lost an instance that someone had stopped.
	dismissed sync.Map

	// placing and bridging each let one caller at the target; the second guards bridged, the last relays' digest.
	placing, bridging sync.Mutex
	bridged           string
	// nearby is the engine on which the stacks that this one uses are looked for.
	nearby atomic.Pointer[target.Connection]
	// lastEnv is the last `up`'s, for what starts later by itself.
	lastEnv atomic.Pointer[proc.Env]
	// expected holds until when a one-off instance of a service is about to appear.
	expected sync.Map
	// providing holds the resources whose providers run, and watched the tokens of the interceptions.
	providing, watched sync.Map
	// reached is set for a stack on a cluster.
	reached atomic.Pointer[access]
	backend backendCopy
	// attempted belongs to the loop. commands counts those that have begun an operation.
	attempted string
	commands  atomic.Int64

	mu         sync.Mutex
	hdr        store.Stack
	stored     bool
	records    map[string]stack.Record
	revisions  []stack.Revision
	provisions map[string]provision
	// host is the engine that the target is connected to, and unreachable why it cannot be asked.
	host        string
	unreachable error
	// observedAll is set while the last listing is whole, so that what the view lacks is really gone.
	observedAll bool
	// listedFor is the request that it was made for, until an operation runs.
	listedFor string
	current   *operation
	// recent keeps the last operations, the current one too, for the commands that joined them under their own ids.
	recent      []*operation
	interrupted *store.Unfinished
}

func newController(e *Engine, header store.Stack, stored bool) *controller {
	header.Confined = header.App != nil // which an earlier release did not store
	r := &controller{manager: e, id: header.ID, hdr: header, stored: stored, healings: map[string]healing{}, vitals: newVitals()}
	at := target.LocationOf(header.Connection, header.Cluster)
	r.kind = e.types[at.Type()]
	r.can = r.kind.Capabilities(at)
	if header.Connection != nil {
		r.host = header.Connection.Place()
	}
	if r.nearby.Store(header.Nearby); header.Cluster != nil {
		r.host = ""
		r.reached.Store(&access{*header.Cluster, header.Env})
	}
	r.view = target.NewView(func(before, after *stack.Instance) {
		r.vitals.observe(before, after)
		r.leases.observe(before, after)
		if seen := cmp.Or(after, before); seen.OneOff && seen.Phase != stack.PhaseCreated && (before == nil || before.Phase == stack.PhaseCreated) {
			r.expected.Delete(seen.Service)
		}
		if r.events.observe(before, after); after == nil && before.Stopped && !before.OneOff {
			r.dismissed.Store(before.Service, true)
		}
	})
	return r
}

func (c *controller) header() store.Stack {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.hdr
}

func (c *controller) isStored() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.stored
}

func (c *controller) engineHost() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.host
}

func (c *controller) allRecords() map[string]stack.Record {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.records)
}

func (c *controller) record(service string) stack.Record {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.records[service]
}

func (c *controller) busy() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, record := range c.records {
		if record.Held || record.Intercept != nil {
			return true
		}
	}
	return c.current != nil || c.healDue.Load() || !c.hdr.Down && c.events.live.Load() > 0 && !c.can.Workloads
}

func isUnreachable(err error) bool {
	_, ok := errors.AsType[*stack.UnreachableError](err)
	return ok
}

// open loads the stack's state and opens its target, once.
func (c *controller) open(env proc.Env) error {
	c.opening.Lock()
	defer c.opening.Unlock()
	if c.target != nil {
		return nil
	}
	db, header := c.manager.store, c.header()
	records, recordsErr := db.Records(c.id)
	revisions, revisionsErr := db.Revisions(c.id)
	provisions, provisionsErr := c.loadProvisions()
	if err := errors.Join(recordsErr, revisionsErr, provisionsErr, c.vitals.load(db.Notes(c.id), records, c.can.Backoff)); err != nil {
		return err
	}
	c.mu.Lock()
	c.records, c.revisions, c.provisions = records, revisions, provisions
	c.mu.Unlock()
	if err := c.findInterrupted(); err != nil {
		return err
	}
	options := target.Options{Stack: header.Name, Dir: c.manager.home.Stack(c.id), View: c.view, Notes: db.Notes(c.id), Env: fallbackEnv(env, header.Env)}
	if !header.Down || c.can.AlwaysConnected {
		options.Connection = header.Connection
	}
	c.events.since = time.Now()
	if at := c.reached.Load(); at != nil {
		options.Cluster, options.Env = &at.Cluster, at.env
	}
	opened, err := c.kind.Open(options)
	if err != nil {
		return err
	}
	c.target = opened
	c.manager.work.Go(c.loop)
	return nil
}

// ownEngine gives a command that names no engine the one that the stack or its data is on. Otherwise a stack would
// start afresh on Podman while Docker is stopped, or on Docker once that is installed.
func (c *controller) ownEngine(picked *target.Connection) *target.Connection {
	header := c.header()
	if picked == nil || header.Connection == nil || header.Down && !header.HasData || !slices.Contains(picked.Usual, header.Connection.Host) {
		return picked
	}
	own := *picked
	own.Host = header.Connection.Host
	return &own
}

// noteEngine remembers a command's engine as the one on which other stacks are looked for.
func (c *controller) noteEngine(ref Ref) {
	if ref.Connection != nil {
		c.nearby.Store(c.ownEngine(ref.Connection))
	}
}

// connect gives the target an engine, if it has none yet.
func (c *controller) connect(ctx context.Context, connection *target.Connection) error {
	if connection = c.ownEngine(connection); connection == nil {
		return nil
	}
	if connector, ok := c.target.(target.Connector); ok {
		if err := connector.Connect(ctx, *connection); err != nil || c.can.Workloads {
			return err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.host = connection.Place()
	return nil
}

// engineFor returns the engine to ask about the stack. It is nil for one that is known to consist of host
// processes, which then never waits for an engine.
func (c *controller) engineFor(ref Ref) *target.Connection {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stored && c.hdr.Connection == nil || c.hdr.Down && ref.HostOnly && !c.can.AlwaysConnected {
		return nil
	}
	return ref.Connection
}

// look opens the stack and lists it afresh.
func (c *controller) look(ctx context.Context, connection *target.Connection, env proc.Env) error {
	if err := c.open(env); err != nil {
		return err
	}
	if at := c.reached.Load(); at != nil {
		if err := c.orchestrator().Reach(at.Cluster, at.env); err != nil {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.unreachable = err
			return err
		}
	}
	if err := c.connect(ctx, connection); err != nil {
		return err
	}
	return c.refresh(ctx)
}

func (c *controller) refresh(ctx context.Context) error {
	err := c.target.Refresh(ctx)
	if err == nil {
		err = c.pull(ctx)
	}
	if ctx.Err() == nil {
		c.mu.Lock()
		if c.unreachable = err; c.observedAll != (err == nil) {
			c.observedAll = err == nil
			c.changed.Fire()
		}
		c.mu.Unlock()
	}
	c.noteLateCrashes(ctx)
	return cmp.Or(err, c.noteOnceJobs())
}

// noteOnceJobs stores the success of a `once` job that ended with no operation watching, before anything can
// remove its instance or change its spec.
func (c *controller) noteOnceJobs() error {
	var undone []stack.Record
	c.mu.Lock()
	for _, record := range c.records {
		if record.Spec.Tutti.Job == stack.JobOnce && record.Completed == "" && record.Digest != "" && !record.Pending {
			record.Failure = nil // a missed deadline
			undone = append(undone, record)
		}
	}
	c.mu.Unlock()
	for _, record := range undone {
		name := record.Spec.Name
		if replicas := c.view.Replicas(name); len(replicas) == 0 || c.judge(record, replicas, nil, time.Now()).State != stack.Completed {
			continue
		}
		if err := c.write(func(w *writer) {
			w.changeRecord(name, func(r *stack.Record) { r.Completed, r.Failure = record.Digest, nil })
		}); err != nil {
			return err
		}
	}
	return nil
}

// observe is look for a command that changes nothing itself, but still finishes what a kill interrupted.
func (c *controller) observe(ctx context.Context, connection *target.Connection) error {
	err := c.look(ctx, connection, nil)
	if err == nil {
		c.resume()
	}
	return err
}

// loop does what follows from an observation outside any operation.
func (c *controller) loop() {
	defer c.target.Close()
	observed, changed := c.view.Changed(), c.changed.Wait()
	for {
		// Only its own changes are news to others, or two stacks would wake each other for ever.
		lastObserved, lastChanged := observed, changed
		if observed, changed = c.view.Changed(), c.changed.Wait(); isClosed(lastObserved) || isClosed(lastChanged) {
			c.manager.anyChange.Fire()
		}
		var changedAny <-chan struct{}
		if c.header().OnDemand || len(c.uses()) > 0 {
			changedAny = c.manager.anyChange.Wait()
		}
		var recheck, attendAgain, healAgain <-chan time.Time
		if c.can.Workloads { // which heals by itself
			_ = c.pull(c.manager.lifetime) // the next command reports it
		} else {
			recheck, attendAgain, healAgain = c.clearRecovered(), c.reconcileUses(), c.heal()
		}
		c.noteLateCrashes(c.manager.lifetime)
		c.dropObsoleteLogs()
		c.flush()
		c.manager.Changed.Fire()
		select {
		case <-observed:
		case <-changed:
		case <-recheck:
		case <-changedAny:
		case <-attendAgain:
		case <-healAgain:
		case <-c.manager.lifetime.Done():
			if !c.can.Workloads {
				c.heal() // which now only stores what the user has stopped
			}
			c.flush()
			return
		}
		// Changes come in bursts, which are cheaper to store together.
		_ = background.Sleep(c.manager.lifetime, 20*time.Millisecond)
	}
}

func (c *controller) flush() {
	c.events.flush(c.manager.store, c.id)
	c.vitals.flush(c.manager.store.Notes(c.id), c.isObserved())
}

// clearRecovered ends the failures of services that have recovered by themselves. It returns when to look again.
func (c *controller) clearRecovered() <-chan time.Time {
	var failed []string
	c.mu.Lock()
	for name, record := range c.records {
		if record.Failure != nil && record.Failure.Transient {
			failed = append(failed, name)
		}
	}
	c.mu.Unlock()
	var recheck time.Time
	for _, name := range failed {
		seen, now := c.observed(name, c.view.Replicas(name)), time.Now()
		if !c.record(name).Recovered(seen, now) {
			for _, instance := range seen.Replicas {
				recheck = stack.Soonest(now, recheck, instance.NextChange(now))
			}
			continue
		}
		err := c.write(func(w *writer) {
			if record := w.record(name); record.Recovered(seen, now) {
				record.Failure = nil
				w.putRecord(name, record)
			}
		})
		if err != nil {
			slog.Warn("cannot store a service's recovery", "service", name, "error", err)
		}
	}
	return at(recheck)
}

// specs returns a record for every service that has one or has instances. A service that tutti has no record
// of gets a spec with what its instances say of themselves, and no digest.
func (c *controller) specs(instances []stack.Instance) map[string]stack.Record {
	records := c.allRecords()
	if c.header().Down {
		clear(records)
	}
	for name, replicas := range stack.Replicas(instances) {
		if _, known := records[name]; known {
			continue
		}
		spec := &stack.Service{Name: name}
		spec.Compose.Scale, spec.Compose.DependsOn = new(len(replicas)), replicas[0].Origin.DependsOn
		if replicas[0].Kind == stack.Process {
			spec.Tutti.Process = &stack.HostCommand{}
		}
		records[name] = stack.Record{Spec: spec}
	}
	for name, workload := range c.view.Workloads() {
		if record := records[name]; record.Spec == nil {
			records[name] = stack.Record{Spec: (&stack.Service{Name: name}).WithReplicas(workload.Replicas)}
		}
	}
	return records
}

func (c *controller) observed(service string, replicas []stack.Instance) stack.Observed {
	return stack.Observed{Replicas: replicas, OnCluster: c.can.Workloads, Workload: c.view.Workload(service)}
}

// judge gives the state of a service.
func (c *controller) judge(record stack.Record, replicas []stack.Instance, blockers []string, now time.Time) stack.Verdict {
	verdict := record.Judge(c.observed(record.Spec.Name, replicas), blockers, now)
	if courier := c.applier(); courier != nil && verdict.State == stack.Waiting {
		verdict.Reason = cmp.Or(courier.Blocker(), verdict.Reason)
	}
	return verdict
}
