package plan

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"tutti/internal/stack"
)

func pick[T any](t *rapid.T, label string, choices ...T) T {
	return rapid.SampledFrom(choices).Draw(t, label)
}

// drawStack draws from few values, so that two stacks have much in common.
func drawStack(t *rapid.T) *stack.Stack {
	var services []*stack.Service
	driver := pick(t, "driver", "bridge", "bridge", "macvlan")
	for _, name := range rapid.Permutation([]string{"a", "b", "c", "d", "e"}).Draw(t, "names")[:rapid.IntRange(1, 5).Draw(t, "services")] {
		nothing := func(*stack.Service) {}
		s := service(name, env("V", pick(t, "value", "1", "1", "2")), replicas(pick(t, "replicas", 1, 1, 2, 3, 0)),
			job(pick(t, "job", "", "", "", stack.JobAlways, stack.JobOnChange, stack.JobOnce)),
			pick[trait](t, "order", nothing, startFirst), pick[trait](t, "hooks", nothing, nothing, hooked))
		places := []trait{network(driver), network(driver), onHost}
		for _, other := range services {
			if rapid.Bool().Draw(t, "depends") {
				after(other.Name, rapid.Bool().Draw(t, "restart"))(s)
			}
			if other.Kind() == stack.Container && !other.IsJob() && other.Replicas() > 0 {
				places = append(places, inside(other.Name))
			}
		}
		if pick(t, "place", places...)(s); s.Kind() == stack.Container {
			pick(t, "volume", nothing, volume("", ""), volume("data", "local"))(s)
		}
		services = append(services, s)
	}
	return stackOf(services...)
}

// drawWorld returns a world after some `up`s, any of them cut short, and some meddling.
func drawWorld(t *rapid.T) (w *world, wanted *stack.Stack) {
	w, wanted = newWorld(), drawStack(t)
	for range rapid.IntRange(0, 4).Draw(t, "ups") {
		w.upFor(pick(t, "fuel", 1000, rapid.IntRange(0, 40).Draw(t, "effects")), wanted,
			Options{NoStart: pick(t, "no-start", false, false, true), RemoveOrphans: rapid.Bool().Draw(t, "remove-orphans")})
		for _, seen := range w.observe() {
			switch instance := w.instances[seen.ID]; rapid.IntRange(0, 15).Draw(t, "meddling") {
			case 10:
				stop(instance)
			case 11:
				delete(w.instances, seen.ID)
			case 12:
				instance.Phase, instance.ExitCode = stack.PhaseExited, 1
			case 13:
				instance.Phase = pick(t, "phase", stack.PhasePaused, stack.PhaseRestarting)
			case 14:
				instance.Drift = []stack.Change{{Field: "mem_limit", To: "1"}}
			}
		}
		if rapid.Bool().Draw(t, "edit") {
			wanted = drawStack(t)
		}
	}
	return w, wanted
}

func checkConverged(t *rapid.T, w *world, wanted *stack.Stack) {
	again := w.plan(wanted, Options{RemoveOrphans: true, Asked: true})
	for _, step := range again.Steps {
		if step.Action != Run || wanted.Services[step.Service].Tutti.Job != stack.JobAlways {
			t.Fatalf("there is still something to do: %+v", step)
		}
	}
	if len(again.Resources) > 0 {
		t.Fatalf("there is still something to make: %+v", again.Resources)
	}
	for name, service := range wanted.Services {
		if service.Tutti.Job == stack.JobOnce {
			continue
		}
		indexes := map[int]bool{}
		for _, i := range w.replicas(name) {
			done := i.Phase == stack.PhaseExited && i.ExitCode == 0 && !i.Stopped
			if indexes[i.Index] || i.Digest != service.Digest() || i.Unfinished || i.Drift != nil || i.Phase != stack.PhaseRunning && !done {
				t.Fatalf("%s is not as it is wanted: %+v", name, i)
			}
			indexes[i.Index] = true
		}
		if len(indexes) != service.Replicas() {
			t.Fatalf("%s has %d replicas, want %d", name, len(indexes), service.Replicas())
		}
	}
}

func TestApplyingAPlanLeavesNothingToDo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, wanted := drawWorld(t)
		checkConverged(t, w.up(wanted, Options{RemoveOrphans: true, Asked: true}), wanted)
	})
}

func TestAPlanCutShortAtAnyPointIsFinishedByTheNext(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		before, wanted := drawStack(t), drawStack(t)
		const stride = 6
		for fuel, finished := rapid.IntRange(0, stride-1).Draw(t, "first"), false; !finished; fuel += stride {
			w := newWorld().up(before, Options{})
			w.upFor(fuel, wanted, Options{RemoveOrphans: true})
			finished = w.fuel > 0
			checkConverged(t, w.up(wanted, Options{RemoveOrphans: true, Asked: true}), wanted)
		}
	})
}

func TestAResumedRecreationReplacesEachInstanceOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		wanted := drawStack(t)
		w := newWorld().up(wanted, Options{})
		began := w.now()
		w.upFor(rapid.IntRange(0, 60).Draw(t, "effects"), wanted, Options{Recreate: wanted.Names()})
		halfway := w.observe()
		w.up(wanted, Options{Recreate: wanted.Names(), Resumed: began})
		for _, i := range halfway {
			if stays := w.instances[i.ID] != nil; stays != i.CreatedAt.After(began) {
				t.Fatalf("stays = %t for %+v, and the operation began at %v", stays, i, began)
			}
		}
	})
}

func TestThePlanDependsOnNothingButItsInput(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, wanted := drawWorld(t)
		in := w.input(wanted, Options{RemoveOrphans: rapid.Bool().Draw(t, "remove-orphans")})
		first := planned(in)
		in.Instances = rapid.Permutation(in.Instances).Draw(t, "order")
		before := stack.DigestOf(in)
		if diff := cmp.Diff(first, planned(in)); diff != "" {
			t.Fatalf("the plans differ:\n%s", diff)
		}
		if stack.DigestOf(in) != before {
			t.Fatal("planning changed its input")
		}
	})
}

func TestEachServiceHasOneStepAfterItsDependencies(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, wanted := drawWorld(t)
		p := w.plan(wanted, Options{})
		var names []string
		for _, step := range p.All() {
			if names = append(names, step.Service); step.Reason == "" {
				t.Fatalf("no reason: %+v", step)
			}
		}
		for i, step := range p.Steps {
			for _, dependency := range wanted.Services[step.Service].Dependencies() {
				if slices.Contains(names[i:len(p.Steps)], dependency) {
					t.Fatalf("%s comes before %s: %v", step.Service, dependency, names)
				}
			}
		}
		if slices.Sort(names); !slices.Equal(names, wanted.Names()) {
			t.Fatalf("steps for %v, want %v", names, wanted.Names())
		}
	})
}

func TestWhatIsLeftAloneIsNotTouched(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, wanted := drawWorld(t)
		for _, step := range w.plan(wanted, Options{}).Unchanged {
			if step.Starts() || len(step.Surplus) > 0 || slices.ContainsFunc(step.Slots, func(s Slot) bool { return s.Stop || len(s.Retire) > 0 }) {
				t.Fatalf("shown as unchanged: %+v", step)
			}
		}
	})
}

func TestScalingTouchesOnlyTheDifference(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld()
		for _, n := range rapid.SliceOfN(rapid.IntRange(0, 8), 2, 5).Draw(t, "counts") {
			before := w.observe()
			after := w.up(stackOf(service("a", replicas(n))), Options{}).observe()
			if len(after) != n {
				t.Fatalf("%d replicas, want %d", len(after), n)
			}
			for _, i := range before[:min(n, len(before))] {
				if now := w.instances[i.ID]; now == nil || !cmp.Equal(i, *now) {
					t.Fatalf("going to %d turned %+v into %+v", n, i, now)
				}
			}
			if n > 0 && rapid.Bool().Draw(t, "hole") {
				delete(w.instances, rapid.SampledFrom(after).Draw(t, "removed").ID)
			}
		}
	})
}

func TestAnonymousVolumesFollowTheirReplica(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		traits := []trait{replicas(rapid.IntRange(1, 3).Draw(t, "replicas")), volume("", "")}
		draw := func() *stack.Stack {
			return stackOf(service("a", append(traits, env("V", pick(t, "value", "1", "2", "3")), pick[trait](t, "order", startFirst, hooked))...))
		}
		w := newWorld().up(draw(), Options{})
		volumes := func() (names []string) {
			for _, i := range w.observe() {
				names = append(names, fmt.Sprint(i.Index, i.Mounts))
			}
			return names
		}
		before := volumes()
		for _, fuel := range rapid.SliceOfN(rapid.IntRange(0, 16), 0, 4).Draw(t, "effects") {
			w.upFor(fuel, draw(), Options{Recreate: pick(t, "recreate", nil, []string{"a"})})
		}
		if w.up(draw(), Options{}); !slices.Equal(volumes(), before) {
			t.Fatalf("the volumes went from %v to %v", before, volumes())
		}
	})
}

func BenchmarkUp(b *testing.B) {
	for _, size := range []int{500, 5000} {
		chain := func(value string) *stack.Stack {
			services := []*stack.Service{service("0", network("bridge"))}
			for i := 1; i < size; i++ {
				services = append(services, service(fmt.Sprint(i), network("bridge"), env("V", value), after(fmt.Sprint(i-1), false)))
			}
			return stackOf(services...)
		}
		w, running := newWorld(), chain("1")
		w.provision(running.Services["0"], ResourceStep{Kind: Network, Name: "net", Key: "default"})
		for _, s := range running.Services {
			w.records[s.Name], w.earlier[s.Digest()] = stack.Record{Spec: s, Digest: s.Digest()}, s
			w.instances[w.create(s, Step{}, Slot{Index: 1})].Phase = stack.PhaseRunning
		}
		for _, test := range []struct {
			name string
			in   input
		}{{"new", input{Desired: Desired{Wanted: running}}}, {"unchanged", w.input(running, Options{})}, {"edited", w.input(chain("2"), Options{})}} {
			b.Run(fmt.Sprint(size, "/", test.name), func(b *testing.B) {
				for b.Loop() {
					planned(test.in)
				}
			})
		}
	}
}
