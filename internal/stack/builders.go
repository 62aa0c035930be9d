package stack

import (
	"maps"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
)

// Builder is as much of a service as it takes to build its image.
type Builder struct {
	Image string `json:"image"`
	// Named is set where the file gives the name, under which a registry may then have the image.
	Named            bool                          `json:"named"`
	Build            *types.BuildConfig            `json:"build"`
	Secrets          map[string]types.SecretConfig `json:"secrets"`
	Platform         string                        `json:"platform"`
	PullPolicy       string                        `json:"pull_policy"`
	PullRefreshAfter string                        `json:"pull_refresh_after"`
	From             map[string]string             `json:"from"`
}

// Service returns one that can be built, but not run.
func (b Builder) Service(name string) *Service {
	s := &Service{Name: name, Image: b.Image, BuildSecrets: b.Secrets, From: b.From}
	c := &s.Compose
	if c.Build, c.Platform, c.PullPolicy, c.PullRefreshAfter = b.Build, b.Platform, b.PullPolicy, b.PullRefreshAfter; b.Named {
		c.Image = b.Image
	}
	return s
}

// Bases lists the services whose images the service's build starts from.
func (s *Service) Bases() []string {
	names := slices.Collect(maps.Values(s.From))
	for _, source := range Value(s.Compose.Build).AdditionalContexts {
		if name, ok := strings.CutPrefix(source, types.ServicePrefix); ok {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Builders returns the services whose images the selected ones need, and that do not run from them in this command.
func (s *Stack) Builders() map[string]*Service {
	builders := map[string]*Service{}
	for _, service := range s.Services {
		for name, b := range service.Builders {
			if selected := s.Services[name]; builders[name] == nil && (selected == nil || !selected.IsBuilt()) {
				builders[name] = b.Service(name)
			}
		}
	}
	return builders
}

// BuiltFrom lists the selected services whose images are built from that of one, at any remove.
func (s *Stack) BuiltFrom(base string) []string {
	return slices.DeleteFunc(s.Names(), func(name string) bool {
		service := s.Services[name]
		return !service.IsBuilt() || !Reach(service.Bases(), func(other string) []string { return service.Builders[other].Service(other).Bases() })[base]
	})
}

// Following lists the selected services that a new image of one reaches: those that are built from it, and those that
// only run or mount such an image.
func (s *Stack) Following(base string) []string {
	built := s.BuiltFrom(base)
	isNew := func(image string) bool {
		return s.Services[base].Makes(image) || slices.ContainsFunc(built, func(name string) bool { return s.Services[name].Makes(image) })
	}
	return slices.DeleteFunc(s.Names(), func(name string) bool {
		service := s.Services[name]
		follows := slices.Contains(built, name) || slices.ContainsFunc(service.ImageMounts(), isNew) ||
			service.Kind() == Container && !service.IsBuilt() && isNew(service.Image)
		return name == base || !follows
	})
}
