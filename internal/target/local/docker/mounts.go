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
	// named are the volumes that the request gave by name.
	named []string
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
	facts := mountFacts{imagePaths: volumePaths(c.Config.Volumes), named: d.namedVolumes(c)}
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

// namedVolumes goes by tutti's label, and by Binds, where Compose puts a named volume and no other. But its first
// generation passes anonymous ones on there too, and Podman lists every volume there. Only from Podman's API 1.44 on
// does a leading "rw" show that the request had it.
func (d *Driver) namedVolumes(c *container.InspectResponse) []string {
	m := metaOf(c.Config.Labels)
	for _, bind := range c.HostConfig.Binds {
		requested := !d.onPodman() || !d.olderThan("1.44") && strings.Contains(bind, ":rw,")
		if source, _, _ := strings.Cut(bind, ":"); requested && !strings.HasPrefix(c.Config.Labels[labelVersion], "1.") {
			m.Named = append(m.Named, source)
		}
	}
	return m.Named
}

func mountsOf(c *container.InspectResponse, facts mountFacts) []stack.Mount {
	var mounts []stack.Mount
	for _, point := range c.Mounts {
		m := stack.Mount{Source: cmp.Or(point.Name, point.Source), Target: point.Destination, Volume: point.Type == mount.TypeVolume, ReadOnly: !point.RW}
		m.FromImage = slices.Contains(facts.imagePaths, m.Target)
		// A volume that the file names is not anonymous whatever it is called, nor is another container's ours.
		named := slices.Contains(facts.named, m.Source)
		own := len(c.HostConfig.VolumesFrom) == 0 || facts.lendersKnown && !slices.Contains(facts.borrowed, m.Source) ||
			slices.ContainsFunc(c.HostConfig.Mounts, func(own mount.Mount) bool { return own.Target == m.Target })
		m.Anonymous = m.Volume && generatedID.MatchString(m.Source) && !named && own
		mounts = append(mounts, m)
	}
	slices.SortFunc(mounts, func(a, b stack.Mount) int { return cmp.Compare(a.Target, b.Target) })
	return mounts
}
