package journal

import (
	"context"
	"errors"
	"slices"
	"time"

	"tutti/internal/stack"
	"tutti/internal/target"
)

// Task is a line of the operation's tree. The journal's lock guards it.
type Task struct {
	journal *Journal
	state   stack.Task
	version int
}

// Add gives a task its id. It is pending.
func (j *Journal) Add(state stack.Task) *Task {
	t := &Task{journal: j, state: state}
	t.Change(func(state *stack.Task) {
		j.tasks = append(j.tasks, t)
		state.ID, state.Outcome = len(j.tasks), stack.OutcomePending
	})
	return t
}

// Change changes the task, and tells the followers.
func (t *Task) Change(change func(*stack.Task)) {
	t.journal.mu.Lock()
	defer t.journal.mu.Unlock()
	change(&t.state)
	t.journal.version++
	t.version = t.journal.version
	t.journal.updated.Fire()
}

func (t *Task) copy() stack.Task {
	state := t.state
	state.Log, state.HookLog = slices.Clone(state.Log), slices.Clone(state.HookLog)
	return state
}

// State returns a copy.
func (t *Task) State() stack.Task {
	t.journal.mu.Lock()
	defer t.journal.mu.Unlock()
	return t.copy()
}

// Say gives the task an outcome, even if it has ended. An empty detail keeps the last one.
func (t *Task) Say(outcome stack.Outcome, detail string) {
	t.Change(func(state *stack.Task) { state.Note(outcome, detail, time.Now()) })
}

// Wait says what the task is waiting for.
func (t *Task) Wait(detail string) { t.Say(stack.OutcomePending, detail) }

// Progress says what it is doing.
func (t *Task) Progress(detail string) { t.Say(stack.OutcomeRunning, detail) }

// End gives the task its outcome, unless it has one.
func (t *Task) End(outcome stack.Outcome, detail string) {
	if !t.State().Outcome.Final() {
		t.Say(outcome, detail)
	}
}

// Settle ends the task with the result of its work, and passes that on.
func (t *Task) Settle(err error, success string) error {
	switch {
	case err == nil:
		t.End(stack.OutcomeSucceeded, success)
	case t.journal.ctx.Err() != nil, errors.Is(err, context.Canceled):
		t.End(stack.OutcomeSkipped, "")
	default:
		t.Say(stack.OutcomeFailed, stack.Reason(err))
	}
	return err
}

// Reporter lets a target speak through the task.
func (t *Task) Reporter() target.Reporter {
	return target.Reporter{
		Progress: t.Progress,
		Warn:     func(line string) { t.journal.Notice(stack.Notice{Service: t.State().Service, Message: line}) },
		Hook:     func(line string) { t.Change(func(state *stack.Task) { state.NoteHook(line, time.Now()) }) },
	}
}
