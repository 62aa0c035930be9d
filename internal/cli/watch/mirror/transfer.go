package mirror

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"tutti/internal/cli/watch"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/text"
)

// deliver reports whether the files have arrived.
func (m *Mirror) deliver(ctx context.Context, in input, replica *mirrored, changes watch.Changes, actions watch.Actions) bool {
	instance := replica.Instance
	if len(actions.Copies)+len(actions.Removals) == 0 {
		return true
	}
	sessions, err := in.edition.Sessions(in.status, instance.Kind)
	if err == nil {
		defer sessions.Close()
		// An image with no rm still gets its copies.
		m.report(ctx, in, instance, "files that were deleted here are still there", m.removeFrom(ctx, in, sessions, replica, actions.Removals))
		err = copyInto(ctx, sessions, instance, in.edition.Stack.Services[m.service].Compose.User, actions.Copies, m.console.Warn)
	}
	if m.report(ctx, in, instance, "not synced", err); err == nil {
		for _, c := range actions.Copies {
			replica.copied[c.Target] = c.Dir
		}
		m.console.Notef("%s: synced %s", instance.Name, changes.Describe(in.edition.Stack.Dir))
	}
	return err == nil
}

func (m *Mirror) removeFrom(ctx context.Context, in input, sessions target.Sessions, replica *mirrored, removals []string) error {
	if len(removals) == 0 {
		return nil
	}
	mounts, err := m.mountsOf(ctx, in, replica.ID)
	if err != nil {
		return err
	}
	deletion := watch.PlanDeletion(removals, mounts, replica.copied)
	if len(deletion.Kept) > 0 {
		m.console.Notef("%s: kept %s, which is on a volume and was not copied there by this watch", replica.Name, text.Escape(text.List(deletion.Kept)))
	}
	run := func(paths []string, program ...string) error {
		return runOn(ctx, sessions, replica.Instance, program, paths, in.status.Cluster == nil)
	}
	if err := errors.Join(run(deletion.Trees, "rm", "-rf"), run(deletion.Files, "rm", "-f")); err != nil {
		return err
	}
	_ = run(deletion.Folders, "rmdir") // it refuses those that the container has written in
	for _, removed := range removals {
		delete(replica.copied, removed)
	}
	return nil
}

// mountsOf asks for a container's mounts, since the file does not tell of its image's volumes.
func (m *Mirror) mountsOf(ctx context.Context, in input, id string) (mounts []string, err error) {
	for _, volume := range in.edition.Stack.Services[m.service].Compose.Volumes {
		mounts = append(mounts, path.Clean(volume.Target))
	}
	status, err := in.edition.Status(ctx)
	for _, service := range status.Services {
		for _, instance := range service.Instances {
			if instance.ID != id {
				continue
			}
			for _, mount := range stack.Value(instance.Details).Mounts {
				mounts = append(mounts, path.Clean(mount.Target))
			}
		}
	}
	return mounts, err
}

// runOn runs as root where it can, since the image's files seldom belong to the container's user.
func runOn(ctx context.Context, sessions target.Sessions, instance stack.Instance, program, paths []string, asRoot bool) error {
	const pathsPerCommand = 200
	for some := range slices.Chunk(paths, pathsPerCommand) {
		var output strings.Builder
		command := target.Command{Args: slices.Concat(program, []string{"--"}, some)}
		if asRoot {
			command.User, command.WorkingDir = "0", "/"
		}
		code, err := sessions.Exec(ctx, instance, command, target.Streams{Out: &output, Err: &output})
		if err != nil {
			return err
		}
		if code != 0 {
			return fmt.Errorf("%s exited with code %d: %s", program[0], code, text.OneLine(output.String()))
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
