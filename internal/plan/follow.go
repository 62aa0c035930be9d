package plan

import (
	"cmp"
	"slices"
	"strings"

	"tutti/internal/stack"
	"tutti/internal/text"
)

// A running service follows another if it lives in that one's namespaces, or may hold its address. So a step can
// concern services that have not changed, and that the command has not selected.

// move is what a step does to the addresses behind a service's name.
type move int

const (
	stays move = iota
	// mayMove is for a container that starts again: the engine often hands it the same address.
	mayMove
	// shrinks takes some addresses away. That matters to a proxy, which goes through all of them.
	shrinks
	moves
)

// HoldsAddress is the reason for restarting a caller of a service.
func HoldsAddress(callee string) string { return "it may hold an old address of " + callee }

// LostNamespace is the reason for restarting what lives in another service's namespaces.
func LostNamespace(host string) string { return "it has to join the new namespaces of " + host }

// bystanders returns the specs that the unselected services run with. One with a step of its own pending is left to that.
func (p *planner) bystanders() map[string]*stack.Service {
	specs := map[string]*stack.Service{}
	for _, name := range p.Wanted.Unselected {
		record, running := p.Records[name], slices.IndexFunc(p.replicas[name], stack.Instance.Live)
		if running < 0 || record.Spec == nil || record.Intercept != nil || record.Spec.IsJob() || record.Spec.Kind() != stack.Container {
			continue
		}
		if spec := cmp.Or(p.Earlier[p.replicas[name][running].Digest], record.Spec); !spec.Incomplete() && (!record.Pending || record.Failure != nil) {
			specs[name] = spec
		}
	}
	return specs
}

// planBystander changes nothing of an unselected service but the instances whose host is replaced.
func (p *planner) planBystander(service *stack.Service) Step {
	step := Step{Service: service.Name, Bystander: service, Rollout: paceOf(service)}
	why := cause{action: Keep, reason: "nothing changed"}
	for _, instance := range p.replicas[service.Name] {
		slot := Slot{Index: instance.Index, Keep: instance.ID}
		switch {
		case p.Cluster != nil, !instance.Live():
			continue
		case len(service.Hosts()) > 0 && slices.ContainsFunc(instance.Joined, func(host string) bool { return p.retired[host] || !p.exists(service.Hosts(), host) }):
			slot.Keep, slot.Retire, slot.Start, p.retired[instance.ID] = "", []string{instance.ID}, !p.NoStart, true
			why.consider(cause{action: Replace, reason: hostReplaced})
		case p.lostHost(service, instance) != "" && !p.NoStart:
			slot.Stop, slot.Start = true, true
			why.consider(cause{action: Restart, reason: LostNamespace(p.lostHost(service, instance))})
		}
		step.Slots = append(step.Slots, slot)
	}
	step.Action, step.Reason = why.action, why.reason
	p.assess(&step, service)
	return step
}

// lostHost names the service whose namespace a running instance has lost or is about to lose, or returns "".
func (p *planner) lostHost(service *stack.Service, instance stack.Instance) string {
	for _, name := range service.NamespaceHosts() {
		for _, host := range p.replicas[name] {
			if slices.Contains(instance.Joined, host.ID) && (p.started[host.ID] || host.RestartedSince(instance)) {
				return name
			}
		}
	}
	return ""
}

// follow notes whom a service's step has to come after. Where it is sure that the service restarts for that, the
// step says so. Even then it has no slot to show for it, since the addresses that there are at its turn decide.
func (p *planner) follow(step *Step, service *stack.Service, callees []string) {
	if step.Bystander != nil && step.Starts() {
		step.Follows = service.NamespaceHosts()
	}
	if p.NoStart || service.IsJob() || step.Intercepted {
		return
	}
	staying := slices.DeleteFunc(slices.Clone(p.replicas[service.Name]), func(i stack.Instance) bool {
		return !i.Live() || i.Phase == stack.PhasePaused || p.retired[i.ID] || p.started[i.ID] // a pause is not ended unasked
	})
	if p.Cluster != nil {
		p.followOnCluster(step, service, callees, len(staying) > 0)
		return
	}
	reloads := len(staying) > 0 && staying[0].RunsNginx()
	expect := func(reason string) {
		if len(staying) > 0 && step.Action == Keep {
			step.Action, step.Reason, p.expected[service.Name] = Restart, reason, true
			if len(staying) == 1 {
				step.Downtime = downUntilReady
			}
		}
	}
	for _, callee := range callees {
		move := p.moves[callee]
		stale := slices.ContainsFunc(staying, func(i stack.Instance) bool { return slices.Contains(p.Stale[i.ID], callee) })
		sure := stale || move == moves || move == shrinks && p.isProxy(service)
		switch {
		case move == stays && !stale, len(staying) == 0 && !step.Starts():
			continue
		case reloads:
			if sure {
				p.plan.Notices = append(p.plan.Notices, stack.Notice{Service: service.Name, Message: "its nginx is reloaded, since the addresses of " + callee + " change"})
			}
			// The callee's own step reloads it. One that waits for that step anyway restarts if no nginx was found in it.
			if _, waits := service.Compose.DependsOn[callee]; !waits && !step.Starts() {
				continue
			}
		case sure:
			expect(HoldsAddress(callee))
		case len(staying) > 0 && move == mayMove:
			p.mayRestart[callee] = append(p.mayRestart[callee], service.Name)
		}
		step.Follows = append(step.Follows, callee)
	}
	for _, name := range service.Dependencies() {
		shares := slices.Contains(service.NamespaceHosts(), name)
		if p.restless[name] && (shares || service.Compose.DependsOn[name].Restart && step.Bystander == nil) {
			if step.Follows = append(step.Follows, name); p.expected[name] {
				expect(RestartsWith(name))
			}
		}
	}
	slices.Sort(step.Follows)
	step.Follows = slices.Compact(step.Follows)
	p.restless[service.Name] = len(staying) > 0 && len(step.Follows) > 0
}

// RestartsWith is the reason for restarting a service that asks for it in depends_on.
func RestartsWith(dependency string) string { return "it restarts with " + dependency }

// followOnCluster replaces a caller's pods, by its own strategy.
func (p *planner) followOnCluster(step *Step, service *stack.Service, callees []string, runs bool) {
	for _, callee := range callees {
		move := p.moves[callee]
		if p.Records[service.Name].Pending && p.Records[callee].Spec.Headless() && p.olderThan(service.Name, callee) {
			move = moves // an operation has ended between the two
		}
		switch {
		case move == stays, move == shrinks && !p.isProxy(service), !runs && step.Order.Empty():
			continue
		case p.Cluster.InRepository:
			p.plan.Notices = append(p.plan.Notices, stack.Notice{Service: service.Name,
				Message: HoldsAddress(callee) + "; list the ports of " + callee + " under `expose`, which gives it an address that lasts"})
			continue
		case runs && !replacesPods(*step) && stack.Value(cmp.Or(step.Order.Replicas, new(1))) > 0:
			if step.Order.Renew, step.Order.EndsPods = true, true; step.Action == Keep {
				step.Action, step.Reason = Restart, HoldsAddress(callee)+"; `expose` would give "+callee+" one that lasts"
			}
		}
		step.Follows = append(step.Follows, callee)
	}
}

// olderThan reports whether a service has a running instance from before one of another's.
func (p *planner) olderThan(service, other string) bool {
	return slices.ContainsFunc(p.replicas[service], func(own stack.Instance) bool {
		return slices.ContainsFunc(p.replicas[other], func(i stack.Instance) bool { return own.Live() && i.Live() && own.StartedAt.Before(i.CreatedAt) })
	})
}

func replacesPods(step Step) bool {
	return step.Order.Renew || step.Order.EndsPods && step.Action != Scale
}

// noteMove records what a step means for those who follow the service.
func (p *planner) noteMove(step Step, service *stack.Service) {
	name, replicas := service.Name, p.replicas[service.Name]
	live := func(id string) bool {
		return slices.ContainsFunc(replicas, func(i stack.Instance) bool { return i.ID == id && i.Live() })
	}
	starts := func(slot Slot) bool { return slot.Start }
	switch before := p.Records[name]; {
	case service.Replicas() == 0 || p.NoStart:
	case p.Cluster != nil:
		resumes := !slices.ContainsFunc(replicas, stack.Instance.Live) && before.Digest != "" && stack.Value(step.Order.Replicas) > 0
		switch {
		case step.Order.Empty(), !service.Headless() && !before.Spec.Headless():
		case replacesPods(step), len(step.Order.Delete) > 0, resumes:
			p.moves[name] = moves
		case step.Order.EndsPods:
			p.moves[name] = shrinks
		}
	case p.isDone(name):
	case service.Relayed && stack.Value(before.Spec).Relayed && !p.Unrelayed[name] && slices.ContainsFunc(replicas, stack.Instance.Live):
	case step.Rollout.StartFirst && slices.ContainsFunc(step.Slots, func(slot Slot) bool { return slot.Start && slices.ContainsFunc(slot.Retire, live) }):
		p.moves[name] = moves
	case slices.ContainsFunc(step.Surplus, live):
		p.moves[name] = shrinks
	case p.restless[name], p.Unrelayed[name], slices.ContainsFunc(step.Slots, starts) && (len(replicas) > 0 || before.Digest != "") && step.Action != Scale:
		p.moves[name] = mayMove
	}
}

// warnOfRestarts adds to a step the callers that it may turn out to restart.
func (p *planner) warnOfRestarts(step *Step) {
	callers := p.mayRestart[step.Service]
	if step.KeepsAddress = len(callers) > 0; step.KeepsAddress && step.Action != Keep {
		step.Downtime = strings.TrimPrefix(step.Downtime+"; if it comes back at another address, that restarts "+text.List(callers), "; ")
	}
}
