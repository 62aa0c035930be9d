package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target/local/docker"
)

// removeVolume also deletes the folder that the volume stands for on a server. The volume goes first, since the engine
// may refuse that.
func (t *Target) removeVolume(ctx context.Context, step plan.ResourceStep) error {
	mounts := stack.Server{Home: string(t.home)}.Mounts(t.stack)
	if _, err := os.Stat(mounts); err != nil {
		return t.docker().RemoveItem(ctx, step)
	}
	folder, err := t.docker().FolderOf(ctx, step.Name)
	if err == nil {
		err = t.docker().RemoveItem(ctx, step)
	}
	// Any file can give a volume that label, so only what tutti has made for this stack counts.
	if err != nil || folder != filepath.Clean(folder) || !strings.HasPrefix(folder, mounts+"/") {
		return err
	}
	if err := t.removeFolder(context.WithoutCancel(ctx), mounts, folder); err != nil {
		return fmt.Errorf("the data in %s cannot be deleted (%w); delete it as root", folder, err)
	}
	inner, err := t.docker().VolumesInside(ctx, folder)
	for _, name := range inner {
		err = errors.Join(err, t.docker().RemoveItem(ctx, plan.ResourceStep{Kind: plan.Volume, Name: name}))
	}
	return err
}

// removeFolder follows no link that a container has left on the way.
func (t *Target) removeFolder(ctx context.Context, mounts, folder string) error {
	root, err := os.OpenRoot(mounts)
	if err != nil {
		return err
	}
	defer root.Close()
	inside := strings.TrimPrefix(folder, mounts+"/")
	err = root.RemoveAll(inside)
	if info, statErr := root.Lstat(inside); !errors.Is(err, fs.ErrPermission) || statErr != nil || !info.IsDir() {
		return err
	}
	program, err := os.MkdirTemp(t.home.Server(), "delete")
	if err != nil {
		return err
	}
	defer os.RemoveAll(program)
	program = filepath.Join(program, "program")
	command, err := packSelf(program, docker.RelayProgramDir)
	if err == nil {
		err = t.docker().EmptyAsRoot(ctx, folder, program, command)
	}
	if err != nil {
		return err
	}
	return root.RemoveAll(inside)
}
