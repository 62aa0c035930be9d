package target

import (
	"reflect"
	"slices"
	"sync"

	"tutti/internal/host/background"
	"tutti/internal/stack"
)

// View is the observed instances of one stack. A target writes it, and anyone may read it or wait on it.
type View struct {
	observer func(before, after *stack.Instance)
	changed  background.Signal

	mu        sync.Mutex
	instances map[string]stack.Instance
	services  map[string]*serviceView
	version   string
}

type serviceView struct {
	ids      map[string]bool
	workload *stack.Workload
	changed  background.Signal
}

// NewView returns an empty view. observer hears of every change, in order, with nil for an instance that was
// not there or is gone. It may add to after, but must not use the view.
func NewView(observer func(before, after *stack.Instance)) *View {
	return &View{observer: observer, instances: map[string]stack.Instance{}, services: map[string]*serviceView{}}
}

func (v *View) service(name string) *serviceView {
	if v.services[name] == nil {
		v.services[name] = &serviceView{ids: map[string]bool{}}
	}
	return v.services[name]
}

// Put adds or updates an instance.
func (v *View) Put(instance stack.Instance) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.put(instance)
}

func (v *View) put(instance stack.Instance) {
	if before, existed := v.instances[instance.ID]; existed {
		v.observer(&before, &instance)
	} else {
		v.observer(nil, &instance)
	}
	service := v.service(instance.Service)
	v.instances[instance.ID], service.ids[instance.ID] = instance, true
	service.changed.Fire()
	v.changed.Fire()
}

// Amend changes an instance's vitals, if it is still there. The observer does not hear of that.
func (v *View) Amend(id string, change func(*stack.Instance)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if instance, ok := v.instances[id]; ok {
		change(&instance)
		v.instances[id] = instance
		v.service(instance.Service).changed.Fire()
		v.changed.Fire()
	}
}

// Drop takes out an instance that is known to be gone.
func (v *View) Drop(id string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.drop(id)
}

func (v *View) drop(id string) {
	instance, existed := v.instances[id]
	if !existed {
		return
	}
	v.observer(&instance, nil)
	service := v.service(instance.Service)
	delete(v.instances, id)
	delete(service.ids, id)
	service.changed.Fire()
	v.changed.Fire()
}

// Get returns one instance.
func (v *View) Get(id string) (stack.Instance, bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	instance, ok := v.instances[id]
	return instance, ok
}

// Replicas returns a service's instances in order, without its one-offs.
func (v *View) Replicas(service string) []stack.Instance {
	v.mu.Lock()
	defer v.mu.Unlock()
	var replicas []stack.Instance
	for id := range v.service(service).ids {
		if instance := v.instances[id]; !instance.OneOff {
			replicas = append(replicas, instance)
		}
	}
	slices.SortFunc(replicas, stack.CompareInstances)
	return replicas
}

// All returns every instance in order.
func (v *View) All() []stack.Instance {
	v.mu.Lock()
	all := make([]stack.Instance, 0, len(v.instances))
	for _, instance := range v.instances {
		all = append(all, instance)
	}
	v.mu.Unlock()
	slices.SortFunc(all, stack.CompareInstances)
	return all
}

// Changed returns a channel that closes at the next change. Take it before reading.
func (v *View) Changed() <-chan struct{} { return v.changed.Wait() }

// ServiceChanged is Changed for one service.
func (v *View) ServiceChanged(service string) <-chan struct{} {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.service(service).changed.Wait()
}

// PutWorkload sets a service's workload; nil takes it out. The view keeps the value, which must not change.
func (v *View) PutWorkload(service string, workload *stack.Workload) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.putWorkload(service, workload)
}

func (v *View) putWorkload(service string, workload *stack.Workload) {
	if s := v.service(service); !reflect.DeepEqual(s.workload, workload) {
		s.workload = workload
		s.changed.Fire()
		v.changed.Fire()
	}
}

// Replace shows exactly these instances and workloads, all at one moment, so that whoever has waited for a change of
// the one finds the other changed too.
func (v *View) Replace(instances []stack.Instance, workloads map[string]*stack.Workload) {
	v.mu.Lock()
	defer v.mu.Unlock()
	present := make(map[string]bool, len(instances))
	for _, instance := range instances {
		present[instance.ID] = true
		shown, ok := v.instances[instance.ID]
		shown.Vitals = stack.Vitals{CheckFails: shown.CheckFails} // the core has added the rest
		if !ok || !reflect.DeepEqual(shown, instance) {
			v.put(instance)
		}
	}
	for id := range v.instances {
		if !present[id] {
			v.drop(id)
		}
	}
	for service := range v.services {
		v.putWorkload(service, workloads[service])
	}
	for service, workload := range workloads {
		v.putWorkload(service, workload)
	}
}

// Workload returns nil for a service that has none.
func (v *View) Workload(service string) *stack.Workload {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.service(service).workload
}

// Workloads returns them all, by service.
func (v *View) Workloads() map[string]*stack.Workload {
	v.mu.Lock()
	defer v.mu.Unlock()
	workloads := map[string]*stack.Workload{}
	for name, s := range v.services {
		if s.workload != nil {
			workloads[name] = s.workload
		}
	}
	return workloads
}

// PutVersion counts another version of the stack's shared state as a change.
func (v *View) PutVersion(version string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.version != version {
		v.version = version
		v.changed.Fire()
	}
}
