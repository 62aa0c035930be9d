package docker

import (
	"context"
	"io"

	"github.com/moby/moby/client"

	"tutti/internal/stack"
	"tutti/internal/target"
)

var _ target.Capturer = (*Driver)(nil)

// Commit implements target.Capturer.
func (d *Driver) Commit(ctx context.Context, instance stack.Instance, commit target.CommitOptions) (string, error) {
	made, err := d.api().ContainerCommit(ctx, instance.ID, client.ContainerCommitOptions{
		Reference: commit.Reference, Comment: commit.Message, Author: commit.Author, Changes: commit.Changes, NoPause: !commit.Pause,
	})
	return made.ID, plain(err)
}

// Export implements target.Capturer.
func (d *Driver) Export(ctx context.Context, instance stack.Instance, to io.Writer) error {
	archive, err := d.api().ContainerExport(ctx, instance.ID, client.ContainerExportOptions{})
	if err != nil {
		return plain(err)
	}
	defer archive.Close()
	_, err = io.Copy(to, archive)
	return err
}
