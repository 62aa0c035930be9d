package track

import (
	"encoding/json"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tutti/internal/stack"
	"tutti/internal/target"
)

const crashesPrefix = "crashes/"

// Vitals adds to each instance in the view its role and its crashes, whichever target has reported it. So all who
// judge it judge the same thing.
type Vitals struct {
	// Crashed is set once any instance has been seen with a crash.
	Crashed atomic.Bool

	mu      sync.Mutex
	backoff stack.Backoff
	roles   map[string]stack.Role
	// stored holds what an earlier daemon remembered of instances that have not been seen yet.
	stored map[string]stack.Runs
	// unstored holds the changes for the next flush; nil is for an instance that is gone.
	unstored map[string]*stack.Runs
}

// NewVitals returns those of a stack that has not been loaded.
func NewVitals() *Vitals {
	return &Vitals{roles: map[string]stack.Role{}, stored: map[string]stack.Runs{}, unstored: map[string]*stack.Runs{}}
}

// Load takes up what an earlier daemon remembered.
func (v *Vitals) Load(notes target.Notes, records map[string]stack.Record, backoff stack.Backoff) error {
	stored, err := notes.Load(crashesPrefix)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.backoff = backoff
	for name, record := range records {
		v.roles[name] = record.Spec.Role()
	}
	for id, data := range stored {
		var runs stack.Runs
		_ = json.Unmarshal(data, &runs) // the runtime still tells of the last crash
		for i, crash := range runs.Crashes {
			runs.Crashes[i].At = stack.OnOwnClock(crash.At, time.Now())
		}
		v.stored[id] = runs
	}
	return err
}

// Observe takes a change to the view, and fills in after.
func (v *Vitals) Observe(before, after *stack.Instance) {
	v.mu.Lock()
	defer v.mu.Unlock()
	was := stack.Value(before)
	if after == nil {
		if len(was.Runs.Crashes) > 0 {
			v.unstored[was.ID] = nil
		}
		return
	}
	if after.OneOff {
		return
	}
	if before == nil {
		was.Runs = v.stored[after.ID]
		delete(v.stored, after.ID)
	}
	if after.Role, after.Startup = v.roles[after.Service], stack.StartupUnmeasured; after.StartedAt.Equal(was.StartedAt) {
		after.Startup = was.Startup
	}
	after.Runs = was.Runs.Observe(*after, v.backoff, before != nil && was.Unknown == "", time.Now())
	if len(after.Runs.Crashes) > 0 {
		v.Crashed.Store(true)
	}
	if runs := after.Runs; len(runs.Crashes) > 0 && (runs.Ends != was.Runs.Ends || !runs.Started.Equal(was.Runs.Started) || !slices.Equal(runs.Crashes, was.Runs.Crashes)) {
		v.unstored[after.ID] = &runs
	}
}

// Cast gives the instances of some services the roles that their new records have.
func (v *Vitals) Cast(view *target.View, records map[string]stack.Record) {
	for name, record := range records {
		if record.Spec == nil {
			continue
		}
		role := record.Spec.Role()
		v.mu.Lock()
		changed := v.roles[name] != role
		v.roles[name] = role
		v.mu.Unlock()
		if changed {
			for _, instance := range view.Replicas(name) {
				view.Amend(instance.ID, func(i *stack.Instance) { i.Role = role })
			}
		}
	}
}

// Flush stores the crashes. whole is set once the view lacks only what is really gone.
func (v *Vitals) Flush(notes target.Notes, whole bool) {
	v.mu.Lock()
	changes := v.unstored
	if v.unstored = map[string]*stack.Runs{}; whole {
		for id := range v.stored {
			changes[id] = nil
		}
		clear(v.stored)
	}
	v.mu.Unlock()
	for id, runs := range changes {
		var err error
		if runs == nil {
			err = notes.Delete(crashesPrefix + id)
		} else {
			err = notes.Save(crashesPrefix+id, runs)
		}
		if err != nil {
			slog.Warn("cannot store an instance's crashes", "error", err)
		}
	}
}
