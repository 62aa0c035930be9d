package manifest

import (
	"cmp"
	"slices"
	"strings"

	"tutti/internal/stack"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
)

// image returns what the service's pods run.
func (s *service) image() string {
	if s.spec.Compose.Build == nil {
		return s.resolveImage("image", s.spec.Image)
	}
	s.out.Image = s.pushName("build", s.spec.Image)
	built := strings.TrimSuffix(s.spec.Image, ":latest")
	if other := s.pushedAs[s.out.Image]; other != "" && other != built && s.out.Image != "" {
		s.refuse("image", "it and %s would both be pushed as %s; give one another path or tag", other, s.out.Image)
	}
	s.pushedAs[s.out.Image] = built
	return cmp.Or(s.Pushed[s.out.Image], s.out.Image)
}

// isBuilt also holds for a service that only runs what another builds.
func (t *translation) isBuilt(image string) bool {
	return slices.ContainsFunc(t.Whole.Built, func(built string) bool {
		return strings.TrimSuffix(built, ":latest") == strings.TrimSuffix(image, ":latest")
	})
}

func (s *service) resolveImage(field, image string) string {
	if s.isBuilt(image) {
		name := s.pushName(field, image)
		return cmp.Or(s.Pushed[name], name)
	}
	s.checkImageName(field, image)
	return image
}

func (s *service) checkImageName(field, image string) {
	if _, err := reference.ParseNormalizedNamed(image); err != nil {
		s.refuse(field, "%q is no image name (%v); write `image` as NAME or NAME:TAG, in lower case", image, err)
	}
}

// pushName puts a built image under the target's registry, unless it is there already.
func (s *service) pushName(field, image string) string {
	if s.Target.Registry == "" {
		s.refuse(field, "a cluster cannot pull an image that is built here; set %s to where it is to be pushed, as in registry.example.com/team", s.Target.Field("registry"))
		return ""
	}
	s.checkImageName(field, image)
	return PushName(s.Target, image)
}

// PushName returns the name that a built image is pushed under, or "" if it cannot be pushed.
func PushName(target stack.Target, image string) string {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil || target.Registry == "" {
		return ""
	}
	registry, tag := target.Registry, "latest"
	if tagged, ok := named.(reference.Tagged); ok {
		tag = tagged.Tag()
	}
	for _, name := range []string{named.Name(), reference.FamiliarName(named)} {
		if strings.HasPrefix(name, registry+"/") {
			return name + ":" + tag
		}
	}
	return registry + "/" + strings.TrimPrefix(reference.Path(named), "library/") + ":" + tag
}

func (s *service) pullPolicy(prefix string, c *types.ContainerSpec) corev1.PullPolicy {
	image := cmp.Or(c.Image, s.spec.Image)
	switch policy := c.PullPolicy; {
	case s.isBuilt(image):
		// A tag that is pushed again and again must not be served from a node's cache.
		if s.Target.Registry != "" && s.Pushed[s.pushName(prefix+"image", image)] != "" {
			return corev1.PullIfNotPresent
		}
		return corev1.PullAlways
	case policy == types.PullPolicyAlways:
		return corev1.PullAlways
	case policy == types.PullPolicyNever:
		return corev1.PullNever
	case c.PullRefreshAfter != "":
		s.warn(prefix+"pull_refresh_after", "a cluster pulls by no schedule, so each new pod checks for a newer image")
		return corev1.PullAlways
	case !slices.Contains([]string{"", types.PullPolicyMissing, types.PullPolicyIfNotPresent, types.PullPolicyBuild}, policy):
		s.warn(prefix+"pull_policy", "a cluster pulls by no schedule, so each new pod checks for a newer image")
		return corev1.PullAlways
	}
	return corev1.PullIfNotPresent
}
