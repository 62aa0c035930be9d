package stack

import (
	"cmp"
	"slices"
)

// Narrowed selects some services, and nothing that they depend on.
func (s *Stack) Narrowed(names []string) *Stack {
	part := s.Filter(func(name string) bool { return slices.Contains(names, name) })
	if s.Away != nil {
		s.keepReferred(part)
	}
	return part
}

// keepReferred gives a part of a stack what its translation takes from the other services.
func (s *Stack) keepReferred(part *Stack) {
	part.Referred = map[string]*Service{}
	for _, service := range part.Services {
		for _, name := range slices.Concat(service.Referred(), service.Dependencies()) {
			if other := s.Services[name]; other != nil && part.Services[name] == nil {
				part.Referred[name] = other
			} else if other := s.Referred[name]; other != nil {
				part.Referred[name] = other
			}
		}
	}
}

// Only returns the stack with only some services and what they depend on selected.
func (s *Stack) Only(names []string) *Stack {
	kept := Reach(names, func(name string) []string { return cmp.Or(s.Services[name], &Service{}).Dependencies() })
	return s.Filter(func(name string) bool { return kept[name] })
}

// Filter returns the stack with only the services selected for which keep holds.
func (s *Stack) Filter(keep func(name string) bool) *Stack {
	part := *s
	part.Services, part.Unselected = map[string]*Service{}, slices.Clone(s.Unselected)
	for _, name := range s.Names() {
		if keep(name) {
			part.Services[name] = s.Services[name]
		} else {
			part.Unselected = append(part.Unselected, name)
		}
	}
	return &part
}
