package plan

import (
	"testing"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
)

func TestAllResourcesAreCreatedWithNoService(t *testing.T) {
	all := &stack.Service{
		Networks: map[string]types.NetworkConfig{"n": {Name: "shop_n"}},
		Volumes:  map[string]types.VolumeConfig{"v": {Name: "shop_v"}, "theirs": {Name: "theirs", External: true}},
	}
	steps := Make(Desired{Goal: GoalUp, Wanted: &stack.Stack{AllResources: all}}, Observed{}).Resources
	if len(steps) != 2 || steps[0].Name != "shop_n" || steps[1].Name != "shop_v" || steps[0].Action != Create || steps[1].Action != Create {
		t.Fatalf("got %+v, want the network and the own volume created", steps)
	}
}
