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

// Builds reports whether one of the stack's services builds an image. The stack may be nil.
func (s *Stack) Builds(image string) bool {
	for _, service := range Value(s).Services {
		if service.IsBuilt() && strings.TrimSuffix(service.Image, ":latest") == strings.TrimSuffix(image, ":latest") {
			return true
		}
	}
	return false
}
