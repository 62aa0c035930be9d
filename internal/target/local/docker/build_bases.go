package docker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/moby/go-archive"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"tutti/internal/stack"
)

const imageContext = "docker-image://"

func baseImage(project stack.Project, base string, options BuildOptions) string {
	return cmp.Or(options.Images[base], project.Join(base))
}

// localBases lists the services whose images a build takes from the engine. A cluster's are in its registry, by digest.
func localBases(project stack.Project, service *stack.Service, options BuildOptions) []string {
	return slices.DeleteFunc(service.Bases(), func(base string) bool { return strings.Contains(baseImage(project, base, options), "@") })
}

// renamesBases reports whether the Dockerfile names a base that is to be had only under another name.
func renamesBases(service *stack.Service, options BuildOptions) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(service.From)), func(base string) bool { return options.Renamed || strings.Contains(options.Images[base], "@") })
}

func pulls(service *stack.Service, options BuildOptions) bool {
	return service.Compose.Build.Pull || options.Pull
}

// namedContexts returns a build's additional contexts, given those of its bases. A base that the Dockerfile names
// itself gets one only if the builder would not find it by that name, since the classic builder takes none.
func namedContexts(service *stack.Service, bases map[string]string, renamed bool) map[string]string {
	contexts := map[string]string{}
	for name, source := range service.Compose.Build.AdditionalContexts {
		if base, ok := strings.CutPrefix(source, types.ServicePrefix); ok {
			source = bases[base]
		}
		contexts[name] = source
	}
	for name, base := range service.From {
		if renamed || strings.Contains(bases[base], "@") {
			contexts[name] = bases[base]
		}
	}
	return contexts
}

// baseContexts maps the services that a build starts from to the contexts that give their images. A builder outside the
// engine, or one that is told to pull, would look a name up in a registry, and find nothing or something older. It gets
// copies in a folder.
func (d *Driver) baseContexts(ctx context.Context, b builder, project stack.Project, service *stack.Service, options BuildOptions) (contexts map[string]string, cleanUp func(), err error) {
	contexts, cleanUp = map[string]string{}, func() {}
	for _, base := range service.Bases() {
		contexts[base] = imageContext + baseImage(project, base, options)
	}
	local := localBases(project, service, options)
	if len(local) == 0 || b.kind != withBuildx {
		return contexts, cleanUp, nil
	}
	if _, driver := b.current(ctx); (driver == "docker" || driver == "") && !pulls(service, options) {
		return contexts, cleanUp, nil
	}
	folder, err := os.MkdirTemp("", "tutti-bases")
	if err != nil {
		return nil, cleanUp, err
	}
	cleanUp = func() { os.RemoveAll(folder) }
	for _, base := range local {
		name := baseImage(project, base, options)
		if contexts[base], err = d.saveLayout(ctx, name, filepath.Join(folder, base)); err != nil {
			return nil, cleanUp, &stack.Failure{
				Reason: fmt.Sprintf("cannot hand the image %s to the builder: %v", name, err),
				Next:   "that takes Docker 25 or later; `docker buildx use default` builds on the engine itself, where a build that pulls nothing needs no copy",
			}
		}
	}
	return contexts, cleanUp, nil
}

// saveLayout copies an image into a folder, and returns that as a build context.
func (d *Driver) saveLayout(ctx context.Context, name, folder string) (string, error) {
	saved, err := d.api().ImageSave(ctx, []string{name})
	if err != nil {
		return "", plain(err)
	}
	defer saved.Close()
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return "", err
	}
	if err := archive.UntarUncompressed(saved, folder, &archive.TarOptions{NoLchown: true}); err != nil {
		return "", err
	}
	var index ocispec.Index
	if data, err := os.ReadFile(filepath.Join(folder, ocispec.ImageIndexFile)); err != nil || json.Unmarshal(data, &index) != nil || len(index.Manifests) == 0 {
		return "", errors.New("the engine does not save it as an OCI layout")
	}
	return "oci-layout://" + folder + "@" + index.Manifests[0].Digest.String(), nil
}
