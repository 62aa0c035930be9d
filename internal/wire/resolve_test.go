package wire

import (
	"maps"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/types"
	"pgregory.net/rapid"

	"tutti/internal/resource"
	"tutti/internal/stack"
	"tutti/internal/target"
)

func container(name string, networks ...string) *stack.Service {
	s := &stack.Service{Name: name, Networks: map[string]types.NetworkConfig{}}
	s.Tutti.Endpoints = map[string]stack.Endpoint{"http": {Port: 80, Protocol: stack.HTTP}}
	s.Compose.Networks = map[string]*types.ServiceNetworkConfig{}
	for _, key := range networks {
		s.Networks[key], s.Compose.Networks[key] = types.NetworkConfig{Name: "shop_" + key}, nil
	}
	return s
}

func process(name string) *stack.Service {
	s := container(name, "default")
	s.Networks, s.Tutti.Process = nil, &stack.HostCommand{}
	return s
}

func inMode(name, mode string) *stack.Service {
	s := container(name)
	s.Compose.NetworkMode = mode
	return s
}

// worldOf has consumer refer to target, whose address on this machine is port 20000.
func worldOf(route target.HostRoute, consumer, referred *stack.Service, elsewhere bool) World {
	consumer.Tutti.Environment = map[string]stack.Template{"X": {{Name: referred.Name, Path: "url"}}}
	w := World{Specs: map[string]*stack.Service{consumer.Name: consumer, "pod": container("pod", "back")}, Host: func() (target.HostRoute, error) { return route, nil }}
	if !elsewhere {
		w.Specs[referred.Name] = referred
	}
	w.Source = func(*stack.Service, string) Source {
		return Source{Spec: referred, Elsewhere: elsewhere, Addresses: map[string]stack.Address{"http": stack.LoopbackAddress(stack.HTTP, 20000)}}
	}
	return w
}

func TestAddressesSuitTheConsumer(t *testing.T) {
	const loopback = "http://127.0.0.1:20000"
	desktop, remote := target.HostRoute{Name: "host.docker.internal"}, target.HostRoute{Refusal: "it is remote"}
	for i, test := range []struct {
		route              target.HostRoute
		consumer, referred *stack.Service
		want               string
	}{
		{remote, process("a"), container("b", "back"), loopback},
		{remote, inMode("a", "host"), container("b", "back"), loopback},
		{remote, container("a", "front", "back"), container("b", "back"), "http://b:80"},
		{remote, container("a", "front"), container("b", "back"), "shares no network with b"},
		{remote, container("a", "back"), inMode("b", "service:pod"), "http://pod:80"},
		{remote, inMode("a", "service:pod"), container("b", "back"), "http://b:80"},
		{remote, container("a", "back"), process("b"), "it is remote"},
		{desktop, container("a", "back"), process("b"), "http://host.docker.internal:20000"},
		{target.HostRoute{}, container("a", "back"), inMode("b", "host"), "http://b:80"},
		{target.HostRoute{}, inMode("a", "none"), process("b"), "is on no network"},
	} {
		values, err := worldOf(test.route, test.consumer, test.referred, false).Supply(test.consumer, false)
		if values["X"] != test.want && (err == nil || !strings.Contains(err.Error(), test.want)) {
			t.Errorf("case %d: got %v (%v), want %s", i, values, err, test.want)
		}
	}
}

func TestEveryNameThatIsHandedOutIsCarried(t *testing.T) {
	draw := func(t *rapid.T, name string) *stack.Service {
		return rapid.SampledFrom([]*stack.Service{
			process(name), container(name, "default"), container(name, "back"), container(name, "default", "back"), inMode(name, "host"), inMode(name, "service:pod"),
		}).Draw(t, name)
	}
	rapid.Check(t, func(t *rapid.T) {
		consumer, referred := draw(t, "a"), draw(t, "b")
		w := worldOf(target.HostRoute{}, consumer, referred, rapid.Bool().Draw(t, "elsewhere"))
		values, err := w.Supply(consumer, false)
		address, _ := url.Parse(values["X"])
		if err != nil || address.Hostname() == "127.0.0.1" {
			return
		}
		carriers := 0
		for key := range w.owner(consumer).Compose.Networks {
			if spec := w.Specs[address.Hostname()]; spec != nil && spec.Kind() == stack.Container && spec.Networks[key].Name != "" {
				carriers++
			}
			for _, b := range w.Bridges([]*stack.Service{consumer}) {
				if b.Name == address.Hostname() && b.Networks[key].Name != "" && strconv.Itoa(b.Ports["http"].From) == address.Port() && !b.Optional {
					carriers++
				}
			}
		}
		if carriers == 0 {
			t.Fatalf("nothing answers at %s", address)
		}
	})
}

func TestOutputsYieldToTheFileExceptAPlugins(t *testing.T) {
	for kind, want := range map[stack.ProviderKind]map[string]string{
		stack.Declared: {"MY_DB_READ_ONLY": "b"},
		stack.Plugin:   {"MY-DB_URL": "a", "MY-DB_read-only": "b"},
	} {
		db, consumer := &stack.Service{Name: "my-db", Provider: &stack.Provider{Kind: kind}}, process("api")
		consumer.Compose.DependsOn = types.DependsOnConfig{"my-db": {Required: true}}
		consumer.Compose.Environment = types.MappingWithEquals{"MY_DB_URL": new("own"), "MY-DB_URL": new("own")}
		w := World{Specs: map[string]*stack.Service{"my-db": db}, Source: func(*stack.Service, string) Source {
			return Source{Spec: db, Result: &resource.Result{Outputs: map[string]string{"URL": "a", "read-only": "b"}}}
		}}
		if got, err := w.Supply(consumer, false); err != nil || !maps.Equal(got, want) {
			t.Errorf("%s: got %v (%v), want %v", kind, got, err, want)
		}
	}
}
