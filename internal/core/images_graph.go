package core

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
)

// image is one that an operation may need.
type image struct {
	// source is the service that pulls or builds it, and users are the selected ones that run it.
	source *stack.Service
	users  []*stack.Service
	// neededBy is the selected service that answers for it, and required is unset if only a build needs it.
	neededBy string
	required bool
	// bases are the images that it is built from, and derived the ones that are built from it.
	bases, derived []*image

	// builds says whether its bases have to be built for it. It is final once decided closes.
	builds        bool
	decided, done chan struct{}
}

// imagesOf lists the images of a stack, each before those that it is built from.
func imagesOf(wanted *stack.Stack) ([]*image, error) {
	byKey, byService := map[stack.ImageKey]*image{}, map[string]*image{}
	add := func(service *stack.Service) *image {
		key := wanted.ImageKey(service)
		if byKey[key] == nil {
			byKey[key] = &image{source: service, decided: make(chan struct{}), done: make(chan struct{})}
		}
		i := byKey[key]
		if byService[service.Name] = i; sourceRank(service) < sourceRank(i.source) {
			i.source = service
		}
		return i
	}
	companionOf := map[stack.ImageKey]string{}
	for _, name := range wanted.Names() {
		if service := wanted.Services[name]; service.Kind() == stack.Container || service.Image != "" {
			i := add(service)
			i.users, i.required = append(i.users, service), true
			for _, companion := range service.Companions() {
				if builder := wanted.BuilderOf(companion, ""); builder != nil {
					companionOf[wanted.ImageKey(builder)] = name
				}
			}
		}
	}
	if wanted.Away == nil { // a cluster's target finds its bases in the registry
		builders := wanted.Builders()
		for _, name := range slices.Sorted(maps.Keys(builders)) {
			if i, owner := add(builders[name]), companionOf[wanted.ImageKey(builders[name])]; owner != "" {
				i.required, i.neededBy = true, owner
			}
		}
	}
	return linkImages(byService)
}

// sourceRank is lowest for the service that does most to get an image.
func sourceRank(s *stack.Service) int {
	switch {
	case s.Compose.Build != nil:
		return 0
	case s.Compose.PullPolicy == types.PullPolicyAlways:
		return 1
	}
	return 2
}

func linkImages(byService map[string]*image) (images []*image, _ error) {
	sources := slices.DeleteFunc(slices.Sorted(maps.Keys(byService)), func(name string) bool { return byService[name].source.Name != name })
	order, cycle := stack.Order(sources, func(name string) (bases []string) {
		i := byService[name]
		for _, base := range i.source.Bases() {
			if other := byService[base]; other != nil && (other != i || base == name) {
				i.bases, other.derived, bases = append(i.bases, other), append(other.derived, i), append(bases, other.source.Name)
			}
		}
		return bases
	})
	if cycle != nil {
		return nil, stack.Invalidf("these builds start from each other's images: %s", strings.Join(cycle, " → "))
	}
	for _, name := range slices.Backward(order) {
		i := byService[name]
		switch images = append(images, i); {
		case slices.Contains(i.users, i.source):
			i.neededBy = name
		case len(i.users) > 0:
			i.neededBy = i.users[0].Name
		case len(i.derived) > 0:
			i.neededBy = cmp.Or(i.neededBy, i.derived[0].neededBy)
		}
	}
	return images, nil
}

// builtInto returns an image that is going to be built from this one, or nil. All that are derived have been decided.
func (i *image) builtInto() *image {
	if n := slices.IndexFunc(i.derived, func(other *image) bool { return other.builds }); n >= 0 {
		return i.derived[n]
	}
	return nil
}

// mustBuild reports whether the image is built even if it is there, or in a registry. A base is, whenever an image is
// built from it: that would otherwise start from old code.
func (i *image) mustBuild(request Request) bool {
	policy := cmp.Or(request.Pull, i.source.Compose.PullPolicy)
	pulled := policy == types.PullPolicyAlways && i.source.MayPull(true)
	return i.source.Compose.Build != nil && !request.NoBuild &&
		(request.Build || policy == types.PullPolicyBuild || i.builtInto() != nil && !pulled)
}

// forgetBuilders leaves out of the specs what only this command's builds need, so that no revision stores it.
func forgetBuilders(wanted *stack.Stack) {
	for _, service := range wanted.Services {
		service.From, service.Builders = nil, nil
	}
}
