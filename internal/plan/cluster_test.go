package plan

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"tutti/internal/stack"
)

var clusterNames = []string{"a", "b", "c", "d"}

func drawClusterService(t *rapid.T, name string) *stack.Service {
	s := &stack.Service{Name: name, Rendering: &stack.Rendering{Objects: rapid.SampledFrom([]string{"one", "two"}).Draw(t, "objects")}}
	s.Tutti.Job = rapid.SampledFrom([]stack.JobMode{"", "", stack.JobAlways, stack.JobOnChange, stack.JobOnce}).Draw(t, "job")
	s.Rendering.Objects += string(s.Tutti.Job)
	return s.WithReplicas(rapid.IntRange(0, 3).Draw(t, "replicas"))
}

func drawCluster(t *rapid.T) input {
	in := input{Desired{Wanted: &stack.Stack{Services: map[string]*stack.Service{}}}, Observed{Records: map[string]stack.Record{}}}
	in.Cluster = &ClusterObservation{Services: map[string]WorkloadState{}}
	in.RemoveOrphans = rapid.Bool().Draw(t, "remove orphans")
	for _, name := range clusterNames {
		if rapid.Bool().Draw(t, "there") {
			earlier := drawClusterService(t, name)
			w := &stack.Workload{Service: name, Digest: earlier.Digest(), Replicas: rapid.IntRange(0, 4).Draw(t, "running")}
			if earlier.IsJob() {
				w.State = rapid.SampledFrom([]stack.State{stack.Completed, stack.Failed, stack.Starting}).Draw(t, "state")
			}
			state := WorkloadState{Workload: w, Autoscaled: !earlier.IsJob() && rapid.Bool().Draw(t, "autoscaled"), Rolls: rapid.Bool().Draw(t, "rolls")}
			if rapid.Bool().Draw(t, "drifted") {
				state.Drift, state.Tainted = []stack.Change{{Field: "x"}}, rapid.Bool().Draw(t, "tainted")
			}
			in.Cluster.Services[name] = state
			in.Records[name] = stack.Record{Spec: earlier, Digest: w.Digest, Idle: w.Replicas == 0 && rapid.Bool().Draw(t, "stopped")}
			in.Cluster.Loose = append(in.Cluster.Loose, Loose{Kind: "ConfigMap", Name: name, Users: []string{name}})
		}
		switch rapid.SampledFrom([]string{"wanted", "wanted", "unselected", "gone"}).Draw(t, "fate") {
		case "wanted":
			in.Wanted.Services[name] = drawClusterService(t, name)
		case "unselected":
			in.Wanted.Unselected = append(in.Wanted.Unselected, name)
		}
	}
	return in
}

// carryOutOnCluster does what a cluster that works, and the engine, would.
func carryOutOnCluster(in input, p Plan) {
	found := in.Cluster
	for _, step := range p.All() {
		state, service := found.Services[step.Service], in.Wanted.Services[step.Service]
		if step.Action == Remove {
			delete(found.Services, step.Service)
			continue
		}
		w, record := stack.Value(state.Workload), stack.Record{Spec: service, Digest: step.Digest}
		if step.Order.Apply {
			w.Digest, state.Drift, state.Tainted, state.Rolls = service.Digest(), nil, false, false
		}
		if step.Order.Replicas != nil {
			w.Replicas = *step.Order.Replicas
		}
		if state.Workload != nil || step.Order.Apply {
			if state.Workload = &w; service.IsJob() {
				w.State, record.Completed = stack.Completed, step.Digest
			}
		}
		found.Services[step.Service], in.Records[step.Service] = state, record
	}
	found.Loose = slices.DeleteFunc(found.Loose, func(loose Loose) bool {
		return slices.ContainsFunc(p.Resources, func(step ResourceStep) bool { return step.Name == loose.Name })
	})
}

func TestClusterPlanConverges(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		in := drawCluster(t)
		before, first := maps.Clone(in.Cluster.Services), planned(in)
		for _, step := range first.All() {
			state := before[step.Service]
			switch service := in.Wanted.Services[step.Service]; {
			case slices.Contains(in.Wanted.Unselected, step.Service), service == nil && !in.RemoveOrphans:
				t.Fatalf("%+v touches what was not asked for", step)
			case step.Action == Keep && !step.Order.Empty():
				t.Fatalf("%+v does more than it shows", step)
			case service != nil && !service.IsJob() && state.Autoscaled && state.Workload.Replicas > 0 && step.Order.Replicas != nil:
				t.Fatalf("%+v fights an autoscaler", step)
			}
		}
		for _, step := range first.Resources {
			if !slices.ContainsFunc(first.Steps, func(s Step) bool { return s.Service == step.Name && s.Action == Remove }) {
				t.Fatalf("%+v takes what a service that stays needs", step)
			}
		}
		carryOutOnCluster(in, first)
		second := planned(in)
		for _, step := range second.Steps {
			if in.Wanted.Services[step.Service].Tutti.Job != stack.JobAlways || step.Action != Run {
				t.Fatalf("after %+v there is still %+v", first.Steps, step)
			}
		}
		if len(second.Resources) > 0 {
			t.Fatalf("there is still %+v", second.Resources)
		}
	})
}

func TestARollReplacesMisfedPodsToo(t *testing.T) {
	service := &stack.Service{Name: "app"}
	for _, misfed := range []bool{false, true} {
		in := input{Desired: Desired{Wanted: &stack.Stack{Services: map[string]*stack.Service{"app": service}}}}
		in.Cluster = &ClusterObservation{Services: map[string]WorkloadState{"app": {Workload: &stack.Workload{Digest: "later", Replicas: 1}, Rolls: true, Misfed: misfed}}}
		if order := planned(in).Steps[0].Order; !order.Apply || order.Renew != misfed {
			t.Errorf("misfed: %t, order: %+v", misfed, order)
		}
	}
}
