package plan

import (
	"slices"
	"testing"

	"tutti/internal/stack"
)

func TestAScaleDownKeepsTheReplicasThatAreUpToDate(t *testing.T) {
	w := newWorld().up(stackOf(service("a")), Options{})
	stale := w.first("a").ID
	w = w.up(stackOf(service("a", env("V", "2"), replicas(2))), Options{NoRecreate: true})
	step := w.plan(stackOf(service("a", env("V", "2"))), Options{}).Steps[0]
	if !slices.Equal(step.Surplus, []string{stale}) || step.Starts() {
		t.Errorf("the step is %+v", step)
	}
}

func TestOnlyOneOffsThatHaveEndedGoAsOrphans(t *testing.T) {
	observed := Observed{Instances: []stack.Instance{
		{ID: "1", Name: "ended", Service: "a", OneOff: true, Phase: stack.PhaseExited},
		{ID: "2", Name: "runs", Service: "a", OneOff: true, Phase: stack.PhaseRunning},
		{ID: "3", Name: "starts", Service: "a", OneOff: true, Phase: stack.PhaseCreated},
	}}
	for _, c := range []struct {
		options Options
		want    string
	}{
		{Options{}, ""},
		{Options{RemoveOrphans: true}, "remove one-off ended: `run` has left it, and it has ended"},
		{Options{RemoveOrphans: true, Rollback: true}, ""},
	} {
		if got := describe(Make(Desired{Wanted: stackOf(), Options: c.options}, observed)); got != c.want {
			t.Errorf("with %+v the plan is %q", c.options, got)
		}
	}
}
