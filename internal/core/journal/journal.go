// Package journal holds an operation's progress: its tree of tasks, its notices and its outcome. Any number of
// goroutines write to it, and any number follow it.
package journal

import (
	"context"
	"slices"
	"sync"
	"time"

	"tutti/internal/host/background"
	"tutti/internal/stack"
)

// Journal is the progress of one operation.
type Journal struct {
	// ctx is the operation's. A task that fails after its end was only cut off.
	ctx     context.Context
	updated background.Signal
	ended   chan struct{}

	mu    sync.Mutex
	state stack.Operation
	tasks []*Task
	// version counts changes to tasks, so that a follower is sent only the new ones.
	version int
	// askers maps the ids of the requests that the operation serves to whether they still want it.
	askers map[string]bool
}

// New begins the journal of an operation, for the request with its id.
func New(ctx context.Context, state stack.Operation) *Journal {
	return &Journal{ctx: ctx, state: state, ended: make(chan struct{}), askers: map[string]bool{state.ID: true}}
}

// Join adds another request that the operation serves, unless that has ended or been cancelled.
func (j *Journal) Join(id string) (joined bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if joined = j.ctx.Err() == nil && !j.state.Outcome.Final(); joined {
		j.askers[id] = true
	}
	return joined
}

// Serves reports whether a request has begun or joined the operation.
func (j *Journal) Serves(id string) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	_, known := j.askers[id]
	return known
}

// Withdraw takes a request back. If it was the last, it calls cancel before another can join.
func (j *Journal) Withdraw(id string, cancel func()) (cancelled bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.askers[id] = false
	for _, wanted := range j.askers {
		if wanted {
			return false
		}
	}
	cancel()
	return true
}

// Change changes anything but the tasks.
func (j *Journal) Change(change func(*stack.Operation)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change(&j.state)
	j.updated.Fire()
}

// Notice adds those that it does not have yet.
func (j *Journal) Notice(notices ...stack.Notice) {
	const most = 1000
	j.Change(func(state *stack.Operation) {
		for _, notice := range notices {
			if len(state.Notices) < most && !slices.Contains(state.Notices, notice) {
				state.Notices = append(state.Notices, notice)
			}
		}
	})
}

// Warn adds a notice about no one service.
func (j *Journal) Warn(message string) { j.Notice(stack.Notice{Message: message}) }

// Header returns the operation without its tasks, as a client may see it.
func (j *Journal) Header() stack.Operation {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.headerFrom(0)
}

// Diagnosis returns what has been blamed so far, or nil.
func (j *Journal) Diagnosis() *stack.Diagnosis {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.state.Diagnosis
}

// headerFrom leaves out the first notices. It needs mu.
func (j *Journal) headerFrom(notice int) stack.Operation {
	header := j.state
	if header.Notices = slices.Clone(header.Notices[notice:]); !header.Outcome.Final() {
		header.Diagnosis = nil // a rollback may still change it
	}
	return header
}

// End skips the tasks that are left. It has conclude fill in and store the outcome, and only then tells the followers.
func (j *Journal) End(conclude func(final *stack.Operation, tasks []stack.Task)) {
	j.mu.Lock()
	final, open := j.state, slices.Clone(j.tasks)
	j.mu.Unlock()
	tasks := make([]stack.Task, len(open))
	for i, t := range open {
		t.End(stack.OutcomeSkipped, "")
		tasks[i] = t.State()
	}
	conclude(&final, tasks)
	j.Change(func(state *stack.Operation) { *state = final })
	close(j.ended)
}

// Report returns the operation with its tasks.
func (j *Journal) Report() stack.Operation { return j.since(new(0), new(0)) }

// since leaves out the tasks up to a version and the first notices, and moves both marks on.
func (j *Journal) since(version, notices *int) stack.Operation {
	j.mu.Lock()
	defer j.mu.Unlock()
	report := j.headerFrom(*notices)
	for _, t := range j.tasks {
		if t.version > *version {
			report.Tasks = append(report.Tasks, t.copy())
		}
	}
	*version, *notices = j.version, len(j.state.Notices)
	return report
}

// Follow sends the operation, and then what has changed, until it has ended. After the first report, Tasks and Notices
// hold only what is new. A rest after each gathers a burst of changes into one, but the end is never held back.
func (j *Journal) Follow(ctx context.Context, rest time.Duration, send func(stack.Operation) error) error {
	for seen, notices := 0, 0; ; {
		updated := j.updated.Wait()
		report := j.since(&seen, &notices)
		if err := send(report); err != nil || report.Outcome.Final() {
			return err
		}
		select {
		case <-time.After(rest):
		case <-j.ended:
		case <-ctx.Done():
		}
		select {
		case <-updated:
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
}

// FollowInBackground is Follow for a part of the operation's time. stop returns after the last call of show.
func (j *Journal) FollowInBackground(ctx context.Context, rest time.Duration, show func([]stack.Task)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var follower sync.WaitGroup
	follower.Go(func() {
		_ = j.Follow(ctx, rest, func(report stack.Operation) error { // it ends with stop
			if len(report.Tasks) > 0 {
				show(report.Tasks)
			}
			return nil
		})
	})
	return func() {
		cancel()
		follower.Wait()
	}
}

// CutOff marks what was under way in a stored operation that is not running.
func CutOff(stored stack.Operation) stack.Operation {
	if !stored.Outcome.Final() {
		stored.Outcome = stack.OutcomeInterrupted
	}
	for i, t := range stored.Tasks {
		switch t.Outcome {
		case stack.OutcomeRunning:
			stored.Tasks[i].Outcome = stack.OutcomeInterrupted
		case stack.OutcomePending:
			stored.Tasks[i].Outcome = stack.OutcomeSkipped
		}
	}
	return stored
}
