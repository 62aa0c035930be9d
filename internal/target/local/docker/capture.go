package docker

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/text"
)

var _ target.Capturer = (*Driver)(nil)

// Commit implements target.Capturer.
func (d *Driver) Commit(ctx context.Context, instance stack.Instance, commit target.CommitOptions) (string, error) {
	if secrets, err := d.copiedSecrets(ctx, instance.ID); err != nil {
		return "", err
	} else if len(secrets) > 0 && !commit.WithSecrets {
		return "", stack.Invalidf("the image would hold the secrets at %s; `tutti export` leaves them out, and --with-secrets keeps them", text.List(secrets))
	}
	made, err := d.api().ContainerCommit(ctx, instance.ID, client.ContainerCommitOptions{
		Reference: commit.Reference, Comment: commit.Message, Author: commit.Author, Changes: commit.Changes, NoPause: !commit.Pause,
	})
	return made.ID, plain(err)
}

// Export implements target.Capturer.
func (d *Driver) Export(ctx context.Context, instance stack.Instance, to io.Writer) error {
	secrets, err := d.copiedSecrets(ctx, instance.ID)
	if err != nil {
		return err
	}
	archive, err := d.api().ContainerExport(ctx, instance.ID, client.ContainerExportOptions{})
	if err != nil {
		return plain(err)
	}
	defer archive.Close()
	if len(secrets) > 0 {
		return copyArchiveWithout(to, archive, secrets)
	}
	_, err = io.Copy(to, archive)
	return err
}

// copiedSecrets lists those that are part of a container's own file system.
func (d *Driver) copiedSecrets(ctx context.Context, id string) ([]string, error) {
	found, err := d.api().ContainerInspect(ctx, id, client.ContainerInspectOptions{})
	if err != nil {
		return nil, plain(err)
	}
	return slices.DeleteFunc(metaOf(found.Container.Config.Labels).Secrets, func(secret string) bool {
		return slices.ContainsFunc(found.Container.Mounts, func(m container.MountPoint) bool {
			return stack.CleanTarget(m.Destination) == secret || stack.IsBelow(secret, m.Destination)
		})
	}), nil
}

func copyArchiveWithout(to io.Writer, from io.Reader, paths []string) error {
	in, out := tar.NewReader(from), tar.NewWriter(to)
	for {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return out.Close()
		} else if err != nil {
			return err
		} else if slices.Contains(paths, stack.CleanTarget(header.Name)) {
			continue
		}
		if err := out.WriteHeader(header); err != nil {
			return err
		}
		if _, err := io.Copy(out, in); err != nil {
			return err
		}
	}
}
