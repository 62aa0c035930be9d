package core

import (
	"context"
	"errors"
	"slices"
	"time"

	"tutti/internal/stack"
	"tutti/internal/target"
)

// task is a line of the operation's tree. The operation's stateMu guards it.
type task struct {
	op      *operation
	state   stack.Task
	version int
}

func (op *operation) addTask(state stack.Task) *task {
	t := &task{op: op, state: state}
	t.change(func(state *stack.Task) {
		op.tasks = append(op.tasks, t)
		state.ID, state.Outcome = len(op.tasks), stack.OutcomePending
	})
	return t
}

func (t *task) change(change func(*stack.Task)) {
	t.op.stateMu.Lock()
	defer t.op.stateMu.Unlock()
	change(&t.state)
	t.op.version++
	t.version = t.op.version
	t.op.updated.Fire()
}

func (t *task) copy() stack.Task {
	state := t.state
	state.Log = slices.Clone(state.Log)
	return state
}

func (t *task) snapshot() stack.Task {
	t.op.stateMu.Lock()
	defer t.op.stateMu.Unlock()
	return t.copy()
}

func (t *task) say(outcome stack.Outcome, detail string) {
	t.change(func(state *stack.Task) { state.Note(outcome, detail, time.Now()) })
}

func (t *task) wait(detail string)     { t.say(stack.OutcomePending, detail) }
func (t *task) progress(detail string) { t.say(stack.OutcomeRunning, detail) }

// end gives the task its outcome, unless it has one.
func (t *task) end(outcome stack.Outcome, detail string) {
	if !t.snapshot().Outcome.Final() {
		t.say(outcome, detail)
	}
}

// settle ends the task with the result of its work.
func (t *task) settle(err error, success string) error {
	switch {
	case err == nil:
		t.end(stack.OutcomeSucceeded, success)
	case t.op.ctx.Err() != nil, errors.Is(err, context.Canceled):
		t.end(stack.OutcomeSkipped, "")
	default:
		t.say(stack.OutcomeFailed, stack.Reason(err))
	}
	return err
}

func (t *task) reporter() target.Reporter {
	return target.Reporter{Progress: t.progress, Warn: func(line string) { t.op.notice(stack.Notice{Service: t.state.Service, Message: line}) }}
}
