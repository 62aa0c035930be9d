package plan

import (
	"slices"
	"testing"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
)

func endpoint(s *stack.Service) { s.Tutti.Endpoints = map[string]stack.Endpoint{"http": {Port: 80}} }

func awaits(dependency, condition string) trait {
	return func(s *stack.Service) {
		s.Compose.DependsOn[dependency] = types.ServiceDependency{Condition: condition}
	}
}

func TestReplicasGoTogetherUnlessSomethingSetsAPace(t *testing.T) {
	paced := func(s *stack.Service) { s.Compose.Deploy = &types.DeployConfig{UpdateConfig: &types.UpdateConfig{}} }
	pacedBack := func(s *stack.Service) { s.Compose.Deploy = &types.DeployConfig{RollbackConfig: &types.UpdateConfig{}} }
	for name, test := range map[string]struct {
		traits           []trait
		update, rollback int
	}{
		"nothing":         {},
		"host processes":  {traits: []trait{onHost}},
		"an endpoint":     {[]trait{endpoint}, 1, 1},
		"update_config":   {[]trait{paced}, 1, 1},
		"rollback_config": {[]trait{pacedBack}, 0, 1},
	} {
		t.Run(name, func(t *testing.T) {
			traits := slices.Concat(test.traits, []trait{replicas(3)})
			before, edited := stackOf(service("a", traits...)), stackOf(service("a", append(traits, env("V", "2"))...))
			w := newWorld().up(before, Options{})
			var got []int
			for _, p := range []Plan{w.plan(edited, Options{}), existing(GoalRestart, w.input(before, Options{})), w.plan(edited, Options{Rollback: true})} {
				got = append(got, p.Steps[0].Rollout.Parallelism)
			}
			if want := []int{test.update, test.update, test.rollback}; !slices.Equal(got, want) {
				t.Errorf("an update, a restart and a rollback take %v at a time, want %v", got, want)
			}
		})
	}
}

func TestWhichRestartsStopAhead(t *testing.T) {
	for name, test := range map[string]struct {
		a, b     []trait
		selected []string
		want     []string
	}{
		"a chain":           {b: []trait{after("a", false)}, want: []string{"a", "b", "c"}},
		"awaited healthy":   {b: []trait{awaits("a", types.ServiceConditionHealthy)}, want: []string{"a"}},
		"restarts with it":  {b: []trait{after("a", true)}, want: []string{"a"}},
		"has an endpoint":   {b: []trait{after("a", false), endpoint}, want: []string{"a"}},
		"after an endpoint": {a: []trait{endpoint}, b: []trait{after("a", false)}},
		"after a done job":  {a: []trait{job(stack.JobOnChange)}, b: []trait{awaits("a", types.ServiceConditionCompletedSuccessfully)}, want: []string{"b", "c"}},
		"a caller stays":    {b: []trait{after("a", false)}, selected: []string{"a", "b"}},
	} {
		t.Run(name, func(t *testing.T) {
			net := network("")
			wanted := stackOf(service("a", append(test.a, net)...), service("b", append(test.b, net)...), service("c", net, after("b", false)))
			w := newWorld().up(wanted, Options{})
			if test.selected != nil {
				wanted = only(wanted, test.selected...)
			}
			var got []string
			for _, step := range existing(GoalRestart, w.input(wanted, Options{})).Steps {
				if step.Rollout.StopsAhead {
					got = append(got, step.Service)
				}
			}
			if !slices.Equal(got, test.want) {
				t.Errorf("got %v, want %v", got, test.want)
			}
		})
	}
}
