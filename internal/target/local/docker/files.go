package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"github.com/moby/sys/user"

	"tutti/internal/host/proc"
	"tutti/internal/stack"
)

// copyFiles puts in the configs and secrets that are not mounted. It runs before every start, so a
// container whose making was interrupted still gets them.
func (d *Driver) copyFiles(ctx context.Context, id string, service *stack.Service, env proc.Env) error {
	files, err := d.filesToCopy(ctx, id, service)
	if err != nil {
		return err
	}
	if service.Compose.UseAPISocket {
		config, err := d.exportCredentials(ctx, env)
		if err != nil {
			return err
		}
		files = append(files, stack.File{Name: "the registry credentials", Target: credentialsFile, Content: config, Mode: 0o444})
	}
	for _, file := range files {
		archive, err := archiveOf(file)
		if err == nil {
			_, err = d.api().CopyToContainer(ctx, id, client.CopyToContainerOptions{DestinationPath: "/", Content: archive})
		}
		if err != nil {
			return fmt.Errorf("cannot put %s at %s: %w", file.Name, file.Target, plain(err))
		}
	}
	return nil
}

// filesToCopy goes by the container's own mounts, since the host's files may have changed since it was made.
func (d *Driver) filesToCopy(ctx context.Context, id string, service *stack.Service) (files []stack.File, _ error) {
	inspect := sync.OnceValues(func() (client.ContainerInspectResult, error) {
		return d.api().ContainerInspect(ctx, id, client.ContainerInspectOptions{})
	})
	who := sync.OnceValues(func() (*user.ExecUser, error) {
		found, err := inspect()
		if err != nil {
			return nil, err
		}
		return d.userOf(ctx, id, found.Container.Config.User)
	})
	for _, file := range service.Files {
		if file.Path != "" {
			found, err := inspect()
			if err != nil {
				return nil, err
			} else if slices.ContainsFunc(found.Container.Mounts, func(m container.MountPoint) bool { return path.Clean(m.Destination) == path.Clean(file.Target) }) {
				continue
			}
			// Only now are the mounts known that come from a container outside the stack.
			for _, m := range found.Container.Mounts {
				if stack.IsBelow(file.Target, m.Destination) && !generatedID.MatchString(m.Name) {
					return nil, fmt.Errorf("cannot put %s at %s, since that would write into the mount at %s; give it another target", file.Name, file.Target, m.Destination)
				}
			}
		}
		file, err := withAccess(service, file, who)
		if err != nil {
			return nil, fmt.Errorf("cannot put %s at %s: %w", file.Name, file.Target, plain(err))
		}
		files = append(files, file)
	}
	return files, nil
}

func archiveOf(file stack.File) (*bytes.Buffer, error) {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	header := &tar.Header{Name: file.Target, Size: int64(len(file.Content)), Mode: file.Mode, Uid: file.UID, Gid: file.GID, ModTime: time.Now()}
	if err := writer.WriteHeader(header); err != nil {
		return nil, err
	}
	if _, err := writer.Write([]byte(file.Content)); err != nil {
		return nil, err
	}
	return &archive, writer.Close()
}
