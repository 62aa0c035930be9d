package driver

import (
	"context"
	"fmt"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/text"
)

// RunHooks runs post_start or pre_stop hooks beside an instance, in order, until one fails.
func RunHooks(ctx context.Context, sessions target.Sessions, instance stack.Instance, kind string, hooks []types.ServiceHook, reporter target.Reporter) error {
	for i, hook := range hooks {
		command := target.Command{Args: hook.Command, Env: Variables(hook.Environment), User: hook.User, WorkingDir: hook.WorkingDir, Privileged: hook.Privileged}
		err := RunHook(ctx, kind, i, reporter, func(ctx context.Context, streams target.Streams) (int, error) {
			return sessions.Exec(ctx, instance, command, streams)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// RunHook runs one hook under the long deadline, and words its failure with its output.
func RunHook(ctx context.Context, kind string, index int, reporter target.Reporter, run func(context.Context, target.Streams) (int, error)) error {
	name := fmt.Sprintf("hook %s[%d]", kind, index)
	reporter.Progress("running its " + name)
	bounded, cancel := context.WithTimeoutCause(ctx, stack.LongDeadline, fmt.Errorf("it did not end in %s", stack.LongDeadline))
	defer cancel()
	output := text.NewTranscript(reporter.Hook)
	code, err := run(bounded, target.Streams{Out: output, Err: output})
	failure := &stack.Failure{Lines: output.Lines(), Next: "fix the hook, then run `tutti up`"}
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		failure.Reason = fmt.Sprintf("its %s did not run: %v", name, err)
	case code != 0:
		failure.Reason, failure.HookExit = fmt.Sprintf("its %s exited with code %d", name, code), code
	default:
		return nil
	}
	return failure
}
