package local

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"tutti/internal/stack"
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

// AnonymousVolumes implements target.VolumeKeeper.
func (t *Target) AnonymousVolumes(service string) (mounts []stack.Mount) {
	for _, instance := range t.view.Replicas(service) {
		mounts = append(mounts, instance.Mounts...)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	mounts = slices.AppendSeq(mounts, maps.Values(t.volumes[volumesKey(service, 1)]))
	return slices.DeleteFunc(mounts, func(m stack.Mount) bool { return !m.Anonymous })
}
