// Package mirror keeps the instances of a service in step with its files, by the rules of `develop.watch`.
package mirror

import (
	"context"
	"slices"
	"sync"

	"tutti/internal/cli/watch"
	"tutti/internal/core"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/text"
)

// Edition is the project as it was read at one moment, with the ways to its stack. It never changes.
type Edition struct {
	Stack *stack.Stack
	Rules map[string]watch.Rules
	// Status asks afresh.
	Status   func(context.Context) (core.Status, error)
	Sessions func(core.Status, stack.Kind) (target.Sessions, error)
}

// Console takes what a mirror has to say: its own doings, its commands' output, and what went wrong.
type Console struct {
	Notef, Printf, Errorf func(format string, args ...any)
	Warn                  func(error)
}

// Sequel is what a service needs once its files are in place.
type Sequel int

const (
	// RestartNow does not wait for the running operation.
	RestartNow Sequel = iota
	// RestartLater lets the running operation end first, since it is what made the instance.
	RestartLater
	// RetryIfBroken follows a plain sync, which may have brought what a failed start lacked.
	RetryIfBroken
)

// Update asks for a sequel. A mirror begins no operation itself.
type Update struct {
	Service string
	Next    Sequel
	Reason  string
}

// Mirror serves one service. It has a goroutine of its own, so that a build or a slow service holds up no sync.
type Mirror struct {
	console Console
	service string
	updates chan<- Update
	wake    chan struct{}

	mu    sync.Mutex
	inbox input

	// journal holds all that was synced, for the containers that are yet to come.
	journal  watch.Changes
	replicas map[string]*mirrored
	commands commandQueue
}

type input struct {
	edition *Edition
	status  core.Status
	changes watch.Changes
	// cutShort are the commands that a stop of their container ended.
	cutShort []owedCommand
}

// New returns a mirror that does nothing until it is run.
func New(service string, first *Edition, console Console, updates chan<- Update) *Mirror {
	return &Mirror{
		console: console, service: service, updates: updates, wake: make(chan struct{}, 1),
		inbox: input{edition: first, changes: watch.Changes{}}, journal: watch.Changes{}, replicas: map[string]*mirrored{},
	}
}

// Follow changes the rules.
func (m *Mirror) Follow(e *Edition) { m.post(func() { m.inbox.edition = e }) }

// Observe tells it which instances there are. Until the first call it keeps the changes back.
func (m *Mirror) Observe(status core.Status) { m.post(func() { m.inbox.status = status }) }

// Add tells it of files that have changed.
func (m *Mirror) Add(changes watch.Changes) { m.post(func() { m.inbox.changes.Add(changes) }) }

func (m *Mirror) post(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	select {
	case m.wake <- struct{}{}:
	default:
	}
}

// Run returns when ctx has ended, and the commands with it.
func (m *Mirror) Run(ctx context.Context) {
	defer m.commands.worker.Wait()
	for {
		select {
		case <-m.wake:
		case <-ctx.Done():
			return
		}
		m.mu.Lock()
		in := m.inbox
		if in.status.ID != "" { // until then the instances are not known
			m.inbox.changes, m.inbox.cutShort = watch.Changes{}, nil
		}
		m.mu.Unlock()
		switch service := in.edition.Stack.Services[m.service]; {
		case service == nil, in.status.ID == "":
		case service.Kind() == stack.Process:
			m.updateProcesses(ctx, in)
		default:
			m.updateContainers(ctx, in)
		}
	}
}

func (m *Mirror) tell(ctx context.Context, next Sequel, reason string) {
	select {
	case m.updates <- Update{m.service, next, reason}:
	case <-ctx.Done():
	}
}

// updateProcesses runs the commands before the restart, since they may make what the process starts from.
func (m *Mirror) updateProcesses(ctx context.Context, in input) {
	actions := in.edition.Rules[m.service].Actions(in.changes)
	if !actions.Restart {
		return
	}
	if len(actions.Execs) > 0 {
		m.commands.interrupt()
	}
	for _, instance := range in.status.InstancesOf(m.service) {
		m.queueCommands(ctx, in, instance, actions.Execs)
	}
	m.commands.add(ctx, "restart", func(context.Context) {
		m.tell(ctx, RestartNow, in.changes.Describe(in.edition.Stack.Dir)+" changed")
	})
}

// report shows an error, unless its instance has gone meanwhile: the successor gets the same treatment.
func (m *Mirror) report(ctx context.Context, in input, instance stack.Instance, what string, err error) {
	if err == nil {
		return
	}
	status, statusErr := in.edition.Status(ctx)
	remains := slices.ContainsFunc(status.InstancesOf(m.service), func(i stack.Instance) bool { return i.ID == instance.ID })
	if ctx.Err() == nil && (remains || statusErr != nil) {
		m.console.Errorf("%s: %s: %s", instance.Name, what, text.Escape(err.Error()))
	}
}
