package core

import (
	"cmp"
	"maps"
	"slices"

	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/text"
)

// ending is what `stop`, `kill`, `rm` or `down` acts on. The operation and its plan both start from it.
type ending struct {
	request Request
	// scope says whose data may go. It is nil unless something is removed.
	scope *scope
	// services are the ones that are meant; none means all.
	services  []string
	instances []stack.Instance
	// whole names the services of a cluster that are meant themselves, whatever instances they have.
	whole []string
	// spared names the services of other files, which are left alone.
	spared []string
}

func always(bool) bool { return true }

func (e ending) covers(service string) bool {
	return (len(e.services) == 0 || slices.Contains(e.services, service)) && !slices.Contains(e.spared, service)
}

// endsStack reports whether nothing is left of the stack but data.
func (e ending) endsStack() bool { return len(e.services)+len(e.spared) == 0 }

// noteSpared tells the user of the services that are left alone.
func (e ending) noteSpared() []stack.Notice {
	if len(e.spared) == 0 {
		return nil
	}
	return []stack.Notice{{Message: "of another file, and left as they are: " + text.List(e.spared) + "; `tutti down --remove-orphans` removes them, and keeps their data"}}
}

// among picks the instances of the services that are meant.
func (e ending) among(instances []stack.Instance) []stack.Instance {
	return slices.DeleteFunc(slices.Clone(instances), func(i stack.Instance) bool { return !e.covers(i.Service) })
}

// removing begins the ending of an `rm` or a `down`.
func (c *controller) removing(request Request, services []string) ending {
	e := ending{request: request, scope: c.scopeOf(request), services: services}
	e.spared = e.scope.spared()
	e.whole = slices.DeleteFunc(c.wholeServices(services), func(name string) bool { return !e.covers(name) })
	return e
}

// groups sorts the instances by service, without those whose runtime cannot be asked.
func (e ending) groups() map[string][]stack.Instance {
	groups := map[string][]stack.Instance{}
	for _, name := range e.whole {
		groups[name] = nil
	}
	for _, instance := range e.instances {
		if instance.Unknown == "" {
			groups[instance.Service] = append(groups[instance.Service], instance)
		}
	}
	return groups
}

func (e ending) removal(service string, records map[string]stack.Record, instances []stack.Instance) target.Removal {
	return target.Removal{Service: cmp.Or(records[service].Spec, &stack.Service{Name: service}), Instances: instances, Whole: slices.Contains(e.whole, service)}
}

// endsServices reports whether a `stop` or a `kill` is about services, and not only their present instances.
func (q Request) endsServices() bool { return q.Index == 0 && (q.Kind == Stop || isKill(q.Signal)) }

// toStop selects for `stop` and `kill`.
func (c *controller) toStop(request Request) ending {
	e := ending{request: request, services: request.Services}
	e.instances = slices.DeleteFunc(selected(c.view.All(), request.Services, request.Index), func(i stack.Instance) bool {
		return request.Kind == Kill && !i.Live() || request.Kind == Stop && i.OneOff
	})
	if request.endsServices() {
		e.whole = c.wholeServices(request.Services)
	}
	return e
}

// toRemove selects for `rm`.
func (c *controller) toRemove(request Request) ending {
	e, instances := c.removing(request, request.Services), c.view.All()
	e.instances = slices.DeleteFunc(e.among(selected(instances, request.Services, request.Index)), func(i stack.Instance) bool {
		return i.Live() && !request.StopFirst || request.Confirmed != nil && !slices.Contains(request.Confirmed.Instances, i.ID)
	})
	all, removed := stack.Replicas(instances), stack.Replicas(e.instances)
	e.whole = slices.DeleteFunc(e.whole, func(name string) bool {
		ended := request.StopFirst || stack.Value(c.view.Workload(name)).State == stack.Completed || c.record(name).Spec != nil && c.record(name).Spec.IsJob()
		return !ended || len(all[name]) == 0 || len(removed[name]) < len(all[name])
	})
	return e
}

// replaces reports whether a cluster makes new instances for those that a service loses.
func (c *controller) replaces(e ending, service string) bool {
	return c.can.Workloads && !slices.Contains(e.whole, service)
}

// toTakeDown selects for `down`, which takes the dependents of the named services too.
func (c *controller) toTakeDown(request Request) ending {
	all, names := c.view.All(), request.Services
	if len(names) > 0 {
		names = slices.Collect(maps.Keys(stack.Reach(names, dependents(c.specs(all), always))))
	}
	e := c.removing(request, names)
	e.instances = e.among(all)
	return e
}

// rest marks a service as one that the user wants not to run.
func rest(r *stack.Record) { r.Idle, r.Pending, r.Failure = true, false, nil }

// shrink makes what `rm` leaves of a service all that is wanted of it, until the next `up`.
func shrink(r *stack.Record, all, removed []stack.Instance) {
	switch left := len(all) - len(removed); {
	case len(removed) == 0:
	case left == 0:
		rest(r)
	case left < r.Spec.Replicas():
		r.Spec = r.Spec.WithReplicas(left)
	}
}
