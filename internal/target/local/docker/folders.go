package docker

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/moby/moby/api/types/volume"
	"github.com/moby/moby/client"

	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/text"
)

// FolderOf returns the writable bind mount that a volume stands for, or "". It returns a plan.Hold if a container mounts
// any part of that, which the engine does not count as a use of the volume.
func (d *Driver) FolderOf(ctx context.Context, name string) (string, error) {
	found, err := d.api().VolumeInspect(ctx, name, client.VolumeInspectOptions{})
	folder := found.Volume.Labels[stack.FolderLabel]
	if err != nil || folder == "" {
		return "", plain(ignoreAbsent(err))
	}
	all, err := d.api().containers(ctx, nil)
	for _, c := range all {
		for _, mount := range c.Mounts {
			if strings.HasPrefix(mount.Source+"/", folder+"/") {
				return "", staying(plan.Volume, name, "a container that stays mounts its folder")
			}
		}
	}
	return folder, plain(err)
}

// holdsFolderOf is true where a mount has been widened. The inner volume's data is then the outer one's.
func holdsFolderOf(outer, inner volume.Volume) bool {
	folder := outer.Labels[stack.FolderLabel]
	return folder != "" && strings.HasPrefix(inner.Labels[stack.FolderLabel], folder+"/")
}

// VolumesInside names those that stand for parts of a folder.
func (d *Driver) VolumesInside(ctx context.Context, folder string) (names []string, _ error) {
	listed, err := d.api().VolumeList(ctx, client.VolumeListOptions{Filters: d.ownFilter()})
	for _, inner := range listed.Items {
		if holdsFolderOf(volume.Volume{Labels: map[string]string{stack.FolderLabel: folder}}, inner) {
			names = append(names, inner.Name)
		}
	}
	return names, plain(err)
}

// EmptyAsRoot deletes what containers have written into a folder, which its owner on this machine may not. command
// starts tutti from programDir, as for a relay.
func (d *Driver) EmptyAsRoot(ctx context.Context, folder, programDir string, command []string) error {
	if err := d.ensureEmptyImage(ctx, relayImage); err != nil {
		return err
	}
	service := &stack.Service{Name: "delete", Image: relayImage}
	c := &service.Compose
	c.Entrypoint, c.Command = append(slices.Clone(command), "empty"), []string{"/folder"}
	c.User, c.UserNSMode, c.NetworkMode, c.SecurityOpt = "0", "host", "none", []string{"label=disable"}
	c.Volumes = []types.ServiceVolumeConfig{
		{Type: types.VolumeTypeBind, Source: programDir, Target: RelayProgramDir, ReadOnly: true, Bind: &types.ServiceVolumeBind{}},
		{Type: types.VolumeTypeBind, Source: folder, Target: "/folder", Bind: &types.ServiceVolumeBind{}},
	}
	project, output := stack.Project{Name: d.project}, text.NewTranscript(nil)
	oneOff := target.OneOff{Project: project, Service: service, Name: project.Join("delete", strings.ToLower(rand.Text()[:8])), Remove: true}
	code, err := d.Run(ctx, oneOff, target.Streams{Out: output, Err: output})
	if err == nil && code != 0 {
		err = fmt.Errorf("exit code %d: %s", code, strings.Join(output.Lines(), " "))
	}
	return err
}
