package mirror

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"tutti/internal/cli/watch"
	"tutti/internal/stack"
)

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
	copied   watch.Copied
	// seeded holds the paths and targets of the `initial_sync` rules that it has had.
	seeded map[[2]string]bool
	// lost is set when a restart on a cluster has undone its syncs. relapses counts those since the last change.
	lost     bool
	relapses int
}

func (m *Mirror) updateContainers(ctx context.Context, in input) {
	rules := in.edition.Rules[m.service]
	syncing := rules.Syncing()
	fresh := syncing.Matching(in.changes)
	m.journal.Add(fresh)

	earlier, restarting, restored := m.replicas, rules.Actions(in.changes).Restart, false
	m.replicas = map[string]*mirrored{}
	onCluster := in.status.Cluster != nil
	var deliveries sync.WaitGroup
	for _, instance := range in.status.InstancesOf(m.service) {
		replica := earlier[instance.ID]
		due := replica == nil || len(fresh) > 0 || replica.Phase != instance.Phase || onCluster && replica.Restarts != instance.Restarts
		if replica == nil {
			replica = &mirrored{owed: maps.Clone(m.journal), copied: watch.Copied{}, seeded: map[[2]string]bool{}}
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
		m.tell(ctx, RestartNow, in.changes.Describe(in.edition.Stack.Dir)+" changed")
	case restored:
		m.tell(ctx, RestartLater, "a new container started without the synced files")
	case len(fresh) > 0:
		m.tell(ctx, RetryIfBroken, "")
	}
}

// seed carries out `initial_sync`, which as in Compose restarts and runs nothing.
func (m *Mirror) seed(ctx context.Context, in input, replica *mirrored) {
	for _, rule := range in.edition.Rules[m.service].Syncing() {
		if key := [2]string{rule.Path, rule.Target}; rule.InitialSync && !replica.seeded[key] {
			replica.seeded[key] = true
			existing := rule.Existing()
			m.deliver(ctx, in, replica, existing, watch.Rules{rule}.Actions(existing))
		}
	}
}

// settle gives a container what it is owed. One that does not run cannot delete, so it is owed
// all again once it does. Commands wait for a restart that is about to come, which would kill them.
func (m *Mirror) settle(ctx context.Context, in input, replica *mirrored, restarts bool) {
	actions := in.edition.Rules[m.service].Syncing().Actions(replica.owed)
	later := replica.Phase != stack.PhaseRunning && len(actions.Removals) > 0
	if later {
		actions.Removals = nil
	}
	if !m.deliver(ctx, in, replica, replica.owed, actions) || later {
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

// mostRelapses bounds the syncs after a container's restarts, in case the files are what ends it.
const mostRelapses = 2

// trackRestart makes a container that the cluster has restarted start over, since it has lost what was synced.
func (m *Mirror) trackRestart(replica *mirrored, instance stack.Instance, fresh bool) {
	if instance.Restarts != replica.Restarts {
		replica.lost = true
		replica.relapses++
	}
	if fresh {
		replica.relapses = 0
	}
	switch {
	case !replica.lost:
	case replica.relapses <= mostRelapses:
		replica.lost, replica.seeded, replica.commands = false, map[[2]string]bool{}, nil
		replica.owed.Add(m.journal)
	case instance.Restarts != replica.Restarts && len(m.journal) > 0:
		m.console.Warn(errors.New(instance.Name + " has restarted again and again, and has only its image's files until the next change"))
	}
}
