package docker

import (
	"archive/tar"
	"context"
	"encoding/json"
	"io"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/moby/moby/api/types/image"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Origin says where the image behind a name came from.
type Origin int

// The origins.
const (
	// OriginAbsent is that of a name that the engine does not know.
	OriginAbsent Origin = iota
	// OriginRegistry means that it was pulled from, or pushed to, the repository that its name has.
	OriginRegistry
	// OriginLocal means that it was built, loaded or given that name here.
	OriginLocal
	// OriginUntold means that only OriginByExport can tell.
	OriginUntold
)

// ImageOrigin asks no registry. It also returns the image's id.
func (d *Driver) ImageOrigin(ctx context.Context, name string) (Origin, string, error) {
	if err := d.pingOnce(ctx); err != nil {
		return OriginAbsent, "", err
	}
	found, err := d.inspectWithManifests(ctx, name)
	if err != nil || found.ID == "" {
		return OriginAbsent, "", err
	}
	named, err := reference.ParseNormalizedNamed(name)
	if err != nil || strings.HasPrefix(name, "sha256:") {
		return OriginLocal, found.ID, nil // it is an id
	}
	inRepository := func(other string) bool {
		parsed, err := reference.ParseNormalizedNamed(other)
		return err == nil && parsed.Name() == named.Name()
	}
	// Only the classic store keeps RepoDigests to what a registry has. The others make one up for each name.
	pulled := slices.ContainsFunc(found.RepoDigests, inRepository)
	switch names := slices.DeleteFunc(found.RepoTags, isAnyPin); {
	case d.onPodman(): // its builds leave a parent, and it lists the oldest name last
		own, err := d.inspectPodmanImage(ctx, found.ID)
		if err != nil {
			return OriginAbsent, "", plain(err)
		}
		pulled = pulled && reference.Domain(named) != "localhost" && own.Parent == "" && (len(names) == 0 || inRepository(names[len(names)-1]))
	case found.Descriptor != nil:
		// Only a pull leaves some of an image's platforms out.
		partial := slices.ContainsFunc(found.Manifests, func(m image.ManifestSummary) bool { return !m.Available })
		if !partial || len(slices.DeleteFunc(names, inRepository)) > 0 {
			return OriginUntold, found.ID, nil
		}
	}
	if pulled {
		return OriginRegistry, found.ID, nil
	}
	return OriginLocal, found.ID, nil
}

// OriginByExport reads all of an image on the containerd store, which names its repositories only at the end of an export.
func (d *Driver) OriginByExport(ctx context.Context, name, id string) (Origin, error) {
	named, err := reference.ParseNormalizedNamed(name)
	if err != nil {
		return OriginLocal, err
	}
	var index ocispec.Index
	err = d.eachExported(ctx, id, func(header *tar.Header, content io.Reader) error {
		if header.Name != ocispec.ImageIndexFile {
			return nil
		}
		return json.NewDecoder(content).Decode(&index)
	})
	host, _, _ := strings.Cut(reference.Domain(named), ":")
	for _, m := range index.Manifests {
		for _, key := range []string{host, reference.Domain(named)} {
			if slices.Contains(strings.Split(m.Annotations["containerd.io/distribution.source."+key], ","), reference.Path(named)) {
				return OriginRegistry, nil
			}
		}
	}
	return OriginLocal, plain(err)
}
