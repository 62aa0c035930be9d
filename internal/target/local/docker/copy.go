package docker

import (
	"context"
	"fmt"
	"io"
	"os"
	"path"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/go-archive"
	"github.com/moby/moby/client"

	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/tarball"
)

// Copy implements target.Sessions, with the rules of `docker cp`.
func (d *Driver) Copy(ctx context.Context, instance stack.Instance, transfer target.Transfer) error {
	if transfer.ToInstance {
		return plain(d.copyIn(ctx, instance.ID, transfer))
	}
	return plain(d.copyOut(ctx, instance.ID, transfer))
}

// remoteInfo describes a path in a container, or what it links to.
func (d *Driver) remoteInfo(ctx context.Context, id, remote string) archive.CopyInfo {
	result, err := d.api().ContainerStatPath(ctx, id, client.ContainerStatPathOptions{Path: remote})
	if link := result.Stat.LinkTarget; err == nil && result.Stat.Mode&os.ModeSymlink != 0 {
		if !path.IsAbs(link) {
			link = path.Join(path.Dir(remote), link)
		}
		remote = link
		result, err = d.api().ContainerStatPath(ctx, id, client.ContainerStatPathOptions{Path: remote})
	}
	// A path that cannot be seen is taken as new; the copy then says if its folder is missing too.
	return archive.CopyInfo{Path: remote, Exists: err == nil, IsDir: result.Stat.Mode.IsDir()}
}

func (d *Driver) copyIn(ctx context.Context, id string, transfer target.Transfer) error {
	return tarball.Send(transfer, d.remoteInfo(ctx, id, transfer.Remote), func(dir string, content io.Reader) error {
		_, err := d.api().CopyToContainer(ctx, id, client.CopyToContainerOptions{DestinationPath: dir, Content: content, CopyUIDGID: transfer.KeepOwner})
		return err
	})
}

func (d *Driver) copyOut(ctx context.Context, id string, transfer target.Transfer) error {
	source := archive.CopyInfo{Path: transfer.Remote, Exists: true}
	if transfer.FollowLink {
		source.Path, source.RebaseName = archive.GetRebaseName(transfer.Remote, d.remoteInfo(ctx, id, transfer.Remote).Path)
	}
	result, err := d.api().CopyFromContainer(ctx, id, client.CopyFromContainerOptions{SourcePath: source.Path})
	if cerrdefs.IsNotFound(err) && d.onPodman() { // which does not name it
		return fmt.Errorf("%s: %w", source.Path, plain(err))
	} else if err != nil {
		return err
	}
	defer result.Content.Close()
	if transfer.Local == "-" {
		_, err := io.Copy(transfer.Out, result.Content)
		return err
	}
	content := result.Content
	if source.IsDir = result.Stat.Mode.IsDir(); source.RebaseName != "" {
		_, base := archive.SplitPathDirEntry(source.Path)
		content = archive.RebaseArchiveEntries(content, base, source.RebaseName)
	}
	return archive.CopyTo(content, source, transfer.Local)
}
