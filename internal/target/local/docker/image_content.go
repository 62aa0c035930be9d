package docker

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"runtime"

	"github.com/containerd/errdefs/pkg/errhttp"
	"github.com/containerd/platforms"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"tutti/internal/stack"
)

// ImageContent is one platform's part of an image.
type ImageContent struct {
	// ID is the engine's own, and "" for an image that it lacks.
	ID string
	// Digest covers what reaches a container: the platform, the layers and the settings. Unlike an id, it is the same
	// after a rebuild that changes nothing, and does not depend on the store.
	Digest   digest.Digest
	Platform ocispec.Platform
	// DiffIDs are the digests of the uncompressed layers, the lowest first.
	DiffIDs []digest.Digest
	// Manifest is known only on the containerd store, from API 1.48.
	Manifest *ocispec.Descriptor
	Size     int64
}

// ImageContent describes an image. Of several platforms it takes the given one, or else the engine's own.
func (d *Driver) ImageContent(ctx context.Context, name, platform string) (ImageContent, error) {
	if err := d.pingOnce(ctx); err != nil {
		return ImageContent{}, err
	}
	found, err := d.inspectWithManifests(ctx, name)
	if err != nil || found.ID == "" {
		return ImageContent{}, err
	}
	id, manifests := found.ID, found.Manifests
	if wanted, err := platforms.Parse(platform); err == nil && len(manifests) > 1 && !d.olderThan("1.49") && !platforms.NewMatcher(wanted).Match(platformOf(found)) {
		if part, err := d.inspectImage(ctx, id, client.ImageInspectWithPlatform(&wanted)); err == nil && len(part.RootFS.Layers) > 0 {
			found = part
		}
	}
	content := ImageContent{ID: id, Platform: platforms.Normalize(platformOf(found)), Size: found.Size}
	for _, layer := range found.RootFS.Layers {
		content.DiffIDs = append(content.DiffIDs, digest.Digest(layer))
	}
	for _, m := range manifests {
		if m.ImageData != nil && platforms.NewMatcher(content.Platform).Match(m.ImageData.Platform) && (content.Manifest == nil || m.Available) {
			content.Manifest = &m.Descriptor
		}
	}

	config := stack.Value(found.Config)
	maps.DeleteFunc(config.Labels, func(key, _ string) bool { return isToolLabel(key) })
	config.ArgsEscaped = false //nolint:staticcheck // it means something only on Windows, and builders differ in it
	if d.onPodman() {
		own, err := d.inspectPodmanImage(ctx, id)
		if err != nil {
			return ImageContent{}, plain(err)
		}
		config.Healthcheck = own.Healthcheck
	}
	encoded, err := json.Marshal([]any{platforms.Format(content.Platform), content.DiffIDs, config})
	content.Digest = digest.FromBytes(encoded)
	return content, err
}

// pingOnce finds out which engine this is, and so what it can be asked.
func (d *Driver) pingOnce(ctx context.Context) error {
	if d.link.offered.Load() != nil {
		return nil
	}
	return d.Ping(ctx)
}

// podmanImage is what Docker's API does not tell of an image on Podman.
type podmanImage struct {
	Healthcheck *container.HealthConfig
	Parent      string
}

func (d *Driver) inspectPodmanImage(ctx context.Context, id string) (own podmanImage, _ error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, d.link.base.JoinPath("/v4.0.0/libpod/images", id, "json").String(), nil)
	if err != nil {
		return own, err
	}
	reply, err := d.link.RoundTrip(request)
	if err != nil {
		return own, err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return own, errhttp.ToNative(reply.StatusCode)
	}
	err = json.NewDecoder(reply.Body).Decode(&own)
	return own, err
}

// ImageIDs lists the engine's images, without the steps of classic builds.
func (d *Driver) ImageIDs(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, endurance)
	defer cancel()
	listed, err := d.api().ImageList(ctx, client.ImageListOptions{})
	ids := make([]string, len(listed.Items))
	for i, image := range listed.Items {
		ids[i] = image.ID
	}
	return ids, plain(err)
}

// CheckPlatform fails unless the engine runs images of a platform without emulation.
func (d *Driver) CheckPlatform(ctx context.Context, name string, platform ocispec.Platform) error {
	if runtime.GOOS == "linux" && d.Local() && platforms.Default().Match(platform) {
		return nil // asking makes the engine run several programs
	}
	ctx, cancel := context.WithTimeout(ctx, endurance)
	defer cancel()
	version, err := d.api().ServerVersion(ctx, client.ServerVersionOptions{})
	if err != nil {
		return d.unreachable(ctx, err)
	}
	own := platforms.Normalize(ocispec.Platform{OS: version.Os, Architecture: version.Arch})
	if platforms.Only(own).Match(platform) {
		return nil
	}
	return &stack.Failure{
		Reason: fmt.Sprintf("the image %s is for %s, but the server runs %s", name, platforms.Format(platform), platforms.Format(own)),
		Next:   "build or pull it for " + platforms.Format(own) + ", and remove any other `platform` from the service and its Dockerfile",
	}
}
