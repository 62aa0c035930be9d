package docker

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
	"tutti/internal/target"
)

// serviceFrom loads a service's fields, beside a network `front` with its own.
func serviceFrom(t *testing.T, fields, front string) *stack.Service {
	t.Helper()
	file := fmt.Sprintf("{name: p, services: {s: {image: i, %s}}, networks: {front: {%s}, back: {}}, volumes: {data: {}}}", fields, front)
	project, err := loader.LoadWithContext(t.Context(), types.ConfigDetails{WorkingDir: "/", ConfigFiles: []types.ConfigFile{{Filename: "f", Content: []byte(file)}}})
	if err != nil {
		t.Fatal(err)
	}
	return &stack.Service{Name: "s", Image: "i", Compose: project.Services["s"], Networks: project.Networks, Volumes: project.Volumes}
}

// callsFor returns the requests that make a service's network and container on an engine of an API version.
func callsFor(t *testing.T, version string, service *stack.Service) string {
	t.Helper()
	var mu sync.Mutex
	var calls strings.Builder
	engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		fmt.Fprintf(&calls, "%s %s\n", r.URL.Path, body)
		if w.Header().Set("Api-Version", version); strings.HasSuffix(r.URL.Path, "/networks") {
			_ = json.NewEncoder(w).Encode([]any{})
		} else {
			_ = json.NewEncoder(w).Encode(map[string]string{"Id": "id"})
		}
	}))
	defer engine.Close()
	d, err := New(target.Connection{Host: "tcp://" + engine.Listener.Addr().String(), ConfigDir: t.TempDir()}, "p", nil)
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	check(err)
	defer d.Close()
	check(d.Ping(t.Context()))
	check(d.CreateNetwork(t.Context(), "front", service.Networks["front"]))
	r, err := d.request(creationOf(service), naming{name: "p-s-1", aliases: true})
	check(err)
	_, err = d.create(t.Context(), r, creationOf(service))
	check(err)
	mu.Lock()
	defer mu.Unlock()
	return calls.String()
}

// The versions are those of Moby's API changelog.
func TestFieldsOfNewerEngines(t *testing.T) {
	for _, c := range []struct {
		since                int
		field, fields, front string
		sent                 string
		fatal                bool
	}{
		{43, "annotations", "annotations: {a: b}", "", `"Annotations":{"a":"b"}`, false},
		{44, "healthcheck.start_interval", "healthcheck: {start_interval: 1s, start_period: 1s}", "", `"StartInterval":1000000000`, false},
		{44, "mac_address", "mac_address: '02:00:00:00:00:01'", "", `"MacAddress":"02:00:00:00:00:01"`, false},
		{44, "mac_address", "mac_address: '02:00:00:00:00:01', network_mode: bridge", "", `"MacAddress":"02:00:00:00:00:01"`, false},
		{44, "networks.front.mac_address", "networks: {front: {mac_address: '02:00:00:00:00:02'}}", "", `"MacAddress":"02:00:00:00:00:02"`, false},
		{44, "volumes.0.bind.recursive", "volumes: [{type: bind, source: /a, target: /b, read_only: true, bind: {recursive: readonly}}]", "", `"ReadOnlyForceRecursive":true`, true},
		{45, "volumes.0.volume.subpath", "volumes: [{type: volume, source: data, target: /b, volume: {subpath: c}}]", "", `"VolumeOptions":{"Subpath":"c"}`, true},
		{46, "networks.front.driver_opts", "networks: {front: {driver_opts: {com.docker.network.endpoint.sysctls: a=1}}}", "", `endpoint.sysctls":"a=1"`, true},
		{48, "volumes.0", "volumes: [{type: image, source: j, target: /b, image: {subpath: c}}]", "", `"ImageOptions":{"Subpath":"c"}`, true},
		{48, "networks.front.gw_priority", "networks: {front: {gw_priority: 3}}", "", `"GwPriority":3`, false},
		{48, "networks.front.enable_ipv4", "networks: [front]", "enable_ipv4: false", `"EnableIPv4":false`, true},
		{49, "networks.front.interface_name", "networks: {front: {interface_name: eth7}}", "", `endpoint.ifname":"eth7"`, true},
		{56, "umask", "umask: 0o027", "", `"Umask":23`, true},
		{56, "pre_start.0.umask", "pre_start: [{command: x, umask: 0o027}]", "", "", true},
	} {
		t.Run(c.field, func(t *testing.T) {
			service, project := serviceFrom(t, c.fields, c.front), stack.Project{Name: "p"}
			before, since := fmt.Sprintf("1.%d", c.since-1), fmt.Sprintf("1.%d", c.since)
			notices := driverSpeaking(t, before).Review(project, service)
			if len(notices) != 1 || notices[0].Field != c.field || notices[0].Fatal != c.fatal || !strings.Contains(notices[0].Message, since) {
				t.Errorf("under %s: %+v", before, notices)
			}
			for _, version := range []string{since, "1.57"} {
				if notices := driverSpeaking(t, version).Review(project, service); len(notices) > 0 {
					t.Errorf("under %s: %+v", version, notices)
				}
				if calls := callsFor(t, version, service); !strings.Contains(calls, c.sent) {
					t.Errorf("under %s, want %s in:\n%s", version, c.sent, calls)
				}
			}
		})
	}
}

func TestSeveralNetworksTakeOneCallOnlyOnNewerEngines(t *testing.T) {
	service := serviceFrom(t, "networks: {front: {priority: 1}, back: }", "")
	for version, connects := range map[string]bool{"1.43": true, "1.44": false} {
		calls := strings.Split(callsFor(t, version, service), "\n")
		create := calls[slices.IndexFunc(calls, func(call string) bool { return strings.Contains(call, "/containers/create") })]
		connected := slices.ContainsFunc(calls, func(call string) bool { return strings.Contains(call, "/networks/p_back/connect") })
		if connected != connects || strings.Contains(create, `"p_back":{`) == connects || !strings.Contains(create, `"p_front":{`) {
			t.Errorf("under %s: %q", version, calls)
		}
	}
}

func TestBuildArgumentsForBuildKit(t *testing.T) {
	service := serviceFrom(t, `build: {context: /app, ssh: [default], cache_to: [type=inline], platforms: [linux/amd64, linux/arm64],
		additional_contexts: {more: /more}, args: {HTTP_PROXY: proxy, TOKEN: sesame}}`, "")
	build := service.Compose.Build
	build.AdditionalContexts["base"] = "service:base"
	build.Secrets = []types.ServiceSecretConfig{{Source: "file", Target: "renamed"}, {Source: "variable"}}
	service.BuildSecrets = map[string]types.SecretConfig{"file": {File: "/a,b"}, "variable": {Environment: "KEY"}}
	args, variables := buildArguments(stack.Project{Name: "p"}, service, BuildOptions{}, map[string]string{"base": "docker-image://p-base"})
	for _, want := range []string{
		"--ssh=default", "--cache-to=type=inline", "--platform=linux/amd64,linux/arm64", "--build-context=more=/more",
		"--build-context=base=docker-image://p-base", `--secret=id=renamed,"src=/a,b"`, "--secret=id=variable,env=KEY",
		"--build-arg=HTTP_PROXY=proxy", "--build-arg=TOKEN",
	} {
		if !slices.Contains(args, want) {
			t.Errorf("want %s in %q", want, args)
		}
	}
	if !slices.Equal(variables, []string{"TOKEN=sesame"}) {
		t.Errorf("variables: %q", variables)
	}
}
