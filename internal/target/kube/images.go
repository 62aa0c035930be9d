package kube

import (
	"context"
	"slices"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/kube/image"
	"tutti/internal/target/kube/manifest"
)

// builtImage is what some sources have been built into.
type builtImage struct {
	// Sources covers the build's definition, its files and the name that it is pushed under.
	Sources   string `json:"sources"`
	Reference string `json:"reference"`
}

// withImages adds images to a list, which keeps the newest.
func withImages(images, added []builtImage) []builtImage {
	const kept = 200
	for _, built := range added {
		images = append(slices.DeleteFunc(images, func(other builtImage) bool { return other.Sources == built.Sources }), built)
	}
	return images[max(0, len(images)-kept):]
}

// ResolveImage returns the reference that a service's pods run. Pulling is left to the nodes, and a build whose
// sources have been pushed before, by anyone, is not made again.
func (t *Target) ResolveImage(ctx context.Context, project stack.Project, service *stack.Service, options target.ImageOptions) (string, error) {
	if service.Compose.Build == nil || options.Wanted == nil || options.Wanted.Away == nil {
		return service.Image, nil
	}
	name := manifest.PushName(options.Wanted.Away.Target, service.Image)
	fingerprint, err := fingerprintOf(options.Wanted, service)
	if err != nil {
		return "", err
	}
	m := t.recall()
	sources := stack.DigestOf([]string{m.Key, name, fingerprint})
	known := ""
	if i := slices.IndexFunc(m.Images, func(built builtImage) bool { return built.Sources == sources }); i >= 0 {
		known = m.Images[i].Reference
	}
	if forced := options.Build || service.Compose.PullPolicy == types.PullPolicyBuild && !options.NoBuild; options.DryRun || known != "" && !forced {
		return known, nil
	}
	t.mu.Lock()
	engine := t.engine
	t.mu.Unlock()
	if engine == nil {
		return "", &stack.Failure{Reason: "its image has to be built, which needs a Docker engine", Next: "set DOCKER_HOST, or choose a Docker context"}
	}
	reference, err := image.Publish(ctx, *engine, project, service, name, options)
	if err == nil && !options.NoBuild {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.unstored.Images = withImages(t.unstored.Images, []builtImage{{sources, reference}})
	}
	return reference, err
}

func fingerprintOf(wanted *stack.Stack, service *stack.Service) (_ string, err error) {
	bases := map[string]string{}
	for _, name := range service.Bases() {
		if base := wanted.Services[name]; base != nil && base.Compose.Build != nil {
			if bases[name], err = fingerprintOf(wanted, base); err != nil {
				return "", err
			}
		}
	}
	return image.Fingerprint(wanted.Project, service, bases)
}
