package docker

import (
	"context"
	"fmt"
	"io"
	"os"
	"path"

	"github.com/moby/go-archive"
	"github.com/moby/moby/client"

	"tutti/internal/stack"
	"tutti/internal/target"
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
	result, err := d.api.ContainerStatPath(ctx, id, client.ContainerStatPathOptions{Path: remote})
	if link := result.Stat.LinkTarget; err == nil && result.Stat.Mode&os.ModeSymlink != 0 {
		if !path.IsAbs(link) {
			link = path.Join(path.Dir(remote), link)
		}
		remote = link
		result, err = d.api.ContainerStatPath(ctx, id, client.ContainerStatPathOptions{Path: remote})
	}
	// A path that cannot be seen is taken as new; the copy then says if its folder is missing too.
	return archive.CopyInfo{Path: remote, Exists: err == nil, IsDir: result.Stat.Mode.IsDir()}
}

func (d *Driver) copyIn(ctx context.Context, id string, transfer target.Transfer) error {
	destination := d.remoteInfo(ctx, id, transfer.Remote)
	options := client.CopyToContainerOptions{DestinationPath: destination.Path, Content: transfer.In, CopyUIDGID: transfer.KeepOwner}
	if transfer.Local == "-" && !destination.IsDir {
		return fmt.Errorf("an archive can only be unpacked into a folder, and %s is none", transfer.Remote)
	} else if transfer.Local != "-" {
		source, err := archive.CopyInfoSourcePath(transfer.Local, transfer.FollowLink)
		if err != nil {
			return err
		}
		packed, err := archive.TarResource(source)
		if err != nil {
			return err
		}
		defer packed.Close()
		dir, content, err := archive.PrepareArchiveCopy(packed, source, destination)
		if err != nil {
			return err
		}
		defer content.Close()
		options.DestinationPath, options.Content = dir, content
	}
	_, err := d.api.CopyToContainer(ctx, id, options)
	return err
}

func (d *Driver) copyOut(ctx context.Context, id string, transfer target.Transfer) error {
	source := archive.CopyInfo{Path: transfer.Remote, Exists: true}
	if transfer.FollowLink {
		source.Path, source.RebaseName = archive.GetRebaseName(transfer.Remote, d.remoteInfo(ctx, id, transfer.Remote).Path)
	}
	result, err := d.api.CopyFromContainer(ctx, id, client.CopyFromContainerOptions{SourcePath: source.Path})
	if err != nil {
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
