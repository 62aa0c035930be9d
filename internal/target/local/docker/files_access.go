package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/moby/moby/client"
	"github.com/moby/sys/user"
	"golang.org/x/sys/unix"

	"tutti/internal/host/filestore"
	"tutti/internal/stack"
)

// needsCopy reports whether the `file` of a config or secret is copied into a container. A bind mount keeps the file's
// own owner and mode, which will not do if the service asks for others, or if its user cannot read it so.
func needsCopy(service *stack.Service, file stack.File) bool {
	info, err := os.Stat(file.Path)
	if err != nil || service.Compose.ReadOnly || !info.Mode().IsRegular() || info.Size() > filestore.MaxDigestSize || unix.Access(file.Path, unix.R_OK) != nil {
		return false
	}
	if use := service.UseOf(file); use.UID != "" || use.GID != "" || use.Mode != nil {
		return true
	}
	// A name may well stand for the file's owner, and a group may be the file's. Only the image knows.
	name, _, _ := strings.Cut(service.Compose.User, ":")
	uid, err := strconv.ParseUint(name, 10, 32)
	owner, known := info.Sys().(*syscall.Stat_t)
	return err == nil && uid != 0 && known && uint32(uid) != owner.Uid && info.Mode()&0o044 == 0
}

// withAccess gives a copy the owner and mode that its service asks for. One that not everyone may read is by default
// the service's user's. who returns that user.
func withAccess(service *stack.Service, file stack.File, who func() (*user.ExecUser, error)) (stack.File, error) {
	use := service.UseOf(file)
	if file.Path != "" {
		content, err := os.ReadFile(file.Path)
		if err != nil {
			return file, err
		}
		file.Content = string(content)
		file.UID, _ = strconv.Atoi(use.UID) // the loader has checked both
		file.GID, _ = strconv.Atoi(use.GID)
		if info, err := os.Stat(file.Path); use.Mode != nil {
			file.Mode = int64(*use.Mode)
		} else if err == nil {
			file.Mode = int64(info.Mode().Perm() &^ 0o222)
		}
	}
	if use.UID != "" || file.Mode&0o004 != 0 {
		return file, nil
	}
	reader, err := who()
	if err != nil {
		return file, err
	}
	if file.UID = reader.Uid; use.GID == "" {
		file.GID = reader.Gid
	}
	return file, nil
}

// userOf looks a container's user up as its runtime will.
func (d *Driver) userOf(ctx context.Context, id, name string) (*user.ExecUser, error) {
	read := func(path string) io.Reader {
		var content []byte
		if copied, err := d.api().CopyFromContainer(ctx, id, client.CopyFromContainerOptions{SourcePath: path}); err == nil {
			defer copied.Content.Close()
			archive := tar.NewReader(copied.Content)
			if _, err := archive.Next(); err == nil {
				content, _ = io.ReadAll(io.LimitReader(archive, 1<<20))
			}
		}
		return bytes.NewReader(content) // an image with no such file can still run as a number
	}
	if name == "" {
		return &user.ExecUser{}, nil
	}
	return user.GetExecUser(name, nil, read("/etc/passwd"), read("/etc/group"))
}
