package docker

import (
	"context"
	"errors"
	"slices"
	"strings"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"tutti/internal/stack"
)

// pinRepository holds a tag for each image of a stored revision. An image whose name a later build or pull has taken
// would otherwise go with the next prune, and on the containerd store a build drops it at once.
const pinRepository = "tutti-revision"

func (d *Driver) pinPrefix() string {
	return pinRepository + ":" + d.project[:min(len(d.project), 100)] + "."
}

func (d *Driver) pinOf(id string) string { return d.pinPrefix() + stack.ShortID(id) }

// unqualified drops the registry and folders from an image's name. Podman adds them to a short one.
func unqualified(name string) string { return name[strings.LastIndex(name, "/")+1:] }

func (d *Driver) isPin(tag string) bool { return strings.HasPrefix(unqualified(tag), d.pinPrefix()) }

func isAnyPin(tag string) bool { return strings.HasPrefix(unqualified(tag), pinRepository+":") }

// PinImages keeps the images with these ids, and lets go of the project's others.
func (d *Driver) PinImages(ctx context.Context, ids []string) error {
	ctx, cancel := context.WithTimeout(ctx, endurance)
	defer cancel()
	listed, err := d.api().ImageList(ctx, client.ImageListOptions{Filters: make(client.Filters).Add("reference", d.pinPrefix()+"*")})
	if err != nil {
		return plain(err)
	}
	var pins []string
	for _, image := range listed.Items {
		pins = append(pins, slices.DeleteFunc(image.RepoTags, func(tag string) bool { return !d.isPin(tag) })...)
	}
	// New pins come first, since an old one may be the last name of the same image.
	wanted := map[string]bool{}
	for _, id := range ids {
		pin := d.pinOf(id)
		if !wanted[pin] && !slices.ContainsFunc(pins, func(tag string) bool { return unqualified(tag) == pin }) {
			err = errors.Join(err, d.pin(ctx, id))
		}
		wanted[pin] = true
	}
	for _, tag := range pins {
		if wanted[unqualified(tag)] {
			continue
		}
		// One that a container still uses goes at a later revision.
		if _, removeErr := d.api().ImageRemove(ctx, tag, client.ImageRemoveOptions{PruneChildren: true}); !cerrdefs.IsConflict(removeErr) {
			err = errors.Join(err, ignoreAbsent(removeErr))
		}
	}
	return plain(err)
}

// pin tags the image with an id, or its substitute.
func (d *Driver) pin(ctx context.Context, id string) error {
	found, err := d.ImageID(ctx, id)
	if err != nil || found == "" {
		return err
	}
	return ignoreAbsent(d.Tag(ctx, found, d.pinOf(id)))
}

// pinBeforeBuild pins the images that are about to lose one of these names, if a container of the project uses them.
// No revision may have them yet, as when Compose made the container.
func (d *Driver) pinBeforeBuild(ctx context.Context, names []string) error {
	for _, name := range names {
		image, err := d.inspectWithManifests(ctx, name)
		if err != nil {
			return err
		}
		if image.ID == "" || slices.ContainsFunc(image.RepoTags, d.isPin) {
			continue
		}
		containers, err := d.ownContainers(ctx)
		if err != nil {
			return err
		}
		ids := map[string]bool{}
		for _, c := range containers {
			if c.ImageID == image.ID || hasManifest(image, manifestOf(c)) {
				ids[madeFrom(c)] = true
			}
			for _, digest := range mountedByCompose(c.Mounts, c.Labels) {
				if digest == image.ID || hasManifest(image, digest) {
					ids[digest] = true
				}
			}
		}
		for id := range ids {
			if err := d.Tag(ctx, image.ID, d.pinOf(id)); err != nil {
				return err
			}
		}
	}
	return nil
}

// RepoDigests lists the references by which a registry may have an image.
func (d *Driver) RepoDigests(ctx context.Context, id string) ([]string, error) {
	image, err := d.localImage(ctx, id, "")
	return slices.DeleteFunc(image.RepoDigests, func(reference string) bool {
		return strings.HasPrefix(unqualified(reference), pinRepository+"@") || strings.HasPrefix(reference, "localhost/") // Podman's word for no registry
	}), err
}

// PruneImages deletes the images that were built for the project and have lost their last name, but none that `commit` made. One that a revision
// needs has its pin, and the engine refuses to delete one that a container uses.
func (d *Driver) PruneImages(ctx context.Context) error {
	d.pruning.Lock()
	defer d.pruning.Unlock()
	listed, err := d.api().ImageList(ctx, client.ImageListOptions{Filters: make(client.Filters).Add("dangling", "true").Add("label", labelProject+"="+d.project)})
	for _, image := range listed.Items {
		named := slices.ContainsFunc(image.RepoTags, func(tag string) bool { return tag != "<none>:<none>" })
		if committed := image.Labels[labelOneOff] != ""; named || committed || image.Labels[labelProject] != d.project { // an engine may pass over a filter
			continue
		}
		if _, removeErr := d.api().ImageRemove(ctx, image.ID, client.ImageRemoveOptions{}); !cerrdefs.IsConflict(removeErr) {
			err = errors.Join(err, ignoreAbsent(removeErr))
		}
	}
	return plain(err)
}
