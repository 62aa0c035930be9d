package cli

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"tutti/internal/engine"
	"tutti/internal/stack"
	"tutti/internal/text"
	"tutti/internal/watch"
)

// mirror keeps the instances of one service in step with its files. It has a goroutine of its own, so that
// a build or a slow service holds up no sync.
type mirror struct {
	app     *app
	service string
	updates chan<- serviceUpdate
	wake    chan struct{}

	mu    sync.Mutex
	inbox mirrorInput

	// journal holds all that was synced, for the containers that are yet to come.
	journal  watch.Changes
	replicas map[string]*mirrored
	commands commandQueue
}

type mirrorInput struct {
	edition *edition
	status  engine.Status
	changes watch.Changes
	// cutShort are the commands that a stop of their container ended.
	cutShort []owedCommand
}

// owedCommand is a sync+exec command that waits for a container's next run.
type owedCommand struct {
	rule     *watch.Rule
	instance string
	// after is the start of the run that it cannot use.
	after time.Time
}

// mirrored is what a mirror knows of one container.
type mirrored struct {
	stack.Instance
	// owed are the changes that it has yet to get.
	owed     watch.Changes
	commands []owedCommand
	// seeded holds the paths and targets of the `initial_sync` rules that it has had.
	seeded map[[2]string]bool
	// lost is set when a restart on a cluster has undone its syncs. relapses counts those since the last change.
	lost     bool
	relapses int
}

func newMirror(a *app, service string, updates chan<- serviceUpdate) *mirror {
	return &mirror{
		app: a, service: service, updates: updates, wake: make(chan struct{}, 1),
		inbox: mirrorInput{changes: watch.Changes{}}, journal: watch.Changes{}, replicas: map[string]*mirrored{},
	}
}

func (m *mirror) follow(e *edition)            { m.post(func() { m.inbox.edition = e }) }
func (m *mirror) observe(status engine.Status) { m.post(func() { m.inbox.status = status }) }
func (m *mirror) add(changes watch.Changes)    { m.post(func() { m.inbox.changes.Add(changes) }) }

func (m *mirror) post(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	select {
	case m.wake <- struct{}{}:
	default:
	}
}

func (m *mirror) run(ctx context.Context) {
	defer m.commands.wait()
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

func (m *mirror) tell(ctx context.Context, next sequel, reason string) {
	select {
	case m.updates <- serviceUpdate{m.service, next, reason}:
	case <-ctx.Done():
	}
}

// updateProcesses runs the commands before the restart, since they may make what the process starts from.
func (m *mirror) updateProcesses(ctx context.Context, in mirrorInput) {
	actions := in.edition.rules[m.service].Actions(in.changes)
	if !actions.Restart {
		return
	}
	if len(actions.Execs) > 0 {
		m.commands.interrupt()
	}
	for _, instance := range instancesOf(in.status, m.service) {
		m.queueCommands(ctx, in, instance, actions.Execs)
	}
	m.commands.add(ctx, "restart", func(context.Context) {
		m.tell(ctx, restartNow, in.edition.describeChanges(in.changes)+" changed")
	})
}

func (m *mirror) updateContainers(ctx context.Context, in mirrorInput) {
	rules := in.edition.rules[m.service]
	syncing := rules.Syncing()
	fresh := syncing.Matching(in.changes)
	m.journal.Add(fresh)

	earlier, restarting, restored := m.replicas, rules.Actions(in.changes).Restart, false
	m.replicas = map[string]*mirrored{}
	onCluster := in.status.Cluster != nil
	var deliveries sync.WaitGroup
	for _, instance := range instancesOf(in.status, m.service) {
		replica := earlier[instance.ID]
		due := replica == nil || len(fresh) > 0 || replica.Phase != instance.Phase || onCluster && replica.Restarts != instance.Restarts
		if replica == nil {
			replica = &mirrored{owed: maps.Clone(m.journal), seeded: map[[2]string]bool{}}
			// On a cluster, a rule that restarts has its files on a volume.
			restored = restored || !onCluster && syncing.Actions(m.journal).Restart
		} else if onCluster {
			m.trackRestart(replica, instance, len(fresh) > 0)
		}
		replica.owed.Add(fresh)
		replica.Instance, m.replicas[instance.ID] = instance, replica
		for _, command := range in.cutShort {
			if command.instance == instance.ID {
				replica.owe(command.rule, command.after)
			}
		}
		if onCluster && (instance.Phase != stack.PhaseRunning || instance.Stopping) { // its files are out of reach
			continue
		}
		restarts := restored || restarting
		deliveries.Go(func() {
			if m.seed(ctx, in, replica); due && len(replica.owed) > 0 {
				m.settle(ctx, in, replica, restarts)
			}
			m.queueCommands(ctx, in, replica.Instance, replica.takeCommands())
		})
	}
	deliveries.Wait()

	switch {
	case restarting:
		m.tell(ctx, restartNow, in.edition.describeChanges(in.changes)+" changed")
	case restored:
		m.tell(ctx, restartLater, "a new container started without the synced files")
	case len(fresh) > 0:
		m.tell(ctx, retryIfBroken, "")
	}
}

// seed carries out `initial_sync`, which as in Compose restarts and runs nothing.
func (m *mirror) seed(ctx context.Context, in mirrorInput, replica *mirrored) {
	for _, rule := range in.edition.rules[m.service].Syncing() {
		if key := [2]string{rule.Path, rule.Target}; rule.InitialSync && !replica.seeded[key] {
			replica.seeded[key] = true
			existing := rule.Existing()
			m.deliver(ctx, in, replica.Instance, existing, watch.Rules{rule}.Actions(existing))
		}
	}
}

// settle gives a container what it is owed. One that does not run cannot delete, so it is owed
// all again once it does. Commands wait for a restart that is about to come, which would kill them.
func (m *mirror) settle(ctx context.Context, in mirrorInput, replica *mirrored, restarts bool) {
	actions := in.edition.rules[m.service].Syncing().Actions(replica.owed)
	later := replica.Phase != stack.PhaseRunning && len(actions.Removals) > 0
	if later {
		actions.Removals = nil
	}
	if !m.deliver(ctx, in, replica.Instance, replica.owed, actions) || later {
		return
	}
	replica.owed = watch.Changes{}
	var after time.Time
	if restarts {
		after = replica.StartedAt
	}
	for _, rule := range actions.Execs {
		replica.owe(rule, after)
	}
}

func (r *mirrored) owe(rule *watch.Rule, after time.Time) {
	r.commands = append(slices.DeleteFunc(r.commands, func(c owedCommand) bool { return c.rule == rule }), owedCommand{rule, r.ID, after})
}

// takeCommands returns the rules whose commands can run now.
func (r *mirrored) takeCommands() (due watch.Rules) {
	r.commands = slices.DeleteFunc(r.commands, func(c owedCommand) bool {
		runs := r.Phase == stack.PhaseRunning && r.StartedAt.After(c.after)
		if runs {
			due = append(due, c.rule)
		}
		return runs
	})
	return due
}

// deliver reports whether the files have arrived.
func (m *mirror) deliver(ctx context.Context, in mirrorInput, instance stack.Instance, changes watch.Changes, actions watch.Actions) bool {
	if len(actions.Copies)+len(actions.Removals) == 0 {
		return true
	}
	sessions, err := m.app.sessions(in.edition.at, in.status, instance.Kind)
	if err == nil {
		defer sessions.Close()
		// An image with no rm still gets its copies.
		m.report(ctx, in, instance, "files that were deleted here are still there", removeFrom(ctx, sessions, instance, actions.Removals, in.status.Cluster == nil))
		err = copyInto(ctx, sessions, instance, in.edition.Stack.Services[m.service].Compose.User, actions.Copies, m.app.warnOf)
	}
	if m.report(ctx, in, instance, "not synced", err); err == nil {
		m.app.notef("%s: synced %s", instance.Name, in.edition.describeChanges(changes))
	}
	return err == nil
}

// report shows an error, unless its instance has gone meanwhile: the successor gets the same treatment.
func (m *mirror) report(ctx context.Context, in mirrorInput, instance stack.Instance, what string, err error) {
	if err == nil {
		return
	}
	status, statusErr := in.edition.at.Status(ctx, in.edition.at.ref, engine.Selection{}, false)
	remains := slices.ContainsFunc(instancesOf(status, m.service), func(i stack.Instance) bool { return i.ID == instance.ID })
	if ctx.Err() == nil && (remains || statusErr != nil) {
		m.app.console.errorf("%s: %s: %s", instance.Name, what, text.Escape(err.Error()))
	}
}
