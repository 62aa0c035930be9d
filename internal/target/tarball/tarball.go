// Package tarball packs local files by the rules of `docker cp`, for a container or a pod alike.
package tarball

import (
	"fmt"
	"io"

	"github.com/moby/go-archive"

	"tutti/internal/target"
)

// Send hands unpack an archive of a transfer's local side, and the folder in which that gives the destination.
func Send(transfer target.Transfer, destination archive.CopyInfo, unpack func(dir string, content io.Reader) error) error {
	if transfer.Local == "-" {
		if !destination.IsDir {
			return fmt.Errorf("an archive can only be unpacked into a folder, and %s is none", transfer.Remote)
		}
		return unpack(destination.Path, transfer.In)
	}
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
		return fmt.Errorf("%s: %w", transfer.Remote, err)
	}
	defer content.Close()
	return unpack(dir, content)
}
