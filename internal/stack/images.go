package stack

import (
	"maps"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
)

// UnknownImage stands for the id of an image that a plan has not fetched.
const UnknownImage = "(new)"

// ImageMounts lists the sources of the service's `type: image` mounts.
func (s *Service) ImageMounts() (sources []string) {
	for _, volume := range s.Compose.Volumes {
		if volume.Type == types.VolumeTypeImage {
			sources = append(sources, volume.Source)
		}
	}
	return sources
}

// Companions lists the other images that the service's hooks run and that it mounts.
func (s *Service) Companions() []string {
	images := s.ImageMounts()
	for _, hook := range s.Compose.PreStart {
		if hook.Image != "" {
			images = append(images, hook.Image)
		}
	}
	return images
}

// ImageName leaves out the registry, folder and tag that go without saying.
func ImageName(image string) string {
	for _, prefix := range []string{"index.docker.io/", "docker.io/"} {
		image = strings.TrimPrefix(image, prefix)
	}
	if official, ok := strings.CutPrefix(image, "library/"); ok && !strings.Contains(official, "/") {
		image = official
	}
	return strings.TrimSuffix(image, ":latest")
}

// BuiltNames lists the names that the service's build gives its image.
func (s *Service) BuiltNames() []string {
	if s.Compose.Build == nil {
		return nil
	}
	return append([]string{s.Image}, s.Compose.Build.Tags...)
}

// Makes reports whether the service's build gives its image a name, however that is spelled.
func (s *Service) Makes(image string) bool {
	return slices.ContainsFunc(s.BuiltNames(), func(name string) bool { return ImageName(name) == ImageName(image) })
}

// MayPull reports whether the service's image may come from a registry. One that it builds does so only by its own
// pull_policy, or when asked and under a name that its owner could have pushed. A bare name, such as shop-api or
// nginx, stands for an official image of Docker's, which is never the file's build.
func (s *Service) MayPull(asked bool) bool {
	switch c := s.Compose; {
	case c.Image == "":
		return false
	case c.Build == nil, !slices.Contains([]string{"", types.PullPolicyNever, types.PullPolicyBuild}, c.PullPolicy):
		return true
	}
	return asked && strings.Contains(ImageName(s.Image), "/")
}

// ImageIDs maps the names of the images that the service runs or mounts to their ids, as far as they are resolved.
func (s *Service) ImageIDs() map[string]string {
	ids := map[string]string{}
	maps.Copy(ids, s.MountedImages)
	if s.ImageID != "" {
		ids[s.Image] = s.ImageID
	}
	return ids
}

// MountedImageField names a mounted image in a list of changes.
func MountedImageField(source string) string { return "mounted image " + source }

// ImageKey is the same for services that run one image. That is built once, as a second build would take its name.
type ImageKey struct{ name, platform string }

// ImageKey identifies a service's image. One that is not built keeps its spelling, which its pods carry.
func (s *Stack) ImageKey(service *Service) ImageKey {
	builder := service
	if service.Compose.Build == nil {
		builder = s.BuilderOf(service.Image, service.Compose.Platform)
	}
	if builder == nil {
		return ImageKey{service.Image, service.Compose.Platform}
	}
	return ImageKey{ImageName(builder.Image), builder.Compose.Platform}
}

// BuilderOf returns the one of the stack's services, or of the builders that it needs, that builds an image: for that
// platform if any does. It returns nil for none. The stack may be nil.
func (s *Stack) BuilderOf(image, platform string) *Service {
	var builders []*Service
	for _, service := range Value(s).Services {
		if service.IsBuilt() && service.Makes(image) {
			builders = append(builders, service)
		}
		for name, b := range service.Builders {
			if builder := b.Service(name); builder.Makes(image) {
				builders = append(builders, builder)
			}
		}
	}
	slices.SortFunc(builders, func(a, b *Service) int { return strings.Compare(a.Name, b.Name) })
	if i := slices.IndexFunc(builders, func(b *Service) bool { return b.Compose.Platform == platform }); len(builders) > 0 {
		return builders[max(i, 0)]
	}
	return nil
}
