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
		return runOn(ctx, sessions, replica.Instance, program, paths, in.status.Cluster != nil)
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

// Starting a command in a container costs far more than the paths that it is given, so each gets all that is safe.
const (
	// mostArgumentBytes leaves room for an environment within the 128 KiB that every Linux allows.
	mostArgumentBytes = 100 << 10
	// mostQueryBytes is for a cluster, whose commands travel in a URL, and often through a proxy.
	mostQueryBytes = 8 << 10
)

// chunks splits arguments into lists of at most so many bytes, counting the end and the pointer of each.
func chunks(arguments []string, limit int) (all [][]string) {
	size := limit
	for _, argument := range arguments {
		if size += len(argument) + 9; size > limit {
			all, size = append(all, nil), len(argument)+9
		}
		all[len(all)-1] = append(all[len(all)-1], argument)
	}
	return all
}

// runOn runs as root where it can, since the image's files seldom belong to the container's user.
func runOn(ctx context.Context, sessions target.Sessions, instance stack.Instance, program, paths []string, onCluster bool) error {
	limit := mostArgumentBytes
	if onCluster {
		limit = mostQueryBytes
	}
	for _, some := range chunks(paths, limit) {
		var output strings.Builder
		command := target.Command{Args: slices.Concat(program, []string{"--"}, some)}
		if !onCluster {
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
			go func(copies []watch.Copy) { writer.CloseWithError(watch.Pack(writer, copies, owner, skipped)) }(copies)
			return sessions.Copy(ctx, instance, target.Transfer{Local: "-", Remote: base, ToInstance: true, KeepOwner: asUser, In: reader})
		}
		err := send(!numeric)
		for rest := withoutRefusedFolder(copies, err); len(rest) < len(copies); rest = withoutRefusedFolder(copies, err) {
			copies = rest
			err = send(!numeric)
		}
		// The engine finds the container's user, but some fail on one who is missing from its /etc/passwd.
		if err != nil && send(false) != nil {
			return err
		}
	}
	return nil
}

// withoutRefusedFolder leaves out the folder that the engine would not put over a link of the image's. What it holds
// then goes through that link.
func withoutRefusedFolder(copies []watch.Copy, err error) []watch.Copy {
	if err == nil {
		return copies
	}
	return slices.DeleteFunc(slices.Clone(copies), func(c watch.Copy) bool {
		// Engines differ in what the path starts from.
		inBase := strings.TrimPrefix(strings.TrimPrefix(c.Target, c.Base), "/")
		return c.Dir && slices.ContainsFunc([]string{c.Target, "/" + inBase, inBase}, func(name string) bool {
			return strings.Contains(err.Error(), fmt.Sprintf("cannot overwrite non-directory %q", name))
		})
	})
}
