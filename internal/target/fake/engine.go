package fake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"tutti/internal/host/background"
	"tutti/internal/parallel"
	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// Engine is a target that is told what to do with each instance, as Docker is.
type Engine struct{ *Target }

// Engine opens the world for a daemon, which is killed when alive ends.
func (w *World) Engine(alive context.Context, options target.Options) *Engine {
	return &Engine{w.connect(alive, options)}
}

// Observe implements target.Target. An instance with no digest is another tool's.
func (e *Engine) Observe(ctx context.Context, wanted *stack.Stack) (plan.Observation, error) {
	found := plan.Observation{Networks: map[string]plan.Resource{}, Volumes: map[string]plan.Resource{}, Foreign: map[string][]stack.Change{}}
	return found, e.ask(ctx, func(w *World) error {
		for name, id := range w.Networks {
			found.Networks[name] = plan.Resource{ID: id, Owned: true}
		}
		for name := range w.Volumes {
			found.Volumes[name] = plan.Resource{Owned: true}
		}
		for id, i := range w.Instances {
			if service := wanted.Services[i.Service]; i.Digest == "" && service != nil {
				if found.Foreign[id] = nil; i.Spec.Digest() != service.Digest() {
					found.Foreign[id] = stack.Diff(i.Spec, service)
				}
			}
		}
		return nil
	})
}

// Describe implements target.Describer.
func (e *Engine) Describe(ctx context.Context, project stack.Project) (*stack.Stack, []stack.Notice, error) {
	described := &stack.Stack{Project: project, Services: map[string]*stack.Service{}}
	return described, nil, e.ask(ctx, func(w *World) error {
		for _, i := range w.Instances {
			replicas := w.Replicas(i.Service)
			described.Services[i.Service] = replicas[0].Spec.WithReplicas(len(replicas))
		}
		return nil
	})
}

// Precreate implements target.Precreator.
func (e *Engine) Precreate(ctx context.Context, change target.Change) (plan.Step, error) {
	step := change.Step
	step.Slots = slices.Clone(step.Slots)
	return step, parallel.Range(len(step.Slots), func(n int) error { return e.create(ctx, change, &step.Slots[n]) })
}

// Apply implements target.Target. Slots that disturb nothing go first, and the others in turns.
func (e *Engine) Apply(ctx context.Context, change target.Change) (ids []string, err error) {
	slots, policy := slices.Clone(change.Step.Slots), change.Step.Rollout
	var calm, turns []*plan.Slot
	for n, slot := range slots {
		if slot.Stop || slices.ContainsFunc(slot.Retire, e.live) {
			turns = append(turns, &slots[n])
		} else {
			calm = append(calm, &slots[n])
		}
	}
	if err = parallel.Each(change.Step.Surplus, func(id string) error { return e.remove(ctx, id) }); err == nil {
		err = parallel.Each(calm, func(slot *plan.Slot) error { return e.fill(ctx, change, slot, false) })
	}
	for len(turns) > 0 && err == nil {
		turn := turns[:min(cmp.Or(policy.Parallelism, len(turns)), len(turns))]
		turns = turns[len(turn):]
		err = parallel.Each(turn, func(slot *plan.Slot) error {
			startFirst := policy.StartFirst && !slot.Stop && (slot.Start || e.live(slot.Keep))
			if err := e.fill(ctx, change, slot, startFirst); err != nil || startFirst || !slot.Start || len(turns) == 0 && policy.Monitor == 0 {
				return err
			}
			return change.Await(ctx, slot.Keep, policy.Monitor)
		})
		if len(turns) > 0 && err == nil {
			err = background.Sleep(ctx, policy.Delay)
		}
	}
	for _, slot := range slots {
		ids = append(ids, slot.Keep)
	}
	return ids, err
}

func (e *Engine) live(id string) bool {
	instance, _ := e.view.Get(id)
	return instance.Live()
}

// fill takes one slot through its moves.
func (e *Engine) fill(ctx context.Context, change target.Change, slot *plan.Slot, startFirst bool) error {
	if err := e.create(ctx, change, slot); err != nil {
		return err
	}
	if startFirst {
		err := e.start(ctx, slot)
		if err == nil {
			err = change.Await(ctx, slot.Keep, change.Step.Rollout.Monitor)
		}
		if err != nil {
			return errors.Join(err, e.stop(context.WithoutCancel(ctx), slot.Keep))
		}
	}
	err := parallel.Each(slot.Retire, func(id string) error { return e.remove(ctx, id) })
	if err == nil && slot.Stop {
		err = e.stop(ctx, slot.Keep)
	}
	if kept, _ := e.view.Get(slot.Keep); err == nil && kept.Unfinished {
		err = e.callOn(ctx, Rename, kept.ID, func(w *World, i *Instance) error {
			if holder := w.named(i.Name); holder != nil && holder != i {
				return fmt.Errorf("the name %s is taken", i.Name)
			}
			i.key, i.Unfinished = i.Name, false
			return nil
		})
	}
	if err != nil || startFirst {
		return err
	}
	return e.start(ctx, slot)
}

func (w *World) named(key string) *Instance {
	for _, i := range w.Instances {
		if i.key == key {
			return i
		}
	}
	return nil
}

// create gives a replacement a passing name, and its predecessor's anonymous volumes.
func (e *Engine) create(ctx context.Context, change target.Change, slot *plan.Slot) error {
	spec, name := change.Service, change.Project.InstanceName(change.Service, slot.Index)
	if slot.Adopt { // which a real target only notes
		return e.until(ctx, spec.Name, func(w *World) bool {
			if i := w.Instances[slot.Keep]; i != nil {
				i.Digest = change.Step.Digest
			}
			return true
		})
	} else if slot.Keep != "" {
		return nil
	}
	key, inherited := name, map[string]string{}
	for _, id := range slot.Retire {
		predecessor, _ := e.view.Get(id)
		key = id + "_" + name
		for _, mount := range predecessor.Mounts {
			if spec.Inherits(mount) && !change.Step.RenewVolumes {
				inherited[mount.Target] = mount.Source
			}
		}
	}
	return e.call(ctx, Effect{Verb: Create, Name: name, Spec: spec}, func(w *World) error {
		// A killed daemon's call may have got there first.
		if holder := w.named(key); holder != nil && holder.Phase != stack.PhaseCreated {
			return fmt.Errorf("the name %s is taken", key)
		} else if holder != nil && holder.Digest == spec.Digest() {
			slot.Keep = holder.ID
			return nil
		} else if holder != nil {
			w.Delete(holder)
		}
		networks := map[string]string{}
		for _, network := range spec.Networks {
			if networks[network.Name] = w.Networks[network.Name]; networks[network.Name] == "" {
				return fmt.Errorf("there is no network %s", network.Name)
			}
		}
		i := w.add(spec, name, slot.Index)
		slot.Keep, i.key, i.Unfinished, i.Networks = i.ID, key, key != name, networks
		for _, volume := range spec.Compose.Volumes {
			source := cmp.Or(spec.SourceAt(volume.Target), inherited[volume.Target], fmt.Sprint("#", w.next()))
			w.makeVolume(source)
			i.Mounts = append(i.Mounts, stack.Mount{Source: source, Target: volume.Target, Volume: true, Anonymous: volume.Source == ""})
		}
		return nil
	})
}

func (e *Engine) start(ctx context.Context, slot *plan.Slot) (err error) {
	if slot.Start {
		err = e.callOn(ctx, Start, slot.Keep, func(w *World, i *Instance) error {
			for name, id := range i.Networks {
				if w.Networks[name] != id {
					return fmt.Errorf("its network %s is gone", name)
				}
			}
			if w.setPaused(i, false); !i.Live() {
				i.Restarts = 0
				w.start(i)
			}
			return nil
		})
	}
	if _, there := e.view.Get(slot.Keep); err == nil && !there {
		return &stack.Failure{Reason: "something else removed its instance"}
	}
	return err
}

func (e *Engine) stop(ctx context.Context, id string) error {
	seen, _ := e.view.Get(id)
	if !seen.Live() {
		return nil
	}
	if err := e.callOn(ctx, Stop, id, func(w *World, i *Instance) error { w.stop(i); return nil }); err != nil {
		return err
	}
	return e.until(ctx, seen.Service, func(w *World) bool { return w.Instances[id] == nil || !w.Instances[id].Live() })
}

func (e *Engine) remove(ctx context.Context, id string) error {
	if err := e.stop(ctx, id); err != nil {
		return err
	}
	return e.callOn(ctx, Remove, id, func(w *World, i *Instance) error {
		if i.Live() {
			return fmt.Errorf("%s is running", i.Name)
		}
		w.Delete(i)
		return nil
	})
}

// End implements target.Target.
func (e *Engine) End(ctx context.Context, removal target.Removal) error {
	if removal.Action == plan.Kill {
		return e.signal(ctx, removal)
	}
	if verb, pauses := map[plan.Action]Verb{plan.Pause: Pause, plan.Unpause: Unpause}[removal.Action]; pauses {
		return parallel.Each(removal.Instances, func(seen stack.Instance) error {
			return e.callOn(ctx, verb, seen.ID, func(w *World, i *Instance) error { w.setPaused(i, verb == Pause); return nil })
		})
	}
	if removal.Action == plan.Stop {
		return parallel.Each(removal.Instances, func(i stack.Instance) error { return e.stop(ctx, i.ID) })
	}
	err := parallel.Each(removal.Instances, func(i stack.Instance) error { return e.remove(ctx, i.ID) })
	for _, instance := range removal.Instances {
		for _, mount := range instance.Mounts {
			if err == nil && mount.Anonymous && removal.Drop.Takes(target.AnonymousVolume(mount.Source, instance.Service)) {
				err = e.removeResource(ctx, plan.Volume, mount.Source)
			}
		}
	}
	return err
}

// Divert implements target.Diverter. There is no traffic to send anywhere.
func (e *Engine) Divert(ctx context.Context, diversion target.Diversion) ([]stack.Detour, error) {
	if err := e.setDiverted(ctx, diversion.Service.Name, true); err != nil {
		return nil, err
	}
	diversion.Action = plan.Stop
	return nil, e.End(ctx, diversion.Removal)
}

// Undivert implements target.Diverter.
func (e *Engine) Undivert(ctx context.Context, service string) error {
	return e.setDiverted(ctx, service, false)
}

// setDiverted works through an outage, since the routes are on the host.
func (e *Engine) setDiverted(ctx context.Context, service string, diverted bool) error {
	e.world.Lock()
	defer e.world.Unlock()
	err := cmp.Or(ctx.Err(), e.alive.Err())
	if err == nil {
		e.world.Diverted[service] = diverted
	}
	return err
}
