package docker

import (
	"context"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/moby/moby/client"

	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/local/driver"
	"tutti/internal/target/local/process"
)

// elsewhere lists the fields that change nothing in this package, each with a file under internal/ and a text
// that shows it at work there. A key that ends in a dot covers all the fields below it.
var elsewhere = map[string][2]string{
	"name":                  {"source/composefile/stack.go", "Name: name"},
	"profiles":              {"source/composefile/selection.go", ".Profiles"},
	"extends.":              {"source/composefile/extends.go", `"extends"`},
	"env_file.":             {"source/composefile/environment.go", ".EnvFiles"},
	"label_file":            {"source/composefile/environment.go", ".LabelFiles"},
	"configs.":              {"source/composefile/files.go", "Compose.Configs"},
	"secrets.":              {"source/composefile/files.go", "Compose.Secrets"},
	"develop.":              {"cli/watch/rules.go", ".Develop"},
	"provider.":             {"source/composefile/providers.go", ".Provider"},
	"models.":               {"target/local/review.go", ".Models"},
	"attach":                {"cli/attach.go", ".Attach"},
	"scale":                 {"stack/service.go", "GetScale()"},
	"deploy.replicas":       {"stack/service.go", "GetScale()"},
	"depends_on.required":   {"core/dependencies.go", ".Required"},
	"pull_policy":           {"target/local/docker/image.go", ".PullPolicy"},
	"pull_refresh_after":    {"target/local/docker/image.go", ".PullRefreshAfter"},
	"pre_start.per_replica": {"target/local/slot.go", ".PerReplica"},
	"pre_start.env_file.":   {"source/composefile/environment.go", "containerSpecs("},
	"pre_start.label_file":  {"source/composefile/environment.go", "containerSpecs("},
	"NETWORK.external":      {"target/local/docker/resources.go", "n.External"},
	"VOLUME.external":       {"target/local/docker/resources.go", "v.External"},
}

// descriptive lists the fields that ask nothing of a single engine, so there is nothing to honour or report.
var descriptive = []string{"ports.name", "ports.app_protocol", "ports.mode", "NETWORK.ipam.config.extensions"}

// samples are the values of the fields that take only some, by the end of their paths.
var samples = map[string]any{
	"dns": "192.0.2.1", "host_ip": "192.0.2.1", "ipv4_address": "192.0.2.1", "ipv6_address": "fd00::1", "link_local_ips": "169.254.0.1",
	"gateway": "192.0.2.1", "aux_addresses": "192.0.2.1", "subnet": "192.0.2.0/24", "ip_range": "192.0.2.0/25",
	"mac_address": "02:00:00:00:00:01", "platform": "linux/arm64", "expose": "80", "protocol": "udp", "recursive": "disabled",
	"order": "start-first", "use_service_name_alias": false, "enable_ipv4": false, "bind.selinux": "z", "ports.target": 80,
}

// leaf is one field of a Compose type that has no fields of its own.
type leaf struct {
	path string
	// reach makes all that holds the field inside root, and returns the field.
	reach func(root reflect.Value) reflect.Value
}

func leavesOf(t reflect.Type, path string, reach func(reflect.Value) reflect.Value) []leaf {
	inner := t
	for slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Map}, inner.Kind()) {
		inner = inner.Elem()
	}
	if inner.Kind() != reflect.Struct {
		return []leaf{{path, reach}}
	}
	var leaves []leaf
	for _, field := range stack.Fields(inner) {
		leaves = append(leaves, leavesOf(inner.FieldByIndex(field.Index).Type, strings.TrimPrefix(path+"."+field.Key, "."), func(root reflect.Value) reflect.Value {
			return enter(reach(root)).FieldByIndex(field.Index)
		})...)
	}
	return leaves
}

// pending holds the stores into maps, whose elements cannot be changed in place.
var pending []func()

// enter gives a pointer, slice or map one element, and returns the innermost.
func enter(v reflect.Value) reflect.Value {
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return enter(v.Elem())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		return enter(v.Index(0))
	case reflect.Map:
		element := reflect.New(v.Type().Elem()).Elem()
		v.Set(reflect.MakeMap(v.Type()))
		pending = append(pending, func() { v.SetMapIndex(reflect.ValueOf("key").Convert(v.Type().Key()), element) })
		return enter(element)
	}
	return v
}

// fill makes what holds the leaf inside root, and if set, gives the leaf a value.
func (l leaf) fill(root any, set bool) {
	if v := l.reach(reflect.ValueOf(root).Elem()); set {
		v = enter(v)
		sample := map[reflect.Kind]any{reflect.String: "key", reflect.Bool: true}[v.Kind()]
		for ending, value := range samples {
			if strings.HasSuffix("."+l.path, "."+ending) {
				sample = value
			}
		}
		if sample == nil {
			sample = 2_000_000_007 // also some whole seconds
		}
		v.Set(reflect.ValueOf(sample).Convert(v.Type()))
	}
	for _, store := range slices.Backward(pending) {
		store()
	}
	pending = nil
}

// complete adds what a field needs beside it to mean anything.
func complete(s *types.ContainerSpec, path string) {
	for i := range s.Volumes {
		if mount := &s.Volumes[i]; path != "volumes.type" {
			mount.Type = types.VolumeTypeTmpfs
			if parts := strings.Split(path, "."); len(parts) == 3 {
				mount.Type = parts[1]
			}
		}
	}
	switch path {
	case "mac_address":
		s.Networks = map[string]*types.ServiceNetworkConfig{"key": nil}
	case "networks.priority":
		s.Networks["a"] = nil
	}
}

type recordedSessions struct {
	target.Sessions
	commands []target.Command
}

func (r *recordedSessions) Exec(_ context.Context, _ stack.Instance, command target.Command, _ target.Streams) (int, error) {
	r.commands = append(r.commands, command)
	return 0, nil
}

func creationOf(service *stack.Service) driver.Creation {
	peers := func(name string) []stack.Instance { return []stack.Instance{{ID: name, Name: name}} }
	return driver.Creation{Project: stack.Project{Name: "p"}, Service: service, Index: 1, Peers: peers, Warn: func(string) {}}
}

// effectOf writes down all that the engine and the docker program would be asked to do for a service.
func effectOf(t *testing.T, service *stack.Service) string {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatalf("the field needs an entry in samples: %v", err)
		}
	}
	effects := []any{service.Rollout(false), service.Rollout(true)}
	containers := []*stack.Service{service}
	for _, hook := range service.Compose.PreStart {
		containers = append(containers, hookService(service, "id", hook))
	}
	for _, s := range containers {
		c := creationOf(s)
		r, err := translate(c, naming{name: c.Project.InstanceName(s, 1), aliases: true}, nil)
		check(err)
		delete(r.Config.Labels, labelConfigHash) // it changes with any field
		effects = append(effects, r.ContainerCreateOptions)
		for _, a := range r.attachments {
			effects = append(effects, a.network, a.settings)
		}
	}
	if service.Compose.Build != nil {
		args, variables := buildArguments(stack.Project{}, service, BuildOptions{}, nil)
		effects = append(effects, args, variables)
	}
	var sessions recordedSessions
	check(driver.RunHooks(t.Context(), &sessions, stack.Instance{}, "", slices.Concat(service.Compose.PostStart, service.Compose.PreStop), target.Reporter{Progress: func(string) {}}))
	network, err := networkOptions(service.Networks["key"])
	check(err)
	text, err := json.Marshal(append(effects, sessions.commands, network, volumeOptions(service.Volumes["key"])))
	check(err)
	return string(text)
}

// driverSpeaking returns a driver that takes its engine for one of an API version, and never calls it.
func driverSpeaking(t *testing.T, version string) *Driver {
	t.Helper()
	d, err := New(target.Connection{Host: "unix://" + filepath.Join(t.TempDir(), "none"), APIVersion: version}, "p", nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(d.Close)
	return d
}

func covers(key, path string) bool {
	return key == path || strings.HasSuffix(key, ".") && strings.HasPrefix(path, key)
}

func TestEveryFieldIsHonouredOrReported(t *testing.T) {
	type subject struct {
		Service types.ServiceConfig `json:"SERVICE"`
		Network types.NetworkConfig `json:"NETWORK"`
		Volume  types.VolumeConfig  `json:"VOLUME"`
	}
	d, unused := driverSpeaking(t, client.MaxAPIVersion), maps.Clone(elsewhere)
	for _, l := range leavesOf(reflect.TypeFor[subject](), "", func(root reflect.Value) reflect.Value { return root }) {
		path := strings.TrimPrefix(l.path, "SERVICE.")
		serviceWith := func(set bool) *stack.Service {
			var s subject
			l.fill(&s, set)
			complete(&s.Service.ContainerSpec, path)
			for i := range s.Service.PreStart {
				complete(&s.Service.PreStart[i].ContainerSpec, strings.TrimPrefix(path, "pre_start."))
			}
			if path == "NETWORK.name" {
				s.Service.Networks = map[string]*types.ServiceNetworkConfig{"key": nil}
			}
			return &stack.Service{
				Name: "s", Compose: s.Service, Image: s.Service.Image,
				Networks: map[string]types.NetworkConfig{"key": s.Network, "a": {Name: "a"}}, Volumes: map[string]types.VolumeConfig{"key": s.Volume},
			}
		}
		t.Run(path, func(t *testing.T) {
			with := serviceWith(true)
			honoured := effectOf(t, with) != effectOf(t, serviceWith(false))
			reported := slices.ContainsFunc(d.Review(stack.Project{Name: "p"}, with), func(n stack.Notice) bool {
				return strings.HasPrefix(path+".", strings.ReplaceAll(n.Field, ".0", "")+".")
			}) || path == "pre_start.pull_refresh_after" && len(d.Review(stack.Project{Name: "p"}, with)) > 0
			if honoured || reported || slices.Contains(descriptive, path) {
				return
			}
			for key := range elsewhere {
				if covers(key, path) {
					delete(unused, key)
					return
				}
			}
			t.Error("is dropped in silence: honour it in the request, or name it in Review")
		})
	}
	for key, place := range elsewhere {
		source, err := os.ReadFile(filepath.Join("../../..", place[0]))
		if err != nil || !strings.Contains(string(source), place[1]) {
			t.Errorf("%s: %s no longer holds %q (%v)", key, place[0], place[1], err)
		}
	}
	if len(unused) > 0 {
		t.Errorf("these need no entry in elsewhere: %v", slices.Sorted(maps.Keys(unused)))
	}
}

func TestEveryKeyOfAHostProcessIsHonouredOrReported(t *testing.T) {
	// The keys that apply to a host process, and `image` and `build`, which x-tutti.process sets aside on purpose.
	silent := strings.Fields(`name command entrypoint environment env_file depends_on healthcheck restart stop_signal
		stop_grace_period scale deploy profiles attach container_name logging pre_start post_start pre_stop extends
		develop tty stdin_open platform image build`)
	for _, field := range stack.Fields(reflect.TypeFor[types.ServiceConfig]()) {
		service := &stack.Service{Name: "s", Tutti: stack.Extension{Process: new(stack.HostCommand)}}
		l := leaf{field.Key, func(root reflect.Value) reflect.Value { return root.FieldByIndex(field.Index) }}
		if len(leavesOf(reflect.TypeFor[types.ServiceConfig]().FieldByIndex(field.Index).Type, "", nil)[0].path) > 0 {
			leaf{reach: func(root reflect.Value) reflect.Value { return enter(l.reach(root)) }}.fill(&service.Compose, false)
		} else {
			l.fill(&service.Compose, true)
		}
		reported := slices.ContainsFunc(process.Review(service), func(n stack.Notice) bool { return n.Field == field.Key })
		if reported == slices.Contains(silent, field.Key) {
			t.Errorf("%s: reported: %t; want that of exactly the keys that a host process does not honour", field.Key, reported)
		}
	}
}
