package plan

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"tutti/internal/stack"
)

// ending returns the input of a goal that takes all instances of some services, or of all.
func (w *world) ending(goal Goal, services ...string) input {
	in := w.input(nil, Options{})
	in.Goal, in.Named, in.Ending = goal, services, Ending{Services: services, Idles: goal == GoalStop || goal == GoalDown}
	in.Ending.Instances = in.Ending.Among(in.Instances)
	return in
}

// sequence shows what is done to each service, in order, and after which others.
func sequence(p Plan) string {
	var steps []string
	for _, step := range p.Graph() {
		if step.End != nil {
			steps = append(steps, fmt.Sprintf("%s %s %v", step.End.Action, step.Service, step.After))
		}
	}
	return strings.Join(steps, ", ")
}

func TestEndings(t *testing.T) {
	bucket := &stack.Service{Name: "bucket", Provider: &stack.Provider{Type: "mine", Kind: stack.Declared}}
	for name, c := range map[string]struct {
		goal     Goal
		services []string
		change   func(*input)
		want     string
		// idle names the services that are then to stay stopped.
		idle string
	}{
		"stop takes dependents first": {goal: GoalStop, want: "stop web [], stop db [web]", idle: "db web"},
		"stop of one service":         {goal: GoalStop, services: []string{"db"}, want: "stop db [web]", idle: "db"},
		"a signal waits for nothing":  {goal: GoalKill, want: "kill db [], kill web []"},
		"down":                        {goal: GoalDown, want: "remove web [], remove db [web]", idle: "db web"},
		"down spares another file's":  {goal: GoalDown, change: func(in *input) { in.Ending.Spared = []string{"db"} }, want: "remove web []", idle: "web"},
		"rm of every replica":         {goal: GoalRemove, services: []string{"web"}, want: "remove web []", idle: "web"},
		"a sweep changes no record":   {goal: GoalSweep, services: []string{"web"}, want: "remove web []"},
		"what is unknown is left": {goal: GoalDown, want: "remove web []", idle: "db web",
			change: func(in *input) { in.Partial, in.Ending.Instances[0].Unknown = true, "the engine is away" }},
		"a provider that outlasts its service is called": {goal: GoalDown, want: "remove bucket [], remove web [], remove db [web]", idle: "db web",
			change: func(in *input) { in.Ending.Called = map[string]*stack.Service{"bucket": bucket} }},
	} {
		t.Run(name, func(t *testing.T) {
			in := newWorld().up(stackOf(service("db"), service("web", after("db", false))), Options{}).ending(c.goal, c.services...)
			if c.change != nil {
				c.change(&in)
			}
			p := planned(in)
			var idle []string
			for name, record := range Intent(in.Desired, in.Observed, p) {
				if record.Idle {
					idle = append(idle, name)
				}
			}
			if slices.Sort(idle); sequence(p) != c.want || strings.Join(idle, " ") != c.idle {
				t.Errorf("got %q with %q idle, want %q with %q", sequence(p), idle, c.want, c.idle)
			}
		})
	}
}

func TestRemovingAReplicaLowersTheCount(t *testing.T) {
	in := newWorld().up(stackOf(service("web", replicas(3))), Options{}).ending(GoalRemove)
	in.Ending.Instances = in.Ending.Instances[:1]
	p := planned(in)
	record := Intent(in.Desired, in.Observed, p)["web"]
	if want := []stack.Change{{Field: "replicas", From: "3", To: "2"}}; !slices.Equal(p.Steps[0].Changes, want) || record.Spec.Replicas() != 2 || record.Idle {
		t.Errorf("the plan says %v, and the record %+v", p.Steps[0].Changes, record)
	}
}

func TestAOnceJobIsForgottenOnlyWithItsData(t *testing.T) {
	w := newWorld().up(stackOf(service("seed", job(stack.JobOnce))), Options{})
	record := w.records["seed"]
	record.Complete()
	w.records["seed"] = record
	for _, c := range []struct{ undone, partial, remembered bool }{{false, false, true}, {true, false, false}, {true, true, true}} {
		in := w.ending(GoalDown)
		if in.Partial = c.partial; c.undone {
			in.Ending.Undone = []string{"seed"}
		}
		if got := Intent(in.Desired, in.Observed, planned(in))["seed"].DoneForGood(); got != c.remembered {
			t.Errorf("%+v: it is remembered: %t", c, got)
		}
	}
}

func TestAnEndingActsOnExactlyWhatIsSelected(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, _ := drawWorld(t)
		in := w.ending(pick(t, "goal", GoalStop, GoalKill, GoalRemove, GoalDown), rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c"}), 0, 2).Draw(t, "services")...)
		in.Ending.Deleted = map[string]bool{}
		var selected, acted []string
		var deleted []Deletion
		for _, instance := range in.Ending.Instances {
			selected = append(selected, instance.ID)
			for _, mount := range instance.Mounts {
				if mount.Anonymous && in.Goal >= GoalRemove && !in.Ending.Deleted[mount.Source] && rapid.Bool().Draw(t, "deleted") {
					in.Ending.Deleted[mount.Source], deleted = true, append(deleted, Deletion{Volume, mount.Source})
				}
			}
		}
		p, done := planned(in), map[string]bool{}
		graph := p.Graph()
		for _, step := range graph {
			for _, instance := range stack.Value(step.End).Instances {
				acted = append(acted, instance.ID)
			}
			if done[step.Service] = true; slices.ContainsFunc(step.After, func(name string) bool { return !done[name] }) {
				t.Fatalf("%s comes before one of %v", step.Service, step.After)
			}
		}
		if !slices.Equal(slices.Sorted(slices.Values(acted)), slices.Sorted(slices.Values(selected))) {
			t.Fatalf("it acts on %v, and %v are selected", acted, selected)
		}
		if len(p.Deletes) != len(deleted) || slices.ContainsFunc(deleted, func(d Deletion) bool { return !slices.Contains(p.Deletes, d) }) {
			t.Fatalf("it lists %v, and %v go", p.Deletes, deleted)
		}
	})
}
