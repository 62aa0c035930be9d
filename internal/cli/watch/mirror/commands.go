package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"tutti/internal/cli/watch"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/local/driver"
	"tutti/internal/text"
)

// exitKilled is the lowest code that stands for a signal, or for a container that stopped as the command began.
const exitKilled = 128

// queueCommands runs the commands of sync+exec rules beside an instance.
func (m *Mirror) queueCommands(ctx context.Context, in input, instance stack.Instance, rules watch.Rules) {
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

func (m *Mirror) runCommand(ctx context.Context, in input, instance stack.Instance, command target.Command) (int, error) {
	sessions, err := in.edition.Sessions(in.status, instance.Kind)
	if err != nil {
		return 0, err
	}
	defer sessions.Close()
	m.console.Notef("%s: running %s", instance.Name, text.Escape(command.Args[0]))
	output := text.NewTranscript(func(line string) {
		m.console.Printf("  %s | %s", instance.Name, text.Escape(strings.TrimSpace(line)))
	})
	defer output.Lines() // which lets an unfinished last line out
	return sessions.Exec(ctx, instance, command, target.Streams{Out: output, Err: output})
}
