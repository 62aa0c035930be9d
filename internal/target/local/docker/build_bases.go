package docker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/moby/go-archive"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"tutti/internal/stack"
)

// baseContexts maps the services that a build starts from to the contexts that give their images. A builder outside the
// engine would look a name up in a registry, and find nothing or something older, so it gets copies in a folder.
func (d *Driver) baseContexts(ctx context.Context, b builder, project stack.Project, service *stack.Service, options BuildOptions) (contexts map[string]string, cleanUp func(), err error) {
	contexts, cleanUp = map[string]string{}, func() {}
	var local []string
	for _, base := range service.Bases() {
		name := cmp.Or(options.Images[base], project.Join(base))
		if contexts[base] = "docker-image://" + name; !strings.Contains(name, "@") {
			local = append(local, base)
		}
	}
	if len(local) == 0 || b.kind != withBuildx {
		return contexts, cleanUp, nil
	}
	if _, driver := b.current(ctx); driver == "docker" || driver == "" {
		return contexts, cleanUp, nil
	}
	folder, err := os.MkdirTemp("", "tutti-bases")
	if err != nil {
		return nil, cleanUp, err
	}
	cleanUp = func() { os.RemoveAll(folder) }
	for _, base := range local {
		name := strings.TrimPrefix(contexts[base], "docker-image://")
		if contexts[base], err = d.saveLayout(ctx, name, filepath.Join(folder, base)); err != nil {
			return nil, cleanUp, &stack.Failure{
				Reason: fmt.Sprintf("cannot hand the image %s to the builder: %v", name, err),
				Next:   "that takes Docker 25 or later; `docker buildx use default` builds on the engine itself",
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
