package local

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"tutti/internal/stack"
	"tutti/internal/target"
)

// OtherHome implements target.HomeTeller. A bridge mounts its program from the state folder that made it.
func (t *Target) OtherHome(ctx context.Context, name string) (string, error) {
	if t.docker() == nil {
		return "", nil
	}
	mounted, err := t.docker().BridgeProgramDir(ctx, name)
	theirs, _ := os.Stat(mounted)
	ours, _ := os.Stat(t.programDir())
	if mounted == "" || mounted == t.programDir() || os.SameFile(theirs, ours) {
		return "", err
	}
	return filepath.Join(mounted, "../../.."), nil // it is HOME/stacks/ID/relay
}

// HasAnonymousVolume implements target.AnonymousVolumes.
func (t *Target) HasAnonymousVolume(service, path string) bool {
	t.mu.Lock()
	_, remembered := t.volumes[volumesKey(service, 1)][path]
	t.mu.Unlock()
	return remembered || slices.ContainsFunc(t.view.Replicas(service), func(i stack.Instance) bool {
		return slices.ContainsFunc(i.Mounts, func(m stack.Mount) bool { return m.Anonymous && m.Target == path })
	})
}

// Copy implements target.Copier.
func (t *Target) Copy(ctx context.Context, instance stack.Instance, transfer target.Transfer) error {
	return t.driver(instance.Kind).Copy(ctx, instance, transfer)
}
