package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/local/driver"
	"tutti/internal/text"
	"tutti/internal/watch"
)

// exitKilled is the lowest code that stands for a signal, or for a container that stopped as the command began.
const exitKilled = 128

// queueCommands runs the commands of sync+exec rules beside an instance.
func (m *mirror) queueCommands(ctx context.Context, in mirrorInput, instance stack.Instance, rules watch.Rules) {
	for _, rule := range rules {
		hook := rule.Exec
		command := target.Command{Args: hook.Command, Env: driver.Variables(hook.Environment)}
		if instance.Kind == stack.Container { // these three describe a container
			command.User, command.WorkingDir, command.Privileged = hook.User, hook.WorkingDir, hook.Privileged
		}
		m.commands.add(ctx, fmt.Sprint(instance.ID, command), func(ctx context.Context) {
			code, err := m.runCommand(ctx, in, instance, command)
			if instance.Kind == stack.Container && (err != nil || code >= exitKilled) {
				m.post(func() {
					m.inbox.cutShort = append(m.inbox.cutShort, owedCommand{rule, instance.ID, instance.StartedAt})
				})
				err = fmt.Errorf("%w; it runs again when the container next starts", cmp.Or(err, errors.New("it was killed")))
			} else if code != 0 {
				err = fmt.Errorf("it exited with code %d", code)
			}
			m.report(ctx, in, instance, "its sync+exec command failed", err)
		})
	}
}

func (m *mirror) runCommand(ctx context.Context, in mirrorInput, instance stack.Instance, command target.Command) (int, error) {
	sessions, err := m.app.sessions(in.edition.at, in.status, instance.Kind)
	if err != nil {
		return 0, err
	}
	defer sessions.Close()
	m.app.notef("%s: running %s", instance.Name, text.Escape(command.Args[0]))
	output := text.NewTranscript(func(line string) {
		m.app.console.sayf("  %s | %s", instance.Name, text.Escape(strings.TrimSpace(line)))
	})
	defer output.Lines() // which lets an unfinished last line out
	return sessions.Exec(ctx, instance, command, target.Streams{Out: output, Err: output})
}

// commandQueue runs commands one after another, away from the syncing. A command that waits is not added twice.
type commandQueue struct {
	mu      sync.Mutex
	waiting []queuedCommand
	// cancel ends the one that runs; it is nil while none does.
	cancel func()
	worker sync.WaitGroup
}

type queuedCommand struct {
	key string
	run func(context.Context)
}

func (q *commandQueue) add(ctx context.Context, key string, run func(context.Context)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = append(slices.DeleteFunc(q.waiting, func(c queuedCommand) bool { return c.key == key }), queuedCommand{key, run})
	if q.cancel == nil {
		q.cancel = func() {}
		q.worker.Go(func() { q.drain(ctx) })
	}
}

func (q *commandQueue) drain(parent context.Context) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.waiting) > 0 && parent.Err() == nil {
		next := q.waiting[0]
		ctx, cancel := context.WithCancel(parent)
		q.waiting, q.cancel = q.waiting[1:], cancel
		q.mu.Unlock()
		next.run(ctx)
		q.mu.Lock()
		// One that was interrupted has not done its work, so it runs again unless it waits already.
		if ctx.Err() != nil && !slices.ContainsFunc(q.waiting, func(c queuedCommand) bool { return c.key == next.key }) {
			q.waiting = slices.Insert(q.waiting, 0, next)
		}
		cancel()
	}
	q.cancel = nil
}

// interrupt starts the running command over, since newer files may be what it is stuck without.
func (q *commandQueue) interrupt() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.cancel != nil {
		q.cancel()
	}
}

func (q *commandQueue) wait() { q.worker.Wait() }
