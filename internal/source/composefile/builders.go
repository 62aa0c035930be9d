package composefile

import (
	"cmp"
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/distribution/reference"

	"tutti/internal/stack"
)

// builders are all of a file's builds, by service, whatever is selected.
type builders map[string]stack.Builder

// builders finds out which builds start from which. args are those of the command line.
func (l *Loaded) builders(args types.MappingWithEquals) builders {
	all, byImage := builders{}, map[string]string{}
	// Of two that give an image the same name, one that is going to be built anyway counts.
	names := slices.Concat(l.selected, slices.DeleteFunc(sortedKeys(l.project.Services), func(name string) bool { return !l.isActive(name) }), sortedKeys(l.project.Services))
	for _, name := range names {
		service := l.project.Services[name]
		if _, known := all[name]; known || service.Build == nil || l.providers[name] != nil {
			continue
		}
		all[name] = stack.Builder{
			Image: l.imageName(&service), Named: service.Image != "", Build: service.Build, Secrets: l.buildSecrets(service.Build),
			Platform: cmp.Or(service.Platform, l.Env["DOCKER_DEFAULT_PLATFORM"]), PullPolicy: service.PullPolicy, PullRefreshAfter: service.PullRefreshAfter,
		}
		for _, image := range append([]string{all[name].Image}, service.Build.Tags...) {
			byImage[fullName(image)] = cmp.Or(byImage[fullName(image)], name)
		}
	}
	if len(all) < 2 {
		return all
	}
	for name, b := range sorted(maps.Clone(all)) {
		b.From = map[string]string{}
		all[name] = b
		for alias, image := range sorted(l.imagesOfBuild(b.Build, args)) {
			// A build that starts from its own name, even through others, means the image that a registry has.
			base := byImage[fullName(image)]
			if base != "" && fullName(image) != fullName(b.Image) && !stack.Reach([]string{base}, all.basesOf)[name] {
				b.From[alias] = base
			}
		}
	}
	return all
}

func (all builders) basesOf(name string) []string { return all[name].Service(name).Bases() }

// fullName is the same for all spellings of an image's name.
func fullName(image string) string {
	if named, err := reference.ParseNormalizedNamed(image); err == nil {
		return reference.TagNameOnly(named).String()
	}
	return image
}

// imagesOfBuild maps the names by which a Dockerfile knows images to those images.
func (l *Loaded) imagesOfBuild(build *types.BuildConfig, args types.MappingWithEquals) map[string]string {
	dockerfile := build.DockerfileInline
	if dockerfile == "" && filepath.IsAbs(build.Context) {
		dockerfile, _ = viaDisk(l.options.sandbox, absolute(build.Context, cmp.Or(build.Dockerfile, "Dockerfile")), readDockerfile) // the build says what is wrong with it
	}
	images := map[string]string{}
	for _, image := range dockerfileImages(dockerfile, build.Target, types.MappingWithEquals{}.OverrideBy(build.Args).OverrideBy(args)) {
		images[image] = image
	}
	for alias, source := range build.AdditionalContexts {
		maps.DeleteFunc(images, func(other, _ string) bool { return fullName(other) == fullName(alias) })
		if image, ok := strings.CutPrefix(source, "docker-image://"); ok {
			images[alias] = image
		}
	}
	return images
}

// readDockerfile leaves a pipe to the builder, which could not read it again.
func readDockerfile(path string) (string, error) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return "", err
	}
	data, err := readFile(context.Background(), path)
	return string(data), err
}

// addBuilders gives each service the builds that its images come from, so that it has them whichever others are selected.
func (l *Loaded) addBuilders(services map[string]*stack.Service, args types.MappingWithEquals) {
	all, byImage := l.builders(args), map[string]string{}
	for _, active := range []bool{true, false} { // of two that build an image, one whose profile is on counts
		for name, b := range sorted(all) {
			for _, image := range b.Service(name).BuiltNames() {
				if image = stack.ImageName(image); l.isActive(name) == active {
					byImage[image] = cmp.Or(byImage[image], name)
				}
			}
		}
	}
	for name, service := range services {
		if service.Kind() != stack.Container {
			continue
		}
		if from := all[name].From; len(from) > 0 {
			service.From = from
		}
		roots, images := service.Bases(), service.Companions()
		if !service.IsBuilt() {
			images = append(images, service.Image)
		}
		for _, image := range images {
			roots = append(roots, byImage[stack.ImageName(image)])
		}
		for other := range stack.Reach(roots, all.basesOf) {
			if b, builds := all[other]; builds && other != name {
				if service.Builders == nil {
					service.Builders = map[string]stack.Builder{}
				}
				service.Builders[other] = b
			}
		}
	}
}
