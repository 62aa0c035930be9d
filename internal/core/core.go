// Package core runs operations on stacks: it observes, plans, stores its intent, acts, and observes again.
// It decides order, deadlines and what counts as failure; targets do the acting.
package core

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"tutti/internal/core/store"
	"tutti/internal/host/background"
	"tutti/internal/host/home"
	"tutti/internal/host/proc"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// Ref says which stack a command means.
type Ref struct {
	Name string
	// ID is set where Locate has found the stack.
	ID string
	// Connection is the engine that the command would use. Stacks of one name on two engines are two stacks.
	Connection *target.Connection
	// HostOnly says that the file has no containers, so that a stack that is not up needs no engine.
	HostOnly bool
	// Defined names services of the file that the stack has not heard of yet. They have no instances.
	Defined []string
	// Cluster is set for a stack on one, and Env is then the caller's, which its credentials may need.
	Cluster *target.Cluster
	Env     proc.Env
	// Watched says that what the watches have reported will do, as it does just after an operation.
	Watched bool
}

// Triton returns the stack's data centre, or nil.
func (r Ref) Triton() *target.DataCentre { return stack.Value(r.Connection).Triton }

// Engine holds every stack that the daemon knows.
type Engine struct {
	store *store.Store
	home  home.Dir
	// targets is where stacks run on this machine, and clusters has the types for those that run elsewhere.
	targets   target.Type
	clusters  []target.Type
	readFiles FileReader
	// Changed fires when Busy may have changed.
	Changed background.Signal
	// stirred fires when any stack has changed, for those that use others or are used.
	stirred background.Signal
	tally   tally

	lifetime context.Context
	close    func()
	work     sync.WaitGroup
	waking   atomic.Bool

	mu      sync.Mutex
	runners map[string]*runner
}

// wakeDelay gives the command that started the daemon the first word on its stack: only that command has the
// environment that an interrupted `up` was run with.
const wakeDelay = time.Second

// New returns an engine that soon watches the stored stacks again, and finishes their interrupted operations.
func New(db *store.Store, dir home.Dir, readFiles FileReader, targets target.Type, clusters ...target.Type) (*Engine, error) {
	stacks, err := db.Stacks()
	if err != nil {
		return nil, err
	}
	e := &Engine{store: db, home: dir, readFiles: readFiles, targets: targets, clusters: clusters, runners: map[string]*runner{}}
	e.lifetime, e.close = context.WithCancel(context.Background())
	db.OnDamage(e.close)
	for _, stored := range stacks {
		e.runners[stored.ID] = newRunner(e, stored, true)
	}
	e.waking.Store(len(stacks) > 0)
	e.work.Go(func() {
		defer e.Changed.Fire()
		defer e.waking.Store(false)
		if len(stacks) > 0 && background.Sleep(e.lifetime, wakeDelay) == nil {
			e.Wake(e.lifetime)
		}
	})
	return e, nil
}

// Close stops watching and leaves running operations as a kill would, for the next daemon to finish.
func (e *Engine) Close() {
	e.close()
	done := make(chan struct{})
	go func() {
		e.work.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(5 * time.Second): // a call that an engine never answers
	}
}

// Busy reports whether there is anything to watch.
func (e *Engine) Busy() bool { return e.waking.Load() || slices.ContainsFunc(e.all(), (*runner).busy) }

func (e *Engine) all() []*runner {
	e.mu.Lock()
	defer e.mu.Unlock()
	runners := make([]*runner, 0, len(e.runners))
	for _, id := range slices.Sorted(maps.Keys(e.runners)) {
		runners = append(runners, e.runners[id])
	}
	return runners
}

// runner finds the stack that a command means. One that has never been up gets a runner too, since its engine
// may hold containers of that name.
func (e *Engine) runner(ref Ref) *runner {
	e.mu.Lock()
	defer e.mu.Unlock()
	if r := e.runners[ref.ID]; r != nil {
		return r
	}
	if ref.Cluster != nil {
		return e.clusterRunner(ref)
	}
	if ref.Triton() != nil {
		return e.tritonRunner(ref)
	}
	id := ref.Name
	if first := e.runners[id]; first != nil && ref.Connection != nil {
		elsewhere := id + "@" + stack.DigestOf(ref.Connection.Host)[2:10]
		other, host, meant := e.runners[elsewhere], first.engineHost(), first.ownEngine(ref.Connection).Host
		if other != nil && (other.isStored() || meant == ref.Connection.Host) || host != "" && host != meant {
			id = elsewhere
		}
	}
	if e.runners[id] == nil {
		e.runners[id] = newRunner(e, store.Stack{ID: id, Project: stack.Project{Name: ref.Name}, Target: e.targets.Name, Down: true}, false)
	}
	return e.runners[id]
}

// observed returns a stack with a fresh listing, for a command that only reads. A runtime that cannot be asked
// is an error only if nothing is known of the stack without it.
func (e *Engine) observed(ctx context.Context, ref Ref) (*runner, error) {
	r := e.runner(ref)
	r.mu.Lock()
	listed := r.observedAll
	r.mu.Unlock()
	if ref.Watched && listed && r.onCluster() {
		return r, nil
	}
	var err error
	if !ref.Watched || !listed {
		err = r.observe(ctx, r.engineFor(ref))
	}
	r.lookAround(ctx, r.uses())
	if isUnreachable(err) && !r.snapshot().Down && !r.onCluster() {
		return r, nil
	}
	return r, err
}

// Summary is a stack's line in `ls`.
type Summary struct {
	Name string `json:"name"`
	// ID tells apart stacks of one name. A project that tutti has only found has none.
	ID      string             `json:"id,omitempty"`
	Target  string             `json:"target"`
	Engine  string             `json:"engine,omitempty"`
	Cluster *target.Cluster    `json:"cluster,omitempty"`
	Triton  *target.DataCentre `json:"triton,omitempty"`
	Dir     string             `json:"dir"`
	Files   []string           `json:"files"`
	// Managed is false for a Compose project that tutti has only found.
	Managed bool `json:"managed"`
	// OnDemand is set on a stack that leaves with its last user.
	OnDemand bool                `json:"on_demand,omitempty"`
	Revision int                 `json:"revision"`
	OK       bool                `json:"ok"`
	Services map[stack.State]int `json:"services"`
	// Phases counts the instances.
	Phases map[stack.Phase]int `json:"instances"`
}

// List sums up the stacks that are not down, and the other projects on an engine, if one is given and answers.
func (e *Engine) List(ctx context.Context, connection *target.Connection) ([]Summary, error) {
	runners := slices.DeleteFunc(e.all(), func(r *runner) bool { return !r.present() })
	summaries, errs := make([]Summary, len(runners)), make([]error, len(runners))
	var group sync.WaitGroup
	for i, r := range runners {
		group.Go(func() {
			if err := r.observe(ctx, r.sameDataCentre(connection)); !isUnreachable(err) && !r.onCluster() {
				errs[i] = err
			}
			r.lookAround(ctx, r.uses())
			summaries[i] = r.status(false).summary()
		})
	}
	var found []target.Found
	var undiscovered error
	if connection != nil {
		var err error
		// A machine need not have an engine, but a data centre has been asked for.
		if found, err = e.typeFor(connection).Discover(ctx, *connection); connection.Triton != nil {
			undiscovered = err
		}
	}
	group.Wait()
	for _, project := range found {
		if !slices.ContainsFunc(summaries, func(s Summary) bool { return s.Name == project.Name && s.Engine == connection.Place() }) {
			summaries = append(summaries, e.unmanaged(project, *connection))
		}
	}
	slices.SortStableFunc(summaries, func(a, b Summary) int { return strings.Compare(a.Name, b.Name) })
	return summaries, cmp.Or(undiscovered, cmp.Or(errs...))
}

func (e *Engine) unmanaged(project target.Found, on target.Connection) Summary {
	return Summary{
		Name: project.Name, Target: e.typeFor(&on).Name, Engine: on.Place(), Triton: on.Triton, Dir: project.Origin.Dir, Files: project.Origin.Files,
		Services: map[stack.State]int{}, Phases: project.Phases,
	}
}

// fallbackEnv prefers the environment of a command that is here to what was stored of an earlier one.
func fallbackEnv(caller, stored proc.Env) proc.Env {
	if len(caller) > 0 {
		return caller
	}
	return stored
}
