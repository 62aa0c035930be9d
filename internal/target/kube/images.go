package kube

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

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

// Unstored implements target.StateBackend.
func (t *Target) Unstored() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.unstored.Images)+len(t.unstored.Configs) > 0
}

// noteStored leaves stored images to the cluster, where someone else's later build may replace them.
func (t *Target) noteStored(m memory) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unstored.Images = slices.DeleteFunc(t.unstored.Images, func(built builtImage) bool { return slices.Contains(m.Images, built) })
	t.unstored.Configs = slices.DeleteFunc(t.unstored.Configs, func(r imageRecord) bool { return slices.ContainsFunc(m.Configs, r.isAbout) })
}

// ResolveImage returns the reference that a service's pods run. Pulling is left to the nodes, and a build whose
// sources have been pushed before, by anyone, is not made again.
func (t *Target) ResolveImage(ctx context.Context, _ stack.Project, service *stack.Service, options target.ImageOptions) (string, error) {
	if options.Wanted == nil || options.Wanted.Away == nil {
		return service.Image, nil
	}
	reference, err := t.referenceOf(ctx, service, options)
	if err == nil && reference != "" {
		t.learnImage(ctx, service, reference, options)
	}
	return reference, err
}

func (t *Target) referenceOf(ctx context.Context, service *stack.Service, options target.ImageOptions) (string, error) {
	b := t.buildsOf(options.Wanted, options.DryRun)
	builder := b.builderOf(service.Image)
	if builder == nil {
		return service.Image, nil
	}
	if _, cycle := stack.Order(b.names, func(name string) []string { return cmp.Or(b.specs[name], &stack.Service{}).Bases() }); cycle != nil {
		return "", stack.Invalidf("these builds start from each other's images: %s", strings.Join(cycle, " → "))
	}
	return b.resolve(ctx, builder, options)
}

// builds makes each image of one operation at most once, however many services run it or build from it.
type builds struct {
	*Target
	wanted *stack.Stack
	// specs has all that the file builds, so that a service gets the same image whichever others are selected.
	specs map[string]*stack.Service
	names []string
	// references holds a func() (string, error) for each builder.
	references sync.Map
}

func (t *Target) buildsOf(wanted *stack.Stack, dryRun bool) *builds {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.builds != nil && t.builds.wanted == wanted {
		return t.builds
	}
	specs := wanted.Away.Whole.Builds
	b := &builds{Target: t, wanted: wanted, specs: specs, names: slices.Sorted(maps.Keys(specs))}
	if !dryRun { // a plan can run beside an operation
		t.builds = b
	}
	return b
}

// builderOf returns the first service that builds an image, or nil.
func (b *builds) builderOf(image string) *stack.Service {
	for _, name := range b.names {
		if b.specs[name].Makes(image) {
			return b.specs[name]
		}
	}
	return nil
}

func (b *builds) resolve(ctx context.Context, builder *stack.Service, options target.ImageOptions) (string, error) {
	reference, _ := b.references.LoadOrStore(builder.Name, sync.OnceValues(func() (string, error) { return b.findOrPublish(ctx, builder, options) }))
	return reference.(func() (string, error))()
}

func (b *builds) findOrPublish(ctx context.Context, builder *stack.Service, options target.ImageOptions) (string, error) {
	name := manifest.PushName(b.wanted.Away.Target, builder.Image)
	fingerprint, err := b.fingerprint(builder)
	if err != nil && (!options.NoBuild || options.DryRun) {
		return "", err
	}
	m := b.recall()
	sources, known := stack.DigestOf([]string{m.Key, name, fingerprint}), ""
	if i := slices.IndexFunc(m.Images, func(built builtImage) bool { return built.Sources == sources }); i >= 0 {
		known = m.Images[i].Reference
	}
	if forced := options.Build || builder.Compose.PullPolicy == types.PullPolicyBuild && !options.NoBuild; options.DryRun || known != "" && !forced {
		return known, nil
	}
	reference, err := b.publish(ctx, builder, name, options)
	// An image that was only pushed, or whose files changed meanwhile, may be of other sources.
	if err != nil || options.NoBuild {
		return reference, err
	}
	if after, _ := b.fingerprint(builder); after == fingerprint && reference != known {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.unstored.Images = withImages(b.unstored.Images, []builtImage{{sources, reference}})
	}
	return reference, nil
}

func (b *builds) publish(ctx context.Context, builder *stack.Service, name string, options target.ImageOptions) (_ string, err error) {
	// A base may have been built by someone else, so it is taken from the registry.
	bases := map[string]string{}
	for _, base := range builder.Bases() {
		if b.specs[base] != nil && !options.NoBuild {
			if bases[base], err = b.resolve(ctx, b.builderOf(b.specs[base].Image), options); err != nil {
				return "", err
			}
		}
	}
	options.Images = bases
	engine := b.engine.Load()
	needs := "the image " + name + " has to be built and pushed, which needs Docker"
	if engine == nil {
		return "", &stack.Failure{Reason: needs, Next: "set DOCKER_HOST, or choose a Docker context"}
	}
	reference, err := image.Publish(ctx, *engine, b.wanted.Project, builder, name, options)
	if unreachable, ok := errors.AsType[*stack.UnreachableError](err); ok {
		return "", &stack.Failure{Reason: needs + ": " + unreachable.Message, Next: "`tutti plan` needs no Docker, nor does `up` with sources that have been deployed before"}
	}
	return reference, err
}

func (b *builds) fingerprint(builder *stack.Service) (_ string, err error) {
	bases := map[string]string{}
	for _, name := range builder.Bases() {
		if base := b.specs[name]; base != nil {
			if bases[name], err = b.fingerprint(base); err != nil {
				return "", err
			}
		}
	}
	return image.Fingerprint(b.wanted.Project, builder, bases)
}
