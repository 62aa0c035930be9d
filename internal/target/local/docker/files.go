package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/moby/moby/client"

	"tutti/internal/host/proc"
	"tutti/internal/stack"
)

// copyFiles puts in the configs and secrets that have no file to mount. It runs before every start, so a
// container whose making was interrupted still gets them.
func (d *Driver) copyFiles(ctx context.Context, id string, service *stack.Service, env proc.Env) error {
	files := slices.DeleteFunc(slices.Clone(service.Files), func(f stack.File) bool { return f.Path != "" })
	if service.Compose.UseAPISocket {
		config, err := d.exportCredentials(ctx, env)
		if err != nil {
			return err
		}
		files = append(files, stack.File{Name: "the registry credentials", Target: credentialsDir + "/config.json", Content: config, Mode: 0o444})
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
