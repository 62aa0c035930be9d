package local

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"

	"tutti/internal/parallel"
	"tutti/internal/stack"
)

// reloadPrefix marks a service whose callers could not be reloaded while another service was down.
const reloadPrefix = "reload/"

func leasesKey(service string) string { return leasesPrefix + service + "/" }

func (t *Target) leasesOf(service string) (leases, error) {
	stored, err := load[leases](t.notes, leasesKey(service))
	return stored[""], err
}

// changeLeases brings a service's leases up to date with the view, and then lets change, if any, work on them. relay
// is nil unless it has been looked for, and then empty if there is none.
func (t *Target) changeLeases(service string, relay *stack.Instance, change func(leases)) (leases, error) {
	if t.docker() == nil {
		return nil, nil
	}
	t.docker().Names.Lock()
	defer t.docker().Names.Unlock()
	before, err := t.leasesOf(service)
	if err != nil {
		return nil, err
	}
	holders := t.view.Replicas(service)
	relayed := t.routes.placement(service).Relayed
	t.mu.Lock()
	// One that is still on trial, or behind a relay, has no caller by name.
	holders = slices.DeleteFunc(holders, func(i stack.Instance) bool {
		leased := slices.ContainsFunc(slices.Collect(maps.Values(before)), func(l lease) bool { return l.Instance == i.ID })
		return !leased && (relayed || t.instances[i.ID] == nil || t.instances[i.ID].held)
	})
	t.mu.Unlock()
	if relay != nil {
		holders = append(holders, *relay)
	}
	now := before.observe(holders, t.view.All(), relay != nil || !relayed)
	if change != nil {
		change(now)
	}
	if len(before)+len(now) == 0 || reflect.DeepEqual(before, now) {
		return now, nil
	} else if len(now) == 0 {
		return now, t.notes.Delete(leasesKey(service))
	}
	return now, t.notes.Save(leasesKey(service), now)
}

// noteLeases stores a service's leases, and which of the instances that are about to stop have no port to call.
func (t *Target) noteLeases(service string, stopping []stack.Instance) error {
	silent := slices.DeleteFunc(slices.Clone(stopping), func(i stack.Instance) bool { return len(i.Attached) == 0 || !uncalled(i) })
	_, err := t.changeLeases(service, nil, func(l leases) {
		for address, held := range l {
			held.Uncalled = held.Uncalled || slices.ContainsFunc(silent, func(i stack.Instance) bool { return i.ID == held.Instance && i.StartedAt.Equal(held.Run) })
			l[address] = held
		}
	})
	return err
}

// named reports whether others may call the service at an address that the engine has given it.
func (r *rollout) named() bool {
	return r.docker() != nil && r.Service.Kind() == stack.Container && !r.Service.IsJob() && len(r.Service.Compose.Networks) > 0
}

// currentLeases stores where the service's name leads, and returns that.
func (r *rollout) currentLeases(ctx context.Context) (leases, error) {
	if !r.named() {
		return nil, nil
	}
	var relay *stack.Instance
	if r.Service.Relayed {
		found, err := r.docker().InspectRelay(ctx, r.Project, r.Service.Name)
		if relay = &found; err != nil {
			return nil, err
		}
	}
	return r.changeLeases(r.Service.Name, relay, func(l leases) {
		for address, held := range l {
			held.Surplus = held.Surplus || len(r.Step.Slots) > 0 && slices.Contains(r.Step.Surplus, held.Instance)
			l[address] = held
		}
	})
}

// networksOf returns those that an instance is on, by itself or through its host.
func (t *Target) networksOf(instance stack.Instance) map[string]string {
	for _, id := range instance.Joined {
		if host, ok := t.view.Get(id); ok && len(instance.Networks) == 0 {
			if networks := t.networksOf(host); len(networks) > 0 {
				return networks
			}
		}
	}
	return instance.Networks
}

// HoldsOldAddress implements target.Follower.
func (t *Target) HoldsOldAddress(instance stack.Instance, service string) (bool, error) {
	l, err := t.leasesOf(service)
	return l.heldBy(instance, t.networksOf(instance)), err
}

// staleCallers finds what an interrupted operation has left undone, and what a restart without tutti has caused.
func (t *Target) staleCallers() (map[string][]string, error) {
	stored, err := load[leases](t.notes, leasesPrefix)
	all, stale := t.view.All(), map[string][]string{}
	for _, key := range slices.Sorted(maps.Keys(stored)) {
		service := key[:len(key)-1]
		l := stored[key].observe(t.view.Replicas(service), all, false)
		if t.routes.placement(service).Relayed {
			l = stored[key]
		}
		if len(l.lost()) == 0 {
			continue
		}
		for _, instance := range all {
			if l.heldBy(instance, t.networksOf(instance)) {
				stale[instance.ID] = append(stale[instance.ID], service)
			}
		}
	}
	return stale, err
}

// neighbours lists the running containers of other services for which keep holds.
func (t *Target) neighbours(service string, keep func(caller stack.Instance, networks map[string]string) bool) []stack.Instance {
	return slices.DeleteFunc(t.view.All(), func(i stack.Instance) bool {
		return i.Kind != stack.Container || i.OneOff || i.Service == service || i.Phase != stack.PhaseRunning || i.Stopping || !keep(i, t.networksOf(i))
	})
}

// introduce has nginx learn of a new instance before the old one stops, so that it has somewhere to turn meanwhile.
func (r *rollout) introduce(ctx context.Context) {
	if !r.named() || r.Service.Relayed || !slices.ContainsFunc(r.view.Replicas(r.Service.Name), func(i stack.Instance) bool { return i.Live() && !uncalled(i) }) {
		return
	}
	proxies := r.neighbours(r.Service.Name, func(caller stack.Instance, networks map[string]string) bool {
		return caller.RunsNginx() && slices.ContainsFunc(slices.Collect(maps.Keys(r.Service.Compose.Networks)), func(key string) bool {
			_, shared := networks[r.Service.Networks[key].Name]
			return shared
		})
	})
	_ = parallel.Each(proxies, func(proxy stack.Instance) error { // the reload that follows the stop is the one that counts
		_, err := r.docker().ReloadNginx(ctx, proxy)
		return err
	})
}

// updateProxies reloads each nginx that may hold an address which the service has lost. With last, the step is over.
func (r *rollout) updateProxies(ctx context.Context, last bool) error {
	if !r.named() {
		return nil
	}
	own, err := r.currentLeases(ctx)
	if err != nil {
		return err
	}
	due, err := load[bool](r.notes, reloadPrefix)
	if slices.ContainsFunc(own.lost(), func(address string) bool { return !own[address].Done }) {
		due[r.Service.Name] = true
	}
	for _, service := range slices.Sorted(maps.Keys(due)) {
		// nginx refuses a configuration with a name that does not resolve. That service's step then tries again.
		if err = cmp.Or(err, r.notes.Save(reloadPrefix+service, true)); err != nil {
			return err
		}
		waits := r.othersDown()
		if err := r.reloadCallers(ctx, service); err == nil {
			_ = r.notes.Delete(reloadPrefix + service) // one that stays only costs another look
		} else if last && !waits && !r.othersDown() && (service == r.Service.Name || r.Step.Starts()) {
			return err
		}
	}
	return err
}

// othersDown reports whether another step has yet to start its service.
func (r *rollout) othersDown() bool {
	return slices.ContainsFunc(r.Step.Alongside, func(service string) bool {
		return service != r.Service.Name && !slices.ContainsFunc(r.view.Replicas(service), func(i stack.Instance) bool {
			return !i.Stopping && (i.Live() || i.Completed())
		})
	})
}

func (r *rollout) reloadCallers(ctx context.Context, service string) error {
	seen, err := r.leasesOf(service)
	if err != nil {
		return err
	}
	lost := slices.DeleteFunc(seen.lost(), func(address string) bool { return seen[address].Done })
	callers := r.neighbours(service, func(caller stack.Instance, networks map[string]string) bool {
		return slices.ContainsFunc(lost, func(address string) bool { return seen[address].reaches(caller, networks) })
	})
	reloaded := make([]string, len(callers))
	failure := parallel.Range(len(callers), func(i int) error {
		done, err := r.docker().ReloadNginx(ctx, callers[i])
		if err != nil && service == r.Service.Name && !r.docker().NginxMayName(ctx, callers[i], r.Service.HostNames()) {
			done, err = true, nil // its trouble is with another service
		} else if done {
			r.Progress("reloaded nginx in " + callers[i].Name)
		}
		// One that is being stopped or replaced will look the name up again anyway.
		if now, _ := r.view.Get(callers[i].ID); err != nil && now.Live() && !now.Stopping && now.StartedAt.Equal(callers[i].StartedAt) {
			return &stack.Failure{
				Reason: callers[i].Name + " may hold an old address of " + service + ", and its nginx cannot be reloaded: " + err.Error(),
				Next:   "read why in `tutti logs " + callers[i].Service + "`: nginx refuses a mistake, and the name of a stopped service; then run `tutti up`",
			}
		} else if done {
			reloaded[i] = callers[i].ID
		}
		return nil
	})
	reloaded = slices.DeleteFunc(reloaded, func(id string) bool { return id == "" })
	_, err = r.changeLeases(service, nil, func(l leases) {
		for _, address := range lost {
			if held, kept := l[address]; kept && held.Until.Equal(seen[address].Until) {
				held.Reloaded, held.Done = slices.Concat(held.Reloaded, reloaded), failure == nil
				l[address] = held
			}
		}
	})
	return cmp.Or(failure, err)
}
