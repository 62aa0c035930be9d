package core

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/user"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tutti/internal/core/store"
	"tutti/internal/host/background"
	"tutti/internal/parallel"
	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// On a cluster, the target's ledger is the authority and the store holds a copy. An operation takes the ledger's
// lock, works on the copy, and sends that back before each effect; at all other times the copy follows the ledger.

// ledgerFormat is raised only for a change that an older release must not read past.
const ledgerFormat = 1

// sharedState is the ledger's entry for a stack. It only gains fields.
type sharedState struct {
	Format int `json:"format"`
	// Operation is the last that changed anything.
	Operation  string                      `json:"operation,omitempty"`
	Defined    []string                    `json:"defined,omitempty"`
	Provenance map[string]stack.Provenance `json:"provenance,omitempty"`
	Down       bool                        `json:"down,omitempty"`
	HasData    bool                        `json:"has_data,omitempty"`
	DownAt     int                         `json:"down_at,omitempty"`
	Records    map[string]stack.Record     `json:"records,omitempty"`
	Revisions  []stack.Revision            `json:"revisions,omitempty"`
	Provisions map[string]provision        `json:"provisions,omitempty"`
	App        *stack.App                  `json:"app,omitempty"`
	Route      stack.Route                 `json:"gitops,omitzero"`
}

// sharedRevision is the ledger's entry for a revision.
type sharedRevision struct {
	Specs map[string]*stack.Service `json:"specs"`
}

// ledgerCopy says how the store stands to the ledger.
type ledgerCopy struct {
	// holding is set while an operation has the lock, and the store is ahead.
	holding atomic.Bool
	// route is the one that the stack was last brought up by.
	route atomic.Pointer[stack.Route]

	mu sync.Mutex
	// version is that of the entry that the store has, if valid is set.
	version string
	valid   bool
	// content is that entry as this release encodes it, without its operation.
	content   []byte
	operation string
	revisions map[int]bool
}

// lockHolder is the key under which a context has the runner whose lock it holds.
type lockHolder struct{}

// orchestrator returns nil for a stack that is not on a cluster.
func (r *runner) orchestrator() target.Orchestrator {
	orchestrator, _ := r.target.(target.Orchestrator)
	return orchestrator
}

func (r *runner) onCluster() bool { return r.reached.Load() != nil }

// pull makes the store follow the ledger, unless an operation has it.
func (r *runner) pull(ctx context.Context) error {
	if r.orchestrator() == nil || r.ledger.holding.Load() {
		return nil
	}
	r.ledger.mu.Lock()
	defer r.ledger.mu.Unlock()
	if r.ledger.holding.Load() {
		return nil
	}
	return r.pullLocked(ctx)
}

func (r *runner) pullLocked(ctx context.Context) error {
	l, known := &r.ledger, ""
	if l.valid {
		known = l.version
	}
	data, version, err := r.orchestrator().State(ctx, known)
	if err != nil || l.valid && version == l.version {
		return err
	}
	state := sharedState{Down: true}
	if version != "" {
		if state, err = decodeState(data); err != nil {
			return fmt.Errorf("the state of %s in %s %w", r.snapshot().Name, r.reached.Load().Cluster, err)
		}
	}
	specs, err := r.fetchRevisions(ctx, &state)
	if err != nil {
		return err
	}
	l.route.Store(&state.Route)
	if version != "" || r.isStored() {
		if err := r.takeIn(state, specs); err != nil {
			return err
		}
	}
	l.version, l.operation, l.revisions = version, state.Operation, map[int]bool{}
	for _, revision := range state.Revisions {
		l.revisions[revision.Number] = true
	}
	if state, err = r.sharedState(); err == nil {
		l.content, err = json.Marshal(state)
	}
	l.valid = err == nil
	return err
}

func decodeState(data []byte) (state sharedState, err error) {
	var stamp struct{ Format int }
	if json.Unmarshal(data, &stamp) == nil && stamp.Format > ledgerFormat {
		return state, fmt.Errorf("was written by a newer tutti (format %d; this one reads up to %d); upgrade tutti", stamp.Format, ledgerFormat)
	}
	if err := json.Unmarshal(data, &state); err != nil {
		return state, fmt.Errorf("cannot be read: %w", err)
	}
	maps.DeleteFunc(state.Records, func(_ string, record stack.Record) bool { return record.Spec == nil })
	return state, nil
}

// fetchRevisions returns the specs that the store lacks. It marks the revisions whose entries someone has deleted.
func (r *runner) fetchRevisions(ctx context.Context, state *sharedState) (map[int]map[string]*stack.Service, error) {
	stored := r.allRevisions()
	lacking := slices.DeleteFunc(slices.Clone(state.Revisions), func(revision stack.Revision) bool {
		return slices.ContainsFunc(stored, func(s stack.Revision) bool { return s.Number == revision.Number && s.Digest == revision.Digest })
	})
	entries := make([]sharedRevision, len(lacking))
	if err := parallel.Range(len(lacking), func(i int) error {
		data, err := r.orchestrator().Revision(ctx, lacking[i].Number)
		if data == nil {
			return err
		}
		return json.Unmarshal(data, &entries[i])
	}); err != nil {
		return nil, err
	}
	specs := map[int]map[string]*stack.Service{}
	for i, revision := range lacking {
		if specs[revision.Number] = entries[i].Specs; entries[i].Specs == nil {
			specs[revision.Number] = map[string]*stack.Service{}
			state.Revisions[slices.IndexFunc(state.Revisions, func(r stack.Revision) bool { return r.Number == revision.Number })].Lost = true
		}
	}
	return specs, nil
}

func (r *runner) takeIn(state sharedState, specs map[int]map[string]*stack.Service) error {
	// To look at a stack by another route does not make that one its own.
	alike := state.Route.LeadsAlike(r.reached.Load().Route)
	bind := r.snapshot().Bound || !slices.ContainsFunc(r.namesakes(), func(other *runner) bool { return other.snapshot().Bound })
	err := r.write(func(w *writer) {
		w.changeHeader(func(header *store.Stack) {
			header.Defined, header.Down, header.HasData, header.DownAt = state.Defined, state.Down, state.HasData, state.DownAt
			header.Provenance = state.Provenance
			header.Cluster, header.Bound = new(r.reached.Load().Cluster), bind && alike
			header.App = state.App.WithPrivileges(stack.Value(header.App).Privileges)
		})
		for name := range r.allRecords() {
			w.putRecord(name, state.Records[name])
		}
		for name, record := range state.Records {
			w.putRecord(name, record)
		}
		w.ReplaceRevisions(r.id, state.Revisions, specs)
		w.revisions = slices.Clone(state.Revisions)
		for i := range w.revisions {
			w.revisions[i].Steps = nil
		}
		w.DropNotes(r.id, provisionPrefix)
		for key, p := range state.Provisions {
			w.PutNote(r.id, provisionPrefix+key, p)
		}
	})
	if err == nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		clear(r.provisions)
		maps.Copy(r.provisions, state.Provisions)
	}
	return err
}

func (r *runner) sharedState() (state sharedState, err error) {
	r.writing.Lock()
	defer r.writing.Unlock()
	r.mu.Lock()
	state = sharedState{
		Format: ledgerFormat, Defined: slices.Sorted(slices.Values(r.header.Defined)), Down: r.header.Down, HasData: r.header.HasData, DownAt: r.header.DownAt,
		Records: maps.Clone(r.records), Revisions: slices.Clone(r.revisions), Provisions: maps.Clone(r.provisions), App: r.header.App.WithPrivileges(nil),
		Provenance: r.header.Provenance, Route: stack.Value(r.ledger.route.Load()),
	}
	r.mu.Unlock()
	for i := 0; i < len(state.Revisions) && err == nil; i++ {
		state.Revisions[i].Steps, err = r.engine.store.Steps(r.id, state.Revisions[i].Number)
	}
	return state, err
}

// persist returns when the ledger has all that has been stored so far. It does nothing without a ledger.
func (op *operation) persist(ctx context.Context) error {
	if !op.ledger.holding.Load() {
		return nil
	}
	l := &op.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	state, err := op.sharedState()
	if err != nil {
		return err
	}
	content, err := json.Marshal(state)
	if err != nil || bytes.Equal(content, l.content) && !op.orchestrator().Unstored() {
		return err
	}
	added, kept := map[int][]byte{}, []int{}
	for _, revision := range state.Revisions {
		if kept = append(kept, revision.Number); !l.revisions[revision.Number] {
			var entry sharedRevision
			if entry.Specs, err = op.engine.store.Specs(op.runner.id, revision.Number); err != nil {
				return err
			}
			added[revision.Number], _ = json.Marshal(entry) // it was decoded from JSON
		}
	}
	state.Operation = op.id
	data, _ := json.Marshal(state) // it just has
	version, err := op.orchestrator().Store(ctx, data, added, kept)
	if err != nil {
		return fmt.Errorf("the stack's state cannot be stored on the cluster: %s", stack.Advice(err))
	}
	l.version, l.content, l.operation = version, content, op.id
	for number := range added {
		l.revisions[number] = true
	}
	return nil
}

// underLock carries out an operation on a cluster.
func (op *operation) underLock(parent context.Context) error {
	ledger := op.orchestrator()
	waiting := sync.OnceValue(func() *task { return op.addTask(stack.Task{Name: "lock"}) })
	waited := false
	ctx, unlock, err := ledger.Lock(parent, target.LockOptions{
		Holder: holderOf(op.request), Create: op.request.Kind == Up, Timeout: cmp.Or(op.request.WaitTimeout, stack.LongDeadline),
		Waiting: func(line string) {
			waited = true
			waiting().progress(line)
		},
	})
	if waited {
		_ = waiting().settle(err, "taken")
	}
	if err != nil {
		return errors.New(stack.Advice(err))
	}
	defer unlock()
	if err := op.takeOver(ctx); err != nil {
		return err
	}
	defer op.ledger.holding.Store(false)

	sending, stop := context.WithCancel(ctx)
	var sender sync.WaitGroup
	sender.Go(func() { op.keepPersisting(sending, ctx) })
	err = op.perform(context.WithValue(ctx, lockHolder{}, op.runner))
	stop()
	sender.Wait()
	if ctx.Err() != nil && parent.Err() == nil {
		err = context.Cause(ctx) // the lock was lost
	} else if op.engine.lifetime.Err() == nil {
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), finalTimeout(parent))
		defer cancel()
		if closing := op.closeLedger(last, err == nil); closing == nil {
			return err
		} else if err == nil {
			err = closing
		}
	}
	op.ledger.mu.Lock()
	defer op.ledger.mu.Unlock()
	op.ledger.valid = false
	return err
}

// finalTimeout is short for an operation that has been cancelled, since its successor may be waiting.
func finalTimeout(ctx context.Context) time.Duration {
	if ctx.Err() != nil {
		return 5 * time.Second
	}
	return stack.DefaultDeadline
}

func holderOf(request Request) string {
	who := "someone"
	if account, err := user.Current(); err == nil {
		who = account.Username
	}
	host, _ := os.Hostname()
	return fmt.Sprintf("`%s` by %s on %s", request.describe(), who, cmp.Or(host, "another machine"))
}

// takeOver starts an operation from the ledger as it is once the lock is held.
func (op *operation) takeOver(ctx context.Context) error {
	if err := op.target.Refresh(ctx); err != nil {
		return errors.New(stack.Advice(err))
	}
	op.ledger.mu.Lock()
	defer op.ledger.mu.Unlock()
	if err := op.pullLocked(ctx); err != nil {
		return err
	}
	// What a kill has interrupted is not finished over someone's later work.
	if op.unasked && op.ledger.operation != op.id {
		return errors.New("it was interrupted before it had changed anything, or someone has changed the stack since")
	}
	if err := cmp.Or(op.checkAnswers(op.request), op.checkRoute()); err != nil {
		return err
	}
	if op.request.Kind == Up && op.snapshot().Down {
		op.ledger.route.Store(new(op.reached.Load().Route))
	}
	err := op.write(func(w *writer) {
		if revision := latest(w.revisions); revision.Outcome == stack.OutcomeRunning {
			w.changeRevision(revision.Number, func(r *stack.Revision) { r.Outcome = stack.OutcomeInterrupted })
		}
		if op.request.Kind == Up {
			w.changeHeader(func(header *store.Stack) {
				claim(header, op.request)
				header.Cluster, header.Bound = new(op.reached.Load().Cluster), true
			})
		}
	})
	for _, other := range op.namesakes() {
		if err == nil && op.request.Kind == Up && other.snapshot().Bound {
			err = other.write(func(w *writer) { w.changeHeader(func(header *store.Stack) { header.Bound = false }) })
		}
	}
	op.ledger.holding.Store(err == nil)
	return err
}

// keepPersisting lets others see how far the operation is. It never breaks off a write, which would cost a retry.
func (op *operation) keepPersisting(sending, held context.Context) {
	for changed := op.changed.Wait(); ; {
		select {
		case <-changed:
		case <-sending.Done():
			return
		}
		if background.Sleep(sending, time.Second/2) != nil {
			return
		}
		changed = op.changed.Wait()
		_ = op.persist(held) // the next that must succeed reports it
	}
}

// closeLedger stores an operation's end. After `down -v` nothing is left of the stack, and so no secret either.
func (op *operation) closeLedger(ctx context.Context, succeeded bool) error {
	header := op.snapshot()
	unlisted := len(op.allRevisions()) > 0 && !op.lists(plan.History, header.Name)
	if !succeeded || !header.Down || header.HasData || !op.dropsData() || unlisted {
		return op.persist(ctx)
	}
	op.ledger.mu.Lock()
	defer op.ledger.mu.Unlock()
	if op.ledger.version == "" {
		return nil
	}
	if err := op.orchestrator().Erase(ctx); err != nil {
		return err
	}
	return op.pullLocked(ctx)
}
