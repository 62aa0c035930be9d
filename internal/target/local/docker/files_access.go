package docker

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"
	"github.com/moby/sys/user"
	"golang.org/x/sys/unix"

	"tutti/internal/host/filestore"
	"tutti/internal/stack"
)

// needsCopy reports whether the `file` of a config or secret is copied into a container. A bind mount keeps the file's
// own owner and mode, which will not do if the service asks for others, or if its user cannot read it so.
func needsCopy(service *stack.Service, file stack.File) bool {
	return needsCopyFor(service, file, func() string { return service.Compose.User })
}

func needsCopyFor(service *stack.Service, file stack.File, reader func() string) bool {
	info, err := os.Stat(file.Readable())
	if err != nil || service.Compose.ReadOnly || service.MayMountAbove(file.Target) ||
		!info.Mode().IsRegular() || info.Size() > filestore.MaxDigestSize || unix.Access(file.Readable(), unix.R_OK) != nil {
		return false
	}
	if use := service.UseOf(file); use.UID != "" || use.GID != "" || use.Mode != nil {
		return true
	}
	owner, known := info.Sys().(*syscall.Stat_t)
	// Who owns the file on another machine is not known here.
	return known && isPrivate(info.Mode()) && (file.Local != "" || cannotRead(reader(), owner.Uid, info.Mode()))
}

// staysUnreadable is true of a file that the service's user cannot read, and that cannot be copied either.
func staysUnreadable(service *stack.Service, file stack.File) bool {
	info, err := os.Stat(file.Readable())
	if err != nil {
		return false
	}
	owner, known := info.Sys().(*syscall.Stat_t)
	return known && cannotRead(service.Compose.User, owner.Uid, info.Mode()) && !needsCopy(service, file)
}

func isPrivate(mode fs.FileMode) bool { return mode&0o044 == 0 }

// cannotRead is true only where that is certain: a name may well stand for the file's owner, and a group for the file's.
func cannotRead(reader string, owner uint32, mode fs.FileMode) bool {
	name, _, _ := strings.Cut(reader, ":")
	if uid, err := strconv.ParseUint(name, 10, 32); err == nil {
		return isPrivate(mode) && uid != 0 && uint32(uid) != owner
	}
	return isPrivate(mode) && owner == 0 && name != "" && name != "root"
}

// copyForImageUser does for an image's USER what needsCopy does for a service's. A pre_start hook, which takes over
// its service's mounts, may have another user.
func (d *Driver) copyForImageUser(ctx context.Context, r *request, service *stack.Service) {
	if service.Compose.User != "" || len(service.Compose.PreStart) > 0 {
		return
	}
	reader := sync.OnceValue(func() string {
		image, _ := d.imageDefaults(ctx, cmp.Or(service.ImageID, service.Image)) // the creation reports one that is missing
		return image.User
	})
	for _, file := range service.Files {
		if file.Path != "" && needsCopyFor(service, file, reader) {
			r.HostConfig.Mounts = slices.DeleteFunc(r.HostConfig.Mounts, func(m mount.Mount) bool { return m.Source == file.Path && m.Target == file.Target })
		}
	}
}

// withAccess gives a copy the owner and mode that its service asks for. One that not everyone may read is by default
// the service's user's. who returns that user.
func withAccess(service *stack.Service, file stack.File, who func() (*user.ExecUser, error)) (stack.File, error) {
	use := service.UseOf(file)
	if file.Path != "" {
		content, err := os.ReadFile(file.Readable())
		if err != nil {
			return file, err
		}
		file.Content = string(content)
		file.UID, _ = strconv.Atoi(use.UID) // the loader has checked both
		file.GID, _ = strconv.Atoi(use.GID)
		if info, err := os.Stat(file.Readable()); use.Mode != nil {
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
