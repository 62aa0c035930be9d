package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
)

const (
	modelContainer = idleContainer + ", "
	modelProfile   = "extra"
)

// modelFile is a Compose file that the model edits.
type modelFile struct {
	path string
	// names and keys are those that its services and volumes can have.
	names, keys []string
	services    map[string]*modelService
	// volumes tells of each declared one whether it is external.
	volumes map[string]bool
}

type modelService struct {
	named []string
	// anonymous is the path of such a volume, or "".
	anonymous string
	version   int
	optional  bool
}

// newModelFile leaves the last name free, and gives each other service a named and an anonymous volume.
func newModelFile(path string, names, keys []string) *modelFile {
	f := &modelFile{path: path, names: names, keys: keys, services: map[string]*modelService{}, volumes: map[string]bool{}}
	for i, name := range names[:len(names)-1] {
		f.services[name], f.volumes[keys[i]] = &modelService{named: []string{keys[i]}, anonymous: "/first"}, false
	}
	return f
}

func (f *modelFile) text(project string) string {
	var services, volumes []string
	for _, name := range slices.Sorted(maps.Keys(f.services)) {
		s, profiles := f.services[name], ""
		var mounts []string
		for _, key := range s.named {
			mounts = append(mounts, key+":/"+key)
		}
		if s.anonymous != "" {
			mounts = append(mounts, s.anonymous)
		}
		if s.optional {
			profiles = modelProfile
		}
		services = append(services, fmt.Sprintf("%s: {%senvironment: {V: %d}, profiles: [%s], volumes: [%s]}", name, modelContainer, s.version, profiles, strings.Join(mounts, ", ")))
	}
	for _, key := range slices.Sorted(maps.Keys(f.volumes)) {
		if f.volumes[key] {
			volumes = append(volumes, fmt.Sprintf("%s: {external: true, name: %s_%[1]s}", key, project))
		} else {
			volumes = append(volumes, key+": {}")
		}
	}
	return fmt.Sprintf("{services: {%s}, volumes: {%s}}", strings.Join(services, ", "), strings.Join(volumes, ", "))
}

// edit makes one change that leaves the file valid, and describes it. Only a volume that exists can be borrowed.
func (f *modelFile) edit(random *rand.Rand, exists func(key string) bool) string {
	name, key := oneOf(random, slices.Sorted(maps.Keys(f.services))...), oneOf(random, f.keys...)
	s, other := f.services[name], oneOf(random, f.names...)
	_, declared := f.volumes[key]
	switch change := random.IntN(9); {
	case change == 0 && len(f.services) > 1:
		delete(f.services, name)
		for _, key := range s.named {
			f.undeclare(key)
		}
		return name + " leaves"
	case change == 1 && f.services[other] == nil:
		f.services[other] = &modelService{anonymous: "/first"}
		return other + " comes"
	case change == 2 && f.services[other] == nil:
		f.services[other] = s
		delete(f.services, name)
		return name + " becomes " + other
	case change == 3 && declared:
		f.undeclare(key)
		return key + " leaves"
	case change == 4 && declared && (f.volumes[key] || exists(key)):
		f.volumes[key] = !f.volumes[key]
		return key + " changes hands"
	case change <= 5 && !slices.Contains(s.named, key):
		s.named, f.volumes[key] = append(s.named, key), declared && f.volumes[key]
		return name + " mounts " + key
	case change == 6:
		s.anonymous = oneOf(random, "", "/first", "/second")
		return name + " moves its anonymous volume"
	case change == 7:
		s.optional = !s.optional
		return name + " changes its profile"
	}
	s.version++
	return name + " is updated"
}

func (f *modelFile) undeclare(key string) {
	delete(f.volumes, key)
	for _, s := range f.services {
		s.named = slices.DeleteFunc(s.named, func(mounted string) bool { return mounted == key })
	}
}
