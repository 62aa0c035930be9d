package plan

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
)

// world is a model of a machine and of the core that carries out plans on it, one effect at a time.
type world struct {
	instances map[string]*stack.Instance
	records   map[string]stack.Record
	earlier   map[string]*stack.Service
	found     Observation
	clock     int64
	// fuel is how many more effects happen before the daemon is killed.
	fuel int
}

func newWorld() *world {
	return &world{
		instances: map[string]*stack.Instance{}, records: map[string]stack.Record{}, earlier: map[string]*stack.Service{},
		found: Observation{Networks: map[string]Resource{}, Volumes: map[string]Resource{}},
	}
}

func (w *world) now() time.Time {
	w.clock++
	return time.Unix(w.clock, 0)
}

func (w *world) newID(prefix string) string { return fmt.Sprint(prefix, w.now().Unix()) }

func (w *world) observe() (all []stack.Instance) {
	for _, instance := range w.instances {
		all = append(all, *instance)
	}
	slices.SortFunc(all, stack.CompareInstances)
	return all
}

func (w *world) replicas(service string) []stack.Instance {
	return stack.Replicas(w.observe())[service]
}

// first is a service's first replica, to be tampered with.
func (w *world) first(service string) *stack.Instance { return w.instances[w.replicas(service)[0].ID] }

func (w *world) input(wanted *stack.Stack, options Options) input {
	return input{Desired{Wanted: wanted, Options: options}, Observed{Records: w.records, Instances: w.observe(), Earlier: w.earlier, Observation: w.found}}
}

func (w *world) plan(wanted *stack.Stack, options Options) Plan {
	return planned(w.input(wanted, options))
}

func (w *world) up(wanted *stack.Stack, options Options) *world {
	w.upFor(math.MaxInt, wanted, options)
	return w
}

// upFor plans, stores the intent, and carries out at most fuel effects.
func (w *world) upFor(fuel int, wanted *stack.Stack, options Options) {
	p := w.plan(wanted, options)
	w.fuel = fuel
	steps, in := map[string]Step{}, w.input(wanted, options)
	w.records = Intent(in.Desired, in.Observed, p)
	for _, step := range p.All() {
		if steps[step.Service] = step; step.Action != Remove {
			w.earlier[wanted.Services[step.Service].Digest()] = wanted.Services[step.Service]
		}
	}
	for _, step := range p.Resources {
		w.effect(func() { w.provision(wanted.Services[step.User], step) })
	}
	for _, step := range p.Steps {
		if step.Action == Remove {
			w.remove(step.Surplus)
			w.effect(func() { delete(w.records, step.Service) })
		}
	}
	specs := maps.Clone(wanted.Services)
	for _, step := range p.Steps {
		if step.Bystander != nil {
			specs[step.Service], steps[step.Service] = step.Bystander, step
		}
	}
	order, _ := stack.Order(slices.Sorted(maps.Keys(specs)), func(name string) []string { return specs[name].Dependencies() })
	for _, name := range order {
		w.carryOut(specs[name], steps[name])
	}
}

func (w *world) effect(do func()) {
	if w.fuel > 0 {
		w.fuel--
		do()
	}
}

func (w *world) provision(user *stack.Service, step ResourceStep) {
	if step.Kind == Volume {
		w.found.Volumes[step.Name] = Resource{Owned: true, Digest: stack.DigestOf(user.Volumes[step.Key])}
	} else {
		w.found.Networks[step.Name] = Resource{ID: w.newID("net"), Owned: true, Digest: stack.DigestOf(user.Networks[step.Key])}
	}
}

func (w *world) remove(ids []string) {
	for _, id := range ids {
		w.effect(func() { stop(w.instances[id]) })
		w.effect(func() { delete(w.instances, id) })
	}
}

func stop(i *stack.Instance) { i.Phase, i.Stopped = stack.PhaseExited, true }

func (w *world) carryOut(service *stack.Service, step Step) {
	w.remove(step.Surplus)
	for _, slot := range step.Slots {
		if slot.Keep == "" {
			w.effect(func() { slot.Keep = w.create(service, step, slot) })
		}
		if !step.Rollout.StartFirst {
			w.remove(slot.Retire)
		}
		if slot.Stop {
			w.effect(func() { stop(w.instances[slot.Keep]) })
		}
		if slot.Start {
			w.effect(func() {
				i := w.instances[slot.Keep]
				i.Phase, i.Stopped, i.ExitCode, i.StartedAt = stack.PhaseRunning, false, 0, w.now()
			})
		}
		if step.Rollout.StartFirst {
			w.remove(slot.Retire)
		}
		w.effect(func() { w.instances[slot.Keep].Unfinished = false })
	}
	record := w.records[service.Name]
	w.effect(func() { record.Pending = false })
	for _, replica := range w.replicas(service.Name) {
		if service.IsJob() && replica.Phase == stack.PhaseRunning && len(step.Slots) > 0 {
			w.effect(func() { w.instances[replica.ID].Phase = stack.PhaseExited })
		}
	}
	if service.IsJob() && step.Starts() {
		w.effect(func() { record.Completed = cmp.Or(record.Digest, "unknown") })
	}
	w.records[service.Name] = record
}

func (w *world) create(service *stack.Service, step Step, slot Slot) string {
	i := &stack.Instance{
		ID: w.newID("i"), Name: fmt.Sprint(service.Name, "-", slot.Index), Service: service.Name, Index: slot.Index, Kind: service.Kind(),
		Digest: service.Digest(), Phase: stack.PhaseCreated, CreatedAt: w.now(), Unfinished: len(slot.Retire) > 0, Networks: map[string]string{},
	}
	for network := range maps.Values(service.Networks) {
		i.Networks[network.Name], i.Attached = w.found.Networks[network.Name].ID, map[string]string{i.ID: network.Name}
	}
	for _, host := range service.Hosts() {
		i.Hosts = append(i.Hosts, w.first(host).ID)
	}
	i.Joined, i.Command = i.Hosts, service.Compose.Command
	for _, volume := range service.Compose.Volumes {
		mount := stack.Mount{Source: cmp.Or(service.SourceAt(volume.Target), w.newID("vol")), Target: volume.Target, Volume: true, Anonymous: volume.Source == ""}
		if len(slot.Retire) > 0 && !step.RenewVolumes {
			for _, old := range w.instances[slot.Retire[len(slot.Retire)-1]].Mounts {
				if old.Target == mount.Target && service.Inherits(old) {
					mount = old
				}
			}
		}
		i.Mounts = append(i.Mounts, mount)
	}
	w.instances[i.ID] = i
	return i.ID
}

// trait changes a service under construction.
type trait func(*stack.Service)

func service(name string, traits ...trait) *stack.Service {
	s := &stack.Service{Name: name, Image: "img", ImageID: "sha256:1"}
	s.Compose.Environment, s.Compose.DependsOn = types.MappingWithEquals{}, types.DependsOnConfig{}
	for _, apply := range traits {
		apply(s)
	}
	return s
}

func stackOf(services ...*stack.Service) *stack.Stack {
	s := &stack.Stack{Project: stack.Project{Name: "shop"}, Services: map[string]*stack.Service{}}
	for _, service := range services {
		s.Services[service.Name] = service
	}
	return s
}

func env(key, value string) trait {
	return func(s *stack.Service) { s.Compose.Environment[key] = &value }
}
func replicas(n int) trait         { return func(s *stack.Service) { s.Compose.Scale = &n } }
func job(mode stack.JobMode) trait { return func(s *stack.Service) { s.Tutti.Job = mode } }
func onHost(s *stack.Service)      { s.Tutti.Process = &stack.HostCommand{Command: []string{"run"}} }
func hooked(s *stack.Service)      { s.Compose.PostStart = []types.ServiceHook{{Command: []string{"hook"}}} }

func startFirst(s *stack.Service) {
	s.Compose.Deploy = &types.DeployConfig{UpdateConfig: &types.UpdateConfig{Order: "start-first"}}
}

func after(dependency string, restart bool) trait {
	return func(s *stack.Service) { s.Compose.DependsOn[dependency] = types.ServiceDependency{Restart: restart} }
}

func inside(host string) trait {
	return func(s *stack.Service) {
		s.Compose.NetworkMode = types.ServicePrefix + host
		after(host, true)(s)
	}
}

func network(driver string) trait {
	return func(s *stack.Service) {
		s.Compose.Networks = map[string]*types.ServiceNetworkConfig{"default": nil}
		s.Networks = map[string]types.NetworkConfig{"default": {Name: "net", Driver: driver}}
	}
}

// volume mounts a volume at /data. With no name, it is anonymous.
func volume(name, driver string) trait {
	return func(s *stack.Service) {
		s.Compose.Volumes = []types.ServiceVolumeConfig{{Type: types.VolumeTypeVolume, Source: name, Target: "/data"}}
		if name != "" {
			s.Volumes = map[string]types.VolumeConfig{name: {Name: name, Driver: driver}}
		}
	}
}

func planned(in input) Plan { return Make(in.Desired, in.Observed) }

func existing(goal Goal, in input, named ...string) Plan {
	in.Goal, in.Named = goal, named
	return planned(in)
}
