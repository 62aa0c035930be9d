package docker

import (
	"context"
	"errors"
	"strings"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"tutti/internal/stack"
)

// pinRepository holds a tag for each image of a stored revision. An image that a later build or pull has taken
// the name of would otherwise be dangling, and go with the next prune.
const pinRepository = "tutti-revision"

func (d *Driver) pinPrefix() string {
	return pinRepository + ":" + d.project[:min(len(d.project), 100)] + "."
}

// PinImages keeps the images with these ids, and lets go of the project's others.
func (d *Driver) PinImages(ctx context.Context, ids []string) error {
	ctx, cancel := context.WithTimeout(ctx, 4*patience)
	defer cancel()
	prefix := d.pinPrefix()
	listed, err := d.api().ImageList(ctx, client.ImageListOptions{Filters: make(client.Filters).Add("reference", prefix+"*")})
	if err != nil {
		return plain(err)
	}
	missing := map[string]string{}
	for _, id := range ids {
		missing[prefix+stack.ShortID(id)] = id
	}
	for _, image := range listed.Items {
		for _, tag := range image.RepoTags {
			if _, wanted := missing[tag]; !wanted && strings.HasPrefix(tag, prefix) {
				// One that a container still uses goes at a later revision.
				if _, removeErr := d.api().ImageRemove(ctx, tag, client.ImageRemoveOptions{PruneChildren: true}); !cerrdefs.IsConflict(removeErr) {
					err = errors.Join(err, ignoreAbsent(removeErr))
				}
			}
			delete(missing, tag)
		}
	}
	for tag, id := range missing {
		_, tagErr := d.api().ImageTag(ctx, client.ImageTagOptions{Source: id, Target: tag})
		err = errors.Join(err, ignoreAbsent(tagErr))
	}
	return plain(err)
}
