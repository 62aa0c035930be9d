package stack

import (
	"maps"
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

// ImageName leaves out the tag that goes without saying.
func ImageName(image string) string { return strings.TrimSuffix(image, ":latest") }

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
	name := service.Image
	if short, ok := strings.CutSuffix(name, ":latest"); ok && s.Builds(name) {
		name = short
	}
	return ImageKey{name, service.Compose.Platform}
}

// Builds reports whether one of the stack's services, or a builder that it needs, builds an image. The stack may be nil.
func (s *Stack) Builds(image string) bool {
	for _, service := range Value(s).Services {
		if service.IsBuilt() && ImageName(service.Image) == ImageName(image) {
			return true
		}
		for _, b := range service.Builders {
			if ImageName(b.Image) == ImageName(image) {
				return true
			}
		}
	}
	return false
}
