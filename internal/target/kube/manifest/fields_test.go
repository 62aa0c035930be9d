package manifest

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
)

// elsewhere says why a field changes nothing in this package. A key that ends in a dot covers all below it.
var elsewhere = map[string]string{
	"name": "the loader's", "profiles": "the loader's", "extends.": "the loader's", "env_file.": "the loader's", "label_file": "the loader's",
	"configs.": "the loader's, as Files", "secrets.": "the loader's, as Files", "provider.": "the loader's, as Provider",
	"build.": "the builder's", "develop.": "watch's", "attach": "for a command that shows logs",
	"depends_on.condition": "for what applies the objects", "depends_on.required": "for what applies the objects",
	"volumes.bind.create_host_path": "a missing path is refused either way", "NETWORK.name": "a network is known by its key",
	"NETWORK.ipam.config.": "named with `ipam`", "ports.mode": "named with `ports`", "ports.host_ip": "named with `ports`",
	"healthcheck.start_period": "the startup probe counts no failure before the first pass",
}

// samples are the values of the fields that take only some, by the end of their paths.
var samples = map[string]any{
	"user": "5", "group_add": "5", "ports.target": 81, "expose": "81", "protocol": "udp", "published": "82", "order": "stop-first",
	"scale": 2, "replicas": 2, "parallelism": 2, "failure_action": "rollback", "restart": "no", "condition": "none", "links": "other:alias",
	"depends_on.restart": true, "healthcheck.test": "NONE", "pre_start.image": "other", "aliases": "alias",
	"VOLUME.name": "other",
}

// beside gives a field what it needs to mean anything. Each applies to the paths that start with its key.
var beside = map[string]func(*subject){
	"healthcheck.": func(s *subject) {
		if s.Service.HealthCheck.Test == nil {
			s.Service.HealthCheck.Test = []string{"CMD", "a"}
		}
	},
	"post_start.working_dir": func(s *subject) { s.Service.PostStart[0].Command = []string{"a"} },
	"pre_stop.working_dir":   func(s *subject) { s.Service.PreStop[0].Command = []string{"a"} },
	"ports.":                 func(s *subject) { s.Service.Ports[0].Target = max(s.Service.Ports[0].Target, 80) },
	"ports.published": func(s *subject) {
		s.expose = map[string]stack.Exposure{"s": {Type: stack.LoadBalancer}}
	},
	"volumes.":       func(s *subject) { mountAs(s, types.VolumeTypeVolume) },
	"volumes.tmpfs.": func(s *subject) { s.Service.Volumes[0].Type = types.VolumeTypeTmpfs },
	"volumes.image.": func(s *subject) { s.Service.Volumes[0].Type = types.VolumeTypeImage },
	"VOLUME.": func(s *subject) {
		s.Service.Volumes = []types.ServiceVolumeConfig{{Type: types.VolumeTypeVolume, Source: "key", Target: "/a"}}
	},
	"NETWORK.":                           func(s *subject) { s.Service.Networks = map[string]*types.ServiceNetworkConfig{"key": nil} },
	"pre_start.per_replica":              func(s *subject) { s.Service.Scale = new(2) },
	"deploy.restart_policy.max_attempts": func(s *subject) { s.job, s.Service.Deploy.RestartPolicy.Condition = stack.JobOnce, "on-failure" },
}

func mountAs(s *subject, kind string) {
	if s.Service.Volumes[0].Type == "" {
		s.Service.Volumes[0].Type = kind
	}
}

type subject struct {
	Service types.ServiceConfig `json:"SERVICE"`
	Network types.NetworkConfig `json:"NETWORK"`
	Volume  types.VolumeConfig  `json:"VOLUME"`
	expose  map[string]stack.Exposure
	job     stack.JobMode
}

func element(t reflect.Type) reflect.Type {
	for slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Map}, t.Kind()) {
		t = t.Elem()
	}
	return t
}

// leavesOf lists the paths of the fields that have none of their own.
func leavesOf(t reflect.Type, path []string) (leaves [][]string) {
	if t = element(t); t.Kind() != reflect.Struct {
		return [][]string{path}
	}
	for _, field := range stack.Fields(t) {
		leaves = append(leaves, leavesOf(t.FieldByIndex(field.Index).Type, append(slices.Clone(path), field.Key))...)
	}
	return leaves
}

// fill makes all that holds a leaf, and gives the leaf a sample if there is one.
func fill(v reflect.Value, path []string, sample any) {
	if len(path) == 0 && sample == nil {
		return
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), path, sample)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), path, sample)
	case reflect.Map:
		item := reflect.New(v.Type().Elem()).Elem()
		fill(item, path, sample)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(reflect.ValueOf("key").Convert(v.Type().Key()), item)
	case reflect.Struct:
		fields := stack.Fields(v.Type())
		fill(v.FieldByIndex(fields[slices.IndexFunc(fields, func(f stack.Field) bool { return f.Key == path[0] })].Index), path[1:], sample)
	default:
		value := reflect.ValueOf(sample)
		if sample == anySample {
			value = reflect.ValueOf(1_500_000_007) // also some whole seconds
			if other, ok := map[reflect.Kind]any{reflect.String: "key", reflect.Bool: true}[v.Kind()]; ok {
				value = reflect.ValueOf(other)
			}
		}
		v.Set(value.Convert(v.Type()))
	}
}

var anySample any = struct{}{}

func sampleFor(path string) any {
	for ending := path; ending != ""; _, ending, _ = strings.Cut(ending, ".") {
		if sample, ok := samples[ending]; ok {
			return sample
		}
	}
	return anySample
}

func translateLeaf(leaf []string, path string, sample any) *Manifest {
	var s subject
	fill(reflect.ValueOf(&s).Elem(), leaf, sample)
	for _, prefix := range sortedKeys(beside) {
		if strings.HasPrefix(path, prefix) {
			beside[prefix](&s)
		}
	}
	if s.Service.Image == "" {
		s.Service.Image = "image"
	}
	other := &stack.Service{Name: "other", Image: "image"}
	other.Compose.Image = other.Image
	return Translate(Input{DigestKey: []byte("key"), Deployable: &stack.Deployable{
		Target: stack.Target{Registry: "r.example", Expose: s.expose},
		Stack: &stack.Stack{Project: stack.Project{Name: "p"}, Services: map[string]*stack.Service{"other": other, "s": {
			Name: "s", Compose: s.Service, Image: s.Service.Image, Tutti: stack.Extension{Job: s.job},
			Networks: map[string]types.NetworkConfig{"key": s.Network}, Volumes: map[string]types.VolumeConfig{"key": s.Volume},
		}}},
	}})
}

func TestEveryFieldIsTranslatedNamedOrRefused(t *testing.T) {
	unused := maps.Clone(elsewhere)
	for _, leaf := range leavesOf(reflect.TypeFor[subject](), nil) {
		path := strings.TrimPrefix(strings.Join(leaf, "."), "SERVICE.")
		with, without := translateLeaf(leaf, path, sampleFor(path)), translateLeaf(leaf, path, nil)
		honoured := !with.Refused() && yamlOf(t, with) != yamlOf(t, without) || !slices.Equal(with.Notices, without.Notices)
		// A notice about what holds the field covers it, unless that one is there for some other reason.
		named := slices.ContainsFunc(with.Notices, func(n stack.Notice) bool {
			covers := strings.HasPrefix(path+".", strings.NewReplacer(".0", "", ".key", "").Replace(n.Field)+".")
			return covers && (n.Fatal || strings.HasPrefix(n.Message, "has no effect"))
		})
		if honoured || named {
			continue
		}
		i := slices.IndexFunc(sortedKeys(elsewhere), func(key string) bool {
			return key == path || strings.HasSuffix(key, ".") && strings.HasPrefix(path, key)
		})
		if i < 0 {
			t.Errorf("%s is dropped in silence: translate it, or name it in a notice", path)
			continue
		}
		delete(unused, sortedKeys(elsewhere)[i])
	}
	if len(unused) > 0 {
		t.Errorf("these need no entry in elsewhere: %v", sortedKeys(unused))
	}
}
