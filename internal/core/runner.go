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

// runner is one stack in the daemon. It shares no lock with any other.
type runner struct {
	engine *Engine
	id     string
	view   *target.View
	events eventLog
	leases leases
	hidden hiddenValues
	vitals *vitals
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
	ledger  ledgerCopy
	// attempted belongs to the loop. commands counts those that have begun an operation.
	attempted string
	commands  atomic.Int64

	mu         sync.Mutex
	header     store.Stack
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

func newRunner(e *Engine, header store.Stack, stored bool) *runner {
	header.Confined = header.App != nil // which an earlier release did not store
	r := &runner{engine: e, id: header.ID, header: header, stored: stored, healings: map[string]healing{}, vitals: newVitals()}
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

func (r *runner) snapshot() store.Stack {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.header
}

func (r *runner) isStored() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.stored
}

func (r *runner) engineHost() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.host
}

func (r *runner) allRecords() map[string]stack.Record {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.records)
}

func (r *runner) record(service string) stack.Record {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.records[service]
}

func (r *runner) busy() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, record := range r.records {
		if record.Held || record.Intercept != nil {
			return true
		}
	}
	return r.current != nil || r.healDue.Load() || !r.header.Down && r.events.live.Load() > 0 && !r.onCluster()
}

func isUnreachable(err error) bool {
	_, ok := errors.AsType[*stack.UnreachableError](err)
	return ok
}

// open loads the stack's state and opens its target, once.
func (r *runner) open(env proc.Env) error {
	r.opening.Lock()
	defer r.opening.Unlock()
	if r.target != nil {
		return nil
	}
	db, header := r.engine.store, r.snapshot()
	records, recordsErr := db.Records(r.id)
	revisions, revisionsErr := db.Revisions(r.id)
	provisions, provisionsErr := r.loadProvisions()
	if err := errors.Join(recordsErr, revisionsErr, provisionsErr, r.vitals.load(db.Notes(r.id), records, r.onCluster())); err != nil {
		return err
	}
	r.mu.Lock()
	r.records, r.revisions, r.provisions = records, revisions, provisions
	r.mu.Unlock()
	if err := r.findInterrupted(); err != nil {
		return err
	}
	options := target.Options{Stack: header.Name, Dir: r.engine.home.Stack(r.id), View: r.view, Notes: db.Notes(r.id), Env: fallbackEnv(env, header.Env)}
	if !header.Down || r.onTriton() {
		options.Connection = header.Connection
	}
	r.events.since = time.Now()
	kind := r.engine.typeFor(header.Connection)
	if at := r.reached.Load(); at != nil {
		kind = r.engine.typeNamed(at.Type())
		options.Cluster, options.Env = &at.Cluster, at.env
	}
	opened, err := kind.Open(options)
	if err != nil {
		return err
	}
	r.target = opened
	r.engine.work.Go(r.loop)
	return nil
}

// ownEngine gives a command that names no engine the one that the stack or its data is on. Otherwise a stack would
// start afresh on Podman while Docker is stopped, or on Docker once that is installed.
func (r *runner) ownEngine(picked *target.Connection) *target.Connection {
	header := r.snapshot()
	if picked == nil || header.Connection == nil || header.Down && !header.HasData || !slices.Contains(picked.Usual, header.Connection.Host) {
		return picked
	}
	own := *picked
	own.Host = header.Connection.Host
	return &own
}

// noteEngine remembers a command's engine as the one on which other stacks are looked for.
func (r *runner) noteEngine(ref Ref) {
	if ref.Connection != nil {
		r.nearby.Store(r.ownEngine(ref.Connection))
	}
}

// connect gives the target an engine, if it has none yet.
func (r *runner) connect(ctx context.Context, connection *target.Connection) error {
	if connection = r.ownEngine(connection); connection == nil {
		return nil
	}
	if err := r.target.Connect(ctx, *connection); err != nil || r.onCluster() {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.host = connection.Place()
	return nil
}

// engineFor returns the engine to ask about the stack. It is nil for one that is known to consist of host
// processes, which then never waits for an engine.
func (r *runner) engineFor(ref Ref) *target.Connection {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stored && r.header.Connection == nil || r.header.Down && ref.HostOnly && r.header.Target != string(stack.Triton) {
		return nil
	}
	return ref.Connection
}

// look opens the stack and lists it afresh.
func (r *runner) look(ctx context.Context, connection *target.Connection, env proc.Env) error {
	if err := r.open(env); err != nil {
		return err
	}
	if at := r.reached.Load(); at != nil {
		if err := r.orchestrator().Reach(at.Cluster, at.env); err != nil {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.unreachable = err
			return err
		}
	}
	if err := r.connect(ctx, connection); err != nil {
		return err
	}
	return r.refresh(ctx)
}

func (r *runner) refresh(ctx context.Context) error {
	// An operation on a cluster has listed it on taking the lock, and its watches have kept up since.
	if holder, _ := ctx.Value(lockHolder{}).(*runner); holder == r {
		r.noteLateCrashes(ctx)
		return r.noteOnceJobs()
	}
	err := r.target.Refresh(ctx)
	if err == nil {
		err = r.pull(ctx)
	}
	if ctx.Err() == nil {
		r.mu.Lock()
		if r.unreachable = err; r.observedAll != (err == nil) {
			r.observedAll = err == nil
			r.changed.Fire()
		}
		r.mu.Unlock()
	}
	r.noteLateCrashes(ctx)
	return cmp.Or(err, r.noteOnceJobs())
}

// noteOnceJobs stores the success of a `once` job that ended with no operation watching, before anything can
// remove its instance or change its spec.
func (r *runner) noteOnceJobs() error {
	var undone []stack.Record
	r.mu.Lock()
	for _, record := range r.records {
		if record.Spec.Tutti.Job == stack.JobOnce && record.Completed == "" && record.Digest != "" && !record.Pending {
			record.Failure = nil // a missed deadline
			undone = append(undone, record)
		}
	}
	r.mu.Unlock()
	for _, record := range undone {
		name := record.Spec.Name
		if replicas := r.view.Replicas(name); len(replicas) == 0 || r.judge(record, replicas, nil, time.Now()).State != stack.Completed {
			continue
		}
		if err := r.write(func(w *writer) {
			w.changeRecord(name, func(r *stack.Record) { r.Completed, r.Failure = record.Digest, nil })
		}); err != nil {
			return err
		}
	}
	return nil
}

// observe is look for a command that changes nothing itself, but still finishes what a kill interrupted.
func (r *runner) observe(ctx context.Context, connection *target.Connection) error {
	err := r.look(ctx, connection, nil)
	if err == nil {
		r.resume()
	}
	return err
}

// loop does what follows from an observation outside any operation.
func (r *runner) loop() {
	defer r.target.Close()
	observed, changed := r.view.Changed(), r.changed.Wait()
	for {
		// Only its own changes are news to others, or two stacks would wake each other for ever.
		lastObserved, lastChanged := observed, changed
		if observed, changed = r.view.Changed(), r.changed.Wait(); isClosed(lastObserved) || isClosed(lastChanged) {
			r.engine.stirred.Fire()
		}
		var stirred <-chan struct{}
		if r.snapshot().OnDemand || len(r.uses()) > 0 {
			stirred = r.engine.stirred.Wait()
		}
		var recheck, attendAgain, healAgain <-chan time.Time
		if r.onCluster() { // which heals by itself
			_ = r.pull(r.engine.lifetime) // the next command reports it
		} else {
			recheck, attendAgain, healAgain = r.fix(), r.attend(), r.heal()
		}
		r.noteLateCrashes(r.engine.lifetime)
		r.dropObsoleteLogs()
		r.flush()
		r.engine.Changed.Fire()
		select {
		case <-observed:
		case <-changed:
		case <-recheck:
		case <-stirred:
		case <-attendAgain:
		case <-healAgain:
		case <-r.engine.lifetime.Done():
			if !r.onCluster() {
				r.heal() // which now only stores what the user has stopped
			}
			r.flush()
			return
		}
		// Changes come in bursts, which are cheaper to store together.
		_ = background.Sleep(r.engine.lifetime, 20*time.Millisecond)
	}
}

func (r *runner) flush() {
	r.events.flush(r.engine.store, r.id)
	r.vitals.flush(r.engine.store.Notes(r.id), r.isObserved())
}

// fix ends the failures of services that have recovered by themselves. It returns when to look again.
func (r *runner) fix() <-chan time.Time {
	var failed []string
	r.mu.Lock()
	for name, record := range r.records {
		if record.Failure != nil && record.Failure.Transient {
			failed = append(failed, name)
		}
	}
	r.mu.Unlock()
	var recheck time.Time
	for _, name := range failed {
		seen, now := r.observed(name, r.view.Replicas(name)), time.Now()
		if !r.record(name).Recovered(seen, now) {
			for _, instance := range seen.Replicas {
				recheck = stack.Soonest(now, recheck, instance.NextChange(now))
			}
			continue
		}
		err := r.write(func(w *writer) {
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
func (r *runner) specs(instances []stack.Instance) map[string]stack.Record {
	records := r.allRecords()
	if r.snapshot().Down {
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
	for name, workload := range r.view.Workloads() {
		if record := records[name]; record.Spec == nil {
			records[name] = stack.Record{Spec: (&stack.Service{Name: name}).WithReplicas(workload.Replicas)}
		}
	}
	return records
}

func (r *runner) observed(service string, replicas []stack.Instance) stack.Observed {
	return stack.Observed{Replicas: replicas, OnCluster: r.onCluster(), Workload: r.view.Workload(service)}
}

// judge gives the state of a service.
func (r *runner) judge(record stack.Record, replicas []stack.Instance, blockers []string, now time.Time) stack.Verdict {
	verdict := record.Judge(r.observed(record.Spec.Name, replicas), blockers, now)
	if courier := r.courier(); courier != nil && verdict.State == stack.Waiting {
		verdict.Reason = cmp.Or(courier.Holdup(), verdict.Reason)
	}
	return verdict
}
