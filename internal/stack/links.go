package stack

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
)

// Template is the value of a variable in `x-tutti.environment`.
type Template []Part

// Part is either literal text or a reference.
type Part struct {
	Text string `json:"text"`
	// Name is a service or an alias of `uses`, and Path what is asked of it, such as url or admin.port.
	Name string `json:"name"`
	Path string `json:"path"`
}

func (p Part) String() string {
	if p.Name == "" {
		return p.Text
	}
	return "{{" + p.Name + "." + p.Path + "}}"
}

// Later stands for a supplied value that is not known yet. No instance is ever made with it.
const Later = "(known after apply)"

// Use is one stack's need of another.
type Use struct {
	Stack string `json:"stack"`
	// Service is empty where the stack is required as a whole.
	Service string `json:"service,omitempty"`
	Wait    bool   `json:"wait,omitempty"`
}

func (u Use) String() string {
	if u.Service == "" {
		return "the stack " + u.Stack
	}
	return fmt.Sprintf("%s of the stack %s", u.Service, u.Stack)
}

// Variables returns the service's environment: the file's, overridden by what tutti supplies.
func (s *Service) Variables() types.MappingWithEquals {
	if len(s.Supplied) == 0 {
		return s.Compose.Environment
	}
	return types.MappingWithEquals{}.OverrideBy(s.Compose.Environment).OverrideBy(types.Mapping(s.Supplied).ToMappingWithEquals())
}

// WithSupplied returns a copy with other supplied values.
func (s *Service) WithSupplied(values map[string]string) *Service {
	supplied := *s
	supplied.Supplied = values
	return &supplied
}

// Incomplete reports whether a supplied value is still to come.
func (s *Service) Incomplete() bool {
	_, unmade := s.UnmadeFile()
	return unmade || slices.Contains(slices.Collect(maps.Values(s.Supplied)), Later)
}

// Referred lists the names that the service's references start with, in alphabetical order.
func (s *Service) Referred() []string {
	var names []string
	for _, template := range s.Tutti.Environment {
		for _, part := range template {
			if part.Name != "" {
				names = append(names, part.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// OnHost reports whether the service runs in this machine's network, and so reaches others on 127.0.0.1.
func (s *Service) OnHost() bool {
	return s.Kind() == Process || s.Kind() == Resource && s.Image == "" || s.Compose.NetworkMode == "host"
}

// NetworkOwner names the service in whose network a container lives: nearly always itself.
func (s *Service) NetworkOwner() string {
	if owner, shared := strings.CutPrefix(s.Compose.NetworkMode, types.ServicePrefix); shared && s.Kind() == Container {
		return owner
	}
	return s.Name
}

// Uses lists all that the stack needs of others.
func (s *Stack) Uses() []Use {
	uses := slices.Clone(s.Requires)
	for _, name := range s.Names() {
		for _, alias := range slices.Sorted(maps.Keys(s.Services[name].Uses)) {
			if use := s.Services[name].Uses[alias]; !slices.Contains(uses, use) {
				uses = append(uses, use)
			}
		}
	}
	return uses
}
