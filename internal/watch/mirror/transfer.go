package mirror

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/text"
	"tutti/internal/watch"
)

// deliver reports whether the files have arrived.
func (m *Mirror) deliver(ctx context.Context, in input, instance stack.Instance, changes watch.Changes, actions watch.Actions) bool {
	if len(actions.Copies)+len(actions.Removals) == 0 {
		return true
	}
	sessions, err := in.edition.Sessions(in.status, instance.Kind)
	if err == nil {
		defer sessions.Close()
		// An image with no rm still gets its copies.
		m.report(ctx, in, instance, "files that were deleted here are still there", removeFrom(ctx, sessions, instance, actions.Removals, in.status.Cluster == nil))
		err = copyInto(ctx, sessions, instance, in.edition.Stack.Services[m.service].Compose.User, actions.Copies, m.console.Warn)
	}
	if m.report(ctx, in, instance, "not synced", err); err == nil {
		m.console.Notef("%s: synced %s", instance.Name, changes.Describe(in.edition.Stack.Dir))
	}
	return err == nil
}

// removeFrom runs as root where it can, since the image's files seldom belong to the container's user.
func removeFrom(ctx context.Context, sessions target.Sessions, instance stack.Instance, paths []string, asRoot bool) error {
	const pathsPerCommand = 200
	for some := range slices.Chunk(paths, pathsPerCommand) {
		var output strings.Builder
		command := target.Command{Args: append([]string{"rm", "-rf", "--"}, some...)}
		if asRoot {
			command.User, command.WorkingDir = "0", "/"
		}
		code, err := sessions.Exec(ctx, instance, command, target.Streams{Out: &output, Err: &output})
		if err != nil {
			return err
		}
		if code != 0 {
			return fmt.Errorf("rm exited with code %d: %s", code, text.OneLine(output.String()))
		}
	}
	return nil
}

func copyInto(ctx context.Context, sessions target.Sessions, instance stack.Instance, user string, copies []watch.Copy, skipped func(error)) error {
	owner, numeric := watch.OwnerOf(user)
	byBase := map[string][]watch.Copy{}
	for _, c := range copies {
		byBase[c.Base] = append(byBase[c.Base], c)
	}
	for base, copies := range byBase {
		send := func(asUser bool) error {
			reader, writer := io.Pipe()
			defer reader.Close()
			go func() { writer.CloseWithError(watch.Pack(writer, copies, owner, skipped)) }()
			return sessions.Copy(ctx, instance, target.Transfer{Local: "-", Remote: base, ToInstance: true, KeepOwner: asUser, In: reader})
		}
		// The engine finds the container's user, but some fail on one who is missing from its /etc/passwd.
		if err := send(!numeric); err != nil && send(false) != nil {
			return err
		}
	}
	return nil
}
