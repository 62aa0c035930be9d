package plan

import (
	"testing"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
)

func TestAnExposedServiceWithNoDataStartsFirst(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*stack.Service, *stack.Instance)
		want   bool
	}{
		"as it is":           {func(*stack.Service, *stack.Instance) {}, true},
		"a read-only mount":  {func(_ *stack.Service, i *stack.Instance) { i.Mounts = []stack.Mount{{Source: "/site", ReadOnly: true}} }, true},
		"its image's volume": {func(_ *stack.Service, i *stack.Instance) { i.Mounts = []stack.Mount{{Source: "1f", Anonymous: true}} }, false},
		"not exposed":        {func(s *stack.Service, _ *stack.Instance) { s.Sites = nil }, false},
		"a fixed port": {func(s *stack.Service, _ *stack.Instance) {
			s.Compose.Ports = []types.ServicePortConfig{{Published: "80"}}
		}, false},
		"an order of its own": {func(s *stack.Service, _ *stack.Instance) {
			s.Compose.Deploy = &types.DeployConfig{UpdateConfig: &types.UpdateConfig{Order: "stop-first"}}
		}, false},
	} {
		service, instance := &stack.Service{Name: "web", Sites: map[string]stack.Site{"web": {Host: "a.test"}}}, stack.Instance{}
		test.change(service, &instance)
		p := &planner{replicas: map[string][]stack.Instance{"web": {instance}}}
		if got := p.rollout(service).StartFirst; got != test.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
