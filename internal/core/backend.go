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

	"tutti/internal/core/journal"
	"tutti/internal/core/store"
	"tutti/internal/host/background"
	"tutti/internal/parallel"
	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// On a cluster, the target's state backend is the authority and the store holds a copy. An operation takes the backend's
// lock, works on the copy, and sends that back before each effect; at all other times the copy follows the backend.

// stateFormat is raised only for a change that an older release must not read past.
const stateFormat = 1

// sharedState is the backend's entry for a stack. It only gains fields.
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

// sharedRevision is the backend's entry for a revision.
type sharedRevision struct {
	Specs map[string]*stack.Service `json:"specs"`
}

// backendCopy says how the store stands to the backend.
type backendCopy struct {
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

// pull makes the store follow the backend, unless an operation has it.
func (c *controller) pull(ctx context.Context) error {
	if !c.can.SharedState || c.backend.holding.Load() {
		return nil
	}
	c.backend.mu.Lock()
	defer c.backend.mu.Unlock()
	if c.backend.holding.Load() {
		return nil
	}
	return c.pullLocked(ctx)
}

func (c *controller) pullLocked(ctx context.Context) error {
	l, known := &c.backend, ""
	if l.valid {
		known = l.version
	}
	data, version, err := c.stateBackend().State(ctx, known)
	if err != nil || l.valid && version == l.version {
		return err
	}
	state := sharedState{Down: true}
	if version != "" {
		if state, err = decodeState(data); err != nil {
			return fmt.Errorf("the state of %s in %s %w", c.header().Name, c.reached.Load().Cluster, err)
		}
	}
	specs, err := c.fetchRevisions(ctx, &state)
	if err != nil {
		return err
	}
	l.route.Store(&state.Route)
	if version != "" || c.isStored() {
		if err := c.takeIn(state, specs); err != nil {
			return err
		}
	}
	l.version, l.operation, l.revisions = version, state.Operation, map[int]bool{}
	for _, revision := range state.Revisions {
		l.revisions[revision.Number] = true
	}
	if state, err = c.sharedState(); err == nil {
		l.content, err = json.Marshal(state)
	}
	l.valid = err == nil
	return err
}

func decodeState(data []byte) (state sharedState, err error) {
	var stamp struct{ Format int }
	if json.Unmarshal(data, &stamp) == nil && stamp.Format > stateFormat {
		return state, fmt.Errorf("was written by a newer tutti (format %d; this one reads up to %d); upgrade tutti", stamp.Format, stateFormat)
	}
	if err := json.Unmarshal(data, &state); err != nil {
		return state, fmt.Errorf("cannot be read: %w", err)
	}
	maps.DeleteFunc(state.Records, func(_ string, record stack.Record) bool { return record.Spec == nil })
	return state, nil
}

// fetchRevisions returns the specs that the store lacks. It marks the revisions whose entries someone has deleted.
func (c *controller) fetchRevisions(ctx context.Context, state *sharedState) (map[int]map[string]*stack.Service, error) {
	stored := c.allRevisions()
	lacking := slices.DeleteFunc(slices.Clone(state.Revisions), func(revision stack.Revision) bool {
		return slices.ContainsFunc(stored, func(s stack.Revision) bool { return s.Number == revision.Number && s.Digest == revision.Digest })
	})
	entries := make([]sharedRevision, len(lacking))
	if err := parallel.Range(len(lacking), func(i int) error {
		data, err := c.stateBackend().Revision(ctx, lacking[i].Number)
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

func (c *controller) takeIn(state sharedState, specs map[int]map[string]*stack.Service) error {
	// To look at a stack by another route does not make that one its own.
	alike := state.Route.LeadsAlike(c.reached.Load().Route)
	bind := c.header().Bound || !slices.ContainsFunc(c.namesakes(), func(other *controller) bool { return other.header().Bound })
	return c.write(func(w *writer) {
		w.changeHeader(func(header *store.Stack) {
			header.Defined, header.Down, header.HasData, header.DownAt = state.Defined, state.Down, state.HasData, state.DownAt
			header.Provenance = state.Provenance
			header.Cluster, header.Bound = new(c.reached.Load().Cluster), bind && alike
			header.App = state.App.WithPrivileges(stack.Value(header.App).Privileges)
		})
		for name := range c.allRecords() {
			w.putRecord(name, state.Records[name])
		}
		for name, record := range state.Records {
			w.putRecord(name, record)
		}
		w.ReplaceRevisions(c.id, state.Revisions, specs)
		w.revisions = slices.Clone(state.Revisions)
		for i := range w.revisions {
			w.revisions[i].Steps = nil
		}
		w.DropNotes(c.id, provisionPrefix)
		for key, p := range state.Provisions {
			w.PutNote(c.id, provisionPrefix+key, p)
		}
		w.provisions = state.Provisions
	})
}

// sharedState goes through the stack's goroutine, so that the steps in the store are those of the same moment.
func (c *controller) sharedState() (shared sharedState, err error) {
	err = c.update(func(s *state) (err error) {
		shared = sharedState{
			Format: stateFormat, Defined: slices.Sorted(slices.Values(s.header.Defined)), Down: s.header.Down, HasData: s.header.HasData, DownAt: s.header.DownAt,
			Records: s.records, Revisions: slices.Clone(s.revisions), Provisions: s.provisions, App: s.header.App.WithPrivileges(nil),
			Provenance: s.header.Provenance, Route: stack.Value(c.backend.route.Load()),
		}
		for i := 0; i < len(shared.Revisions) && err == nil; i++ {
			shared.Revisions[i].Steps, err = c.manager.store.Steps(c.id, shared.Revisions[i].Number)
		}
		return err
	})
	return shared, err
}

// persist returns when the backend has all that has been stored so far. It does nothing without one.
func (op *operation) persist(ctx context.Context) error {
	if !op.locked {
		return nil
	}
	l := &op.stack.backend
	l.mu.Lock()
	defer l.mu.Unlock()
	state, err := op.stack.sharedState()
	if err != nil {
		return err
	}
	content, err := json.Marshal(state)
	// Only the operation that the entry names is finished after a kill, so one that acts is named even if no record changes.
	unnamed := op.acts.Load() && l.version != "" && l.operation != op.id
	if err != nil || bytes.Equal(content, l.content) && !unnamed && !op.stack.stateBackend().Unstored() {
		return err
	}
	added, kept := map[int][]byte{}, []int{}
	for _, revision := range state.Revisions {
		if kept = append(kept, revision.Number); !l.revisions[revision.Number] {
			var entry sharedRevision
			if entry.Specs, err = op.stack.manager.store.Specs(op.stack.id, revision.Number); err != nil {
				return err
			}
			added[revision.Number], _ = json.Marshal(entry) // it was decoded from JSON
		}
	}
	state.Operation = op.id
	data, _ := json.Marshal(state) // it just has
	version, err := op.stack.stateBackend().Store(ctx, data, added, kept)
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
	backend := op.stack.stateBackend()
	waiting := sync.OnceValue(func() *journal.Task { return op.journal.Add(stack.Task{Name: "lock"}) })
	waited := false
	ctx, unlock, err := backend.Lock(parent, target.LockOptions{
		Holder: holderOf(op.request), Create: op.request.Kind == Up, Timeout: cmp.Or(op.request.WaitTimeout, stack.LongDeadline),
		Waiting: func(line string) {
			waited = true
			waiting().Progress(line)
		},
	})
	if waited {
		_ = waiting().Settle(err, "taken")
	}
	if err != nil {
		return errors.New(stack.Advice(err))
	}
	defer unlock()
	if err := op.takeOver(ctx); err != nil {
		return err
	}
	op.locked = true
	defer op.stack.backend.holding.Store(false)

	sending, stop := context.WithCancel(ctx)
	var sender sync.WaitGroup
	sender.Go(func() { op.keepPersisting(sending, ctx) })
	err = op.perform(ctx)
	stop()
	sender.Wait()
	if ctx.Err() != nil && parent.Err() == nil {
		err = context.Cause(ctx) // the lock was lost
	} else if op.stack.manager.lifetime.Err() == nil {
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), finalTimeout(parent))
		defer cancel()
		if closing := op.closeBackend(last, err == nil); closing == nil {
			return err
		} else if err == nil {
			err = closing
		}
	}
	op.stack.backend.mu.Lock()
	defer op.stack.backend.mu.Unlock()
	op.stack.backend.valid = false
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

// takeOver starts an operation from the backend as it is once the lock is held.
func (op *operation) takeOver(ctx context.Context) error {
	if err := op.stack.target.Refresh(ctx); err != nil {
		return errors.New(stack.Advice(err))
	}
	op.stack.backend.mu.Lock()
	defer op.stack.backend.mu.Unlock()
	if err := op.stack.pullLocked(ctx); err != nil {
		return err
	}
	// What a kill has interrupted is not finished over someone's later work. A `down` may have got as far as to erase all.
	erased := op.request.Kind == Down && op.stack.backend.version == "" && len(op.stack.view.Workloads()) == 0
	if op.unasked && op.stack.backend.operation != op.id && !erased {
		return errors.New("it was interrupted before it had changed anything, or someone has changed the stack since")
	}
	if err := cmp.Or(op.stack.checkAnswers(op.request), op.stack.checkRoute()); err != nil {
		return err
	}
	if op.request.Kind == Up && op.stack.header().Down {
		op.stack.backend.route.Store(new(op.stack.reached.Load().Route))
	}
	err := op.stack.write(func(w *writer) {
		if revision := latest(w.revisions); revision.Outcome == stack.OutcomeRunning {
			w.changeRevision(revision.Number, func(r *stack.Revision) { r.Outcome = stack.OutcomeInterrupted })
		}
		if op.request.Kind == Up {
			w.changeHeader(func(header *store.Stack) {
				op.stack.claim(header, op.request)
				header.Cluster, header.Bound = new(op.stack.reached.Load().Cluster), true
			})
		}
	})
	for _, other := range op.stack.namesakes() {
		if err == nil && op.request.Kind == Up && other.header().Bound {
			err = other.unbind()
		}
	}
	op.stack.backend.holding.Store(err == nil)
	return err
}

// keepPersisting lets others see how far the operation is. It never breaks off a write, which would cost a retry.
func (op *operation) keepPersisting(sending, held context.Context) {
	for changed := op.stack.changed.Wait(); ; {
		select {
		case <-changed:
		case <-sending.Done():
			return
		}
		if background.Sleep(sending, time.Second/2) != nil {
			return
		}
		changed = op.stack.changed.Wait()
		_ = op.persist(held) // the next that must succeed reports it
	}
}

// closeBackend stores an operation's end. After `down -v` nothing is left of the stack, and so no secret either.
func (op *operation) closeBackend(ctx context.Context, succeeded bool) error {
	header := op.stack.header()
	unlisted := len(op.stack.allRevisions()) > 0 && !op.lists(plan.History, header.Name)
	if !succeeded || !header.Down || header.HasData || !op.dropsData() || unlisted {
		return op.persist(ctx)
	}
	op.stack.backend.mu.Lock()
	defer op.stack.backend.mu.Unlock()
	if op.stack.backend.version == "" {
		return nil
	}
	if err := op.stack.stateBackend().Erase(ctx); err != nil {
		return err
	}
	return op.stack.pullLocked(ctx)
}

// unbind makes a stack no longer the one that its name and target mean.
func (c *controller) unbind() error {
	c, release := c.manager.acquire(Ref{ID: c.id})
	defer release()
	if err := c.open(nil); err != nil {
		return err
	}
	return c.write(func(w *writer) { w.changeHeader(func(header *store.Stack) { header.Bound = false }) })
}
