package docker

import (
	"cmp"
	"context"
	"path"
	"regexp"
	"slices"
	"strings"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"tutti/internal/stack"
)

var generatedID = regexp.MustCompile(`^[0-9a-f]{64}$`)

// mountFacts is what a container's inspection may not say about its volumes.
type mountFacts struct {
	// imagePaths are where its image asks for a volume.
	imagePaths []string
	// bindsAll is set where every volume is listed under Binds, and not only those that the file names.
	bindsAll bool
	// borrowed names the volumes of the containers in volumes_from. It counts only if lendersKnown.
	borrowed     []string
	lendersKnown bool
}

// volumePaths lists the paths of some VOLUME instructions as the engine mounts them: /data/ is /data.
func volumePaths(volumes map[string]struct{}) (paths []string) {
	for volume := range volumes {
		paths = append(paths, path.Join("/", volume))
	}
	return paths
}

// mounts lists a container's mounts. It asks the engine only on Podman and about volumes_from, and then only if
// there is a volume that may be anonymous.
func (d *Driver) mounts(ctx context.Context, c *container.InspectResponse) ([]stack.Mount, error) {
	// Compose's first generation passes an anonymous volume on as a bind.
	facts := mountFacts{imagePaths: volumePaths(c.Config.Volumes), bindsAll: d.onPodman() || strings.HasPrefix(c.Config.Labels[labelVersion], "1.")}
	if !slices.ContainsFunc(c.Mounts, func(m container.MountPoint) bool { return generatedID.MatchString(m.Name) }) {
		return mountsOf(c, facts), nil
	}
	if d.onPodman() {
		image, err := d.imageDefaults(ctx, c.Image)
		if err != nil {
			return nil, err
		}
		facts.imagePaths = volumePaths(image.Volumes)
	}
	facts.lendersKnown = true
	for _, from := range c.HostConfig.VolumesFrom {
		id, _, _ := strings.Cut(from, ":")
		lender, err := d.api().ContainerInspect(ctx, id, client.ContainerInspectOptions{})
		if cerrdefs.IsNotFound(err) {
			facts.lendersKnown = false
		} else if err != nil {
			return nil, err
		}
		for _, m := range lender.Container.Mounts {
			facts.borrowed = append(facts.borrowed, m.Name)
		}
	}
	return mountsOf(c, facts), nil
}

func mountsOf(c *container.InspectResponse, facts mountFacts) []stack.Mount {
	var mounts []stack.Mount
	_, labels := labelled("", c.Config.Labels)
	for _, point := range c.Mounts {
		m := stack.Mount{Source: cmp.Or(point.Name, point.Source), Target: point.Destination, Volume: point.Type == mount.TypeVolume, ReadOnly: !point.RW}
		m.FromImage = slices.Contains(facts.imagePaths, m.Target)
		// A volume that the file names is not anonymous whatever it is called, nor is another container's ours.
		named := slices.Contains(labels.Named, m.Source) ||
			!facts.bindsAll && slices.ContainsFunc(c.HostConfig.Binds, func(bind string) bool { return strings.HasPrefix(bind, m.Source+":") })
		own := len(c.HostConfig.VolumesFrom) == 0 || facts.lendersKnown && !slices.Contains(facts.borrowed, m.Source) ||
			slices.ContainsFunc(c.HostConfig.Mounts, func(own mount.Mount) bool { return own.Target == m.Target })
		m.Anonymous = m.Volume && generatedID.MatchString(m.Source) && !named && own
		mounts = append(mounts, m)
	}
	slices.SortFunc(mounts, func(a, b stack.Mount) int { return cmp.Compare(a.Target, b.Target) })
	return mounts
}
