package stack

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/compose-spec/compose-go/v2/types"
)

func containerService() *Service {
	s := &Service{
		Name: "api", Image: "shop-api", ImageID: "sha256:0123456789abcdef",
		Tutti:    Extension{Endpoints: map[string]Endpoint{"http": {Port: 80, Protocol: HTTP}}, Ready: &Ready{HTTP: "/", Endpoint: "http"}},
		Networks: map[string]types.NetworkConfig{"default": {Name: "shop_default"}},
		Volumes:  map[string]types.VolumeConfig{"data": {Name: "shop_data"}},
		Files:    []File{{Secret: true, Name: "key", Target: "/run/secrets/key", Content: "hunter2", Digest: "d1", Mode: 0o444}},
	}
	c := &s.Compose
	c.Name, c.Image, c.Command, c.Restart, c.CPUS, c.MemLimit = "api", "shop-api", []string{"serve", "-v"}, "always", 0.1, 1<<30
	c.Environment = types.MappingWithEquals{"MODE": new("a"), "UNSET": nil}
	c.Ports = []types.ServicePortConfig{{Mode: "ingress", Target: 80, Published: "8080", Protocol: "tcp"}}
	c.Volumes = []types.ServiceVolumeConfig{{Type: "volume", Source: "data", Target: "/data", Volume: &types.ServiceVolumeVolume{}}}
	c.Networks = map[string]*types.ServiceNetworkConfig{"default": nil}
	c.HealthCheck = &types.HealthCheckConfig{Test: []string{"CMD", "true"}, Interval: new(types.Duration(5 * time.Second))}
	c.Ulimits = map[string]*types.UlimitsConfig{"nofile": {Soft: 1, Hard: 2}}
	c.Deploy = &types.DeployConfig{Resources: types.Resources{Limits: &types.Resource{NanoCPUs: 1.5}}}
	return s
}

func processService() *Service {
	s := containerService()
	s.Tutti.Process = &HostCommand{Command: []string{"/bin/sh", "-c", "serve"}, WorkingDir: "/shop"}
	s.Tutti.Endpoints["http"] = Endpoint{PortEnv: "PORT", Publish: 8080, Protocol: HTTP}
	return s
}

// If one of these changes, upgrading tutti recreates what its users are running. Fix the encoding, not the test.
func TestDigestsNeverChange(t *testing.T) {
	for _, test := range []struct{ name, got, want string }{
		{"least", (&Service{Name: "a"}).Digest(), "1:d9d719b27480b55cd4918020e7473e71"},
		{"container", containerService().Digest(), "1:625c3547359a7095cfa351779b701788"},
		{"process", processService().Digest(), "1:c5a694c9f60606f721bfa2475a2190d3"},
		{"network", DigestOf(types.NetworkConfig{Name: "shop_default", Internal: true, Ipam: types.IPAMConfig{Config: []*types.IPAMPool{{Subnet: "192.0.2.0/24"}}}}), "1:07f2a0aa4201e114d40fc8c6692959ac"},
		{"volume", DigestOf(types.VolumeConfig{Name: "shop_data", DriverOpts: types.Options{"type": "tmpfs"}}), "1:85e5bb45a496ed7bf7439d2882540026"},
	} {
		if test.got != test.want {
			t.Errorf("%s: got %s, want %s", test.name, test.got, test.want)
		}
	}
}

func TestAFieldThatALibraryAddsChangesNoDigest(t *testing.T) {
	type before struct{ A string }
	type after struct {
		B []string
		A string
		C *int
		D struct{ E map[string]int }
	}
	if DigestOf(before{A: "a"}) != DigestOf(after{A: "a", B: []string{}}) {
		t.Error("the digests differ")
	}
}

func TestEveryComposeFieldReachesAContainersDigestUnlessListed(t *testing.T) {
	steering := []string{"attach", "build", "depends_on", "develop", "env_file", "label_file", "profiles", "pull_policy", "pull_refresh_after", "scale"}
	full := reflect.ValueOf(fullService(t).Compose)
	for _, field := range Fields(full.Type()) {
		var s Service
		reflect.ValueOf(&s.Compose).Elem().FieldByIndex(field.Index).Set(full.FieldByIndex(field.Index))
		if changed := s.Digest() != new(Service).Digest(); changed == slices.Contains(steering, field.Key) {
			t.Errorf("%s: the digest changed = %t", field.Key, changed)
		}
		if field.Key != "name" && len(Diff(new(Service), &s)) == 0 {
			t.Errorf("%s: a plan would not show its change", field.Key)
		}
	}
}

func TestWhatRestartsAnInstance(t *testing.T) {
	for name, test := range map[string]struct {
		edit               func(*Service)
		container, process bool
	}{
		"a variable":           {func(s *Service) { s.Compose.Environment["MODE"] = new("b") }, true, true},
		"unset to empty":       {func(s *Service) { s.Compose.Environment["UNSET"] = new("") }, true, true},
		"the check":            {func(s *Service) { s.Tutti.Ready.HTTP = "/up" }, true, true},
		"the stop signal":      {func(s *Service) { s.Compose.StopSignal = "SIGINT" }, true, true},
		"the restart policy":   {func(s *Service) { s.Compose.Deploy.RestartPolicy = &types.RestartPolicy{Condition: "none"} }, true, true},
		"the host command":     {func(s *Service) { s.Tutti.Process = &HostCommand{Command: []string{"other"}} }, true, true},
		"the image's id":       {func(s *Service) { s.ImageID = "sha256:f" }, true, false},
		"a secret":             {func(s *Service) { s.Files[0].Digest = "d2" }, true, false},
		"a limit":              {func(s *Service) { s.Compose.Deploy.Resources.Limits.NanoCPUs = 2 }, true, false},
		"a cleared entrypoint": {func(s *Service) { s.Compose.Entrypoint = types.ShellCommand{} }, true, false},
		"a volume's name":      {func(s *Service) { s.Volumes["data"] = types.VolumeConfig{Name: "other"} }, true, false},
		"a volume's driver":    {func(s *Service) { s.Volumes["data"] = types.VolumeConfig{Name: "shop_data", Driver: "nfs"} }, false, false},
		"an empty list":        {func(s *Service) { s.Compose.CapAdd = []string{} }, false, false},
		"replicas":             {func(s *Service) { s.Compose.Deploy.Replicas = new(3) }, false, false},
		"update_config":        {func(s *Service) { s.Compose.Deploy.UpdateConfig = &types.UpdateConfig{Parallelism: new(uint64(2))} }, false, false},
		"ready_timeout":        {func(s *Service) { s.Tutti.ReadyTimeout = time.Minute }, false, false},
		"the job's mode":       {func(s *Service) { s.Tutti.Job = JobOnce }, false, false},
		"someone's x- key":     {func(s *Service) { s.Compose.Extensions = types.Extensions{"x-note": 1} }, false, false},
		"where it is published": {func(s *Service) {
			endpoint := s.Tutti.Endpoints["http"]
			endpoint.Publish, endpoint.Protocol = 9090, TCP
			s.Tutti.Endpoints["http"] = endpoint
		}, false, false},
	} {
		for s, want := range map[*Service]bool{containerService(): test.container, processService(): test.process} {
			kind, before := s.Kind(), s.Digest()
			if test.edit(s); (s.Digest() != before) != want {
				t.Errorf("%s restarts a %s: got %t, want %t", name, kind, !want, want)
			}
		}
	}
}
