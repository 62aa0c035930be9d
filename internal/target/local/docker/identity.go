package docker

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/containerd/platforms"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/image"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"tutti/internal/stack"
)

// On the containerd store an image's id covers its attestations, which carry a time. So a build that changes nothing
// still makes a new id, and drops the old one unless it has another name. This file sees through both.

// SameImage reports whether containers made from two images would be alike. It is false if either is gone.
func (d *Driver) SameImage(ctx context.Context, a, b, platform string) (bool, error) {
	if a == b {
		return true, nil
	}
	first, err := d.contentOf(ctx, a, platform)
	if err != nil || len(first.layers) == 0 {
		return false, err
	}
	second, err := d.contentOf(ctx, b, platform)
	return reflect.DeepEqual(first, second), err
}

// content is the part of an image that reaches a container.
type content struct {
	platform string
	layers   []string
	config   any
}

// contentOf returns the zero value for an image that the engine lacks or cannot describe.
func (d *Driver) contentOf(ctx context.Context, id, platform string) (content, error) {
	found, err := d.localImage(ctx, id, platform)
	if err != nil || found.ID == "" {
		return content{}, err
	}
	// Unless it is told, the containerd store describes this machine's part of an image.
	if wanted, parseErr := platforms.Parse(platform); parseErr == nil && !platforms.NewMatcher(wanted).Match(platformOf(found)) {
		found, err = d.inspectImage(ctx, found.ID, client.ImageInspectWithPlatform(&wanted))
	}
	config := stack.Value(found.Config)
	// Each release of Compose writes its version into what it builds. A container has such labels of its own.
	if maps.DeleteFunc(config.Labels, func(key, _ string) bool { return isToolLabel(key) }); len(config.Labels) == 0 {
		config.Labels = nil
	}
	return content{platforms.Format(platformOf(found)), found.RootFS.Layers, config}, err
}

func platformOf(found client.ImageInspectResult) ocispec.Platform {
	return ocispec.Platform{OS: found.Os, Architecture: found.Architecture, Variant: found.Variant}
}

// findImage is inspectImage, but for an id that is gone it finds a substitute with the same content: the image behind
// its pin, or the one that now has the name and the manifest that a container was made from.
func (d *Driver) findImage(ctx context.Context, name string) (client.ImageInspectResult, error) {
	found, err := d.inspectImage(ctx, name)
	if err != nil || found.ID != "" || !strings.HasPrefix(name, "sha256:") || d.onTriton() {
		return found, err
	}
	if found, err = d.inspectImage(ctx, d.pinOf(name)); err != nil || found.ID != "" {
		return found, err
	}
	containers, err := d.ownContainers(ctx)
	for _, c := range containers {
		for source, digest := range mountedByCompose(c.Mounts, c.Labels) {
			if digest != name {
				continue
			}
			if found, err := d.inspectWithManifests(ctx, source); err != nil || hasManifest(found, digest) {
				return found, err
			}
		}
		if manifestOf(c) == "" || c.ImageID != name && madeFrom(c) != name {
			continue
		}
		// A listing no longer gives the name once that has moved.
		inspected, err := d.api().ContainerInspect(ctx, c.ID, client.ContainerInspectOptions{})
		if err == nil {
			found, err = d.inspectWithManifests(ctx, inspected.Container.Config.Image)
		}
		if err = plain(ignoreAbsent(err)); err != nil || hasManifest(found, manifestOf(c)) {
			return found, err
		}
	}
	return client.ImageInspectResult{}, err
}

// nameImages has a request name the very images of a service's revision, and labels it with them as Compose does.
func (d *Driver) nameImages(ctx context.Context, r *request, service *stack.Service) (err error) {
	if service.ImageID == "" {
		return nil
	}
	labels := r.Config.Labels
	if r.Config.Image, labels[labelImage], err = d.sharedNameFor(ctx, service.Image, service.ImageID, service.Compose.Platform); err != nil {
		return err
	}
	var mounted []string
	for i, m := range r.HostConfig.Mounts {
		if id := service.MountedImages[m.Source]; m.Type == mount.TypeImage && id != "" {
			var digest string
			if r.HostConfig.Mounts[i].Source, digest, err = d.nameFor(ctx, m.Source, id, ""); err != nil {
				return err
			}
			mounted = append(mounted, m.Target+"="+digest)
		}
	}
	if slices.Sort(mounted); len(mounted) > 0 {
		labels[labelMountedImages] = strings.Join(mounted, ",")
	}
	return nil
}

// compareImages adds the images in which another tool's container differs from a service.
func (d *Driver) compareImages(ctx context.Context, have, want map[string]string, actual *container.InspectResponse, service *stack.Service) error {
	same, err := d.SameImage(ctx, actual.Image, service.ImageID, service.Compose.Platform)
	if err != nil {
		return err
	} else if !same {
		have["image.id"], want["image.id"] = stack.ShortID(actual.Image), stack.ShortID(service.ImageID)
	}
	for source, mounted := range mountedByCompose(actual.Mounts, actual.Config.Labels) {
		id := service.MountedImages[source]
		if id == "" || id == mounted {
			continue
		}
		found, err := d.inspectWithManifests(ctx, source)
		if err != nil {
			return err
		} else if !hasManifest(found, mounted) {
			field := stack.MountedImageField(source)
			have[field], want[field] = stack.ShortID(mounted), stack.ShortID(id)
		}
	}
	return nil
}

// nameFor returns what to call the image with an id in a request: its name reads better, but may have moved on. It also
// returns the digest by which Compose knows the image.
func (d *Driver) nameFor(ctx context.Context, name, id, platform string) (_, digest string, _ error) {
	if named, err := d.inspectWithManifests(ctx, name); err == nil && named.ID != "" {
		if same, err := d.SameImage(ctx, id, named.ID, platform); same || err != nil {
			return name, composeDigest(named, platform), err
		}
	}
	found, err := d.findImage(ctx, id)
	if err == nil && found.ID == "" {
		err = &stack.Failure{Reason: "the image " + stack.ShortID(id) + " that was " + name + " is no longer on the engine", Next: "`tutti up` takes the image that has the name now"}
	} else if err == nil && found.Descriptor != nil {
		found, err = d.inspectWithManifests(ctx, found.ID)
	}
	return found.ID, composeDigest(found, platform), err
}

// composeDigest is that of the manifest for a platform on the containerd store, and elsewhere the id.
func composeDigest(found client.ImageInspectResult, platform string) string {
	wanted, err := platforms.Parse(platform)
	if err != nil {
		wanted = platformOf(found)
	}
	for _, m := range found.Manifests {
		if m.Available && m.ImageData != nil && platforms.NewMatcher(wanted).Match(m.ImageData.Platform) {
			return m.ID
		}
	}
	return found.ID
}

// inspectImage returns the zero value for an image that the engine lacks.
func (d *Driver) inspectImage(ctx context.Context, name string, options ...client.ImageInspectOption) (client.ImageInspectResult, error) {
	if name == stack.UnknownImage { // the engine would refuse it as a bad name
		return client.ImageInspectResult{}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, endurance)
	defer cancel()
	found, err := d.api().ImageInspect(ctx, name, options...)
	return found, plain(ignoreAbsent(err))
}

func (d *Driver) inspectWithManifests(ctx context.Context, name string) (client.ImageInspectResult, error) {
	return d.inspectImage(ctx, name, client.ImageInspectWithManifests(!d.olderThan("1.48")))
}

func hasManifest(found client.ImageInspectResult, digest string) bool {
	return slices.ContainsFunc(found.Manifests, func(m image.ManifestSummary) bool { return m.Available && m.ID == digest })
}

// manifestOf is "" except on the containerd store.
func manifestOf(c container.Summary) string {
	return stack.Value(c.ImageManifestDescriptor).Digest.String()
}

func (d *Driver) ownContainers(ctx context.Context) ([]container.Summary, error) {
	listed, err := d.api().containers(ctx, d.ownFilter())
	return slices.DeleteFunc(listed, func(c container.Summary) bool { return !isInstance(c.Labels) }), plain(err)
}

// madeFrom returns the id by which a revision knows a container's image.
func madeFrom(c container.Summary) string { return cmp.Or(metaOf(c.Labels).Image, c.ImageID) }
