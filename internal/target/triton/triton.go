// Package triton is the target for a Triton data centre. It observes machines through CloudAPI, changes them
// through the Docker endpoint, and leaves rollouts and probes to the local target.
package triton

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"reflect"
	"slices"
	"strconv"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/local"
	"tutti/internal/target/local/driver"
	"tutti/internal/target/triton/cloudapi"
)

// Type describes this target to the engine.
var Type = target.Type{Name: string(stack.Triton), Open: Open, Discover: Discover}

// Target implements target.Target, target.Poller and target.Enclosing.
type Target struct {
	// Target does whatever needs no more than a driver.
	target.Target
	stack    string
	view     *target.View
	machines *machines
}

// Open returns the target for one stack. It observes nothing before the first Refresh.
func Open(options target.Options) (target.Target, error) {
	if stack.Value(options.Connection).Triton == nil {
		return nil, errors.New("a stack on Triton needs a data centre")
	}
	d, err := newMachines(options)
	if err != nil {
		return nil, err
	}
	rollouts, err := local.OpenOver(options, func(sink driver.Sink) driver.Driver {
		d.sink = sink
		return d
	})
	if err != nil {
		return nil, err
	}
	go d.watch()
	return &Target{rollouts, options.Stack, options.View, d}, nil
}

// Hurry implements target.Poller.
func (t *Target) Hurry() (relax func()) { return t.machines.Hurry() }

// NoLogs implements target.Mute.
func (t *Target) NoLogs() error { return t.machines.reach().noEngine }

// Connect takes up the keys of the command at hand. One that names no Docker endpoint leaves the last in place.
func (t *Target) Connect(ctx context.Context, connection target.Connection) error {
	if connection.Triton == nil {
		return stack.Invalidf("the stack %s is on Triton, and not on a Docker engine", t.stack)
	}
	last := t.machines.reach()
	if connection.Host == "" {
		at := connection.Triton
		connection = last.connection
		connection.Triton = at
	}
	if reflect.DeepEqual(connection, last.connection) && (last.engine != nil || connection.Host == "") {
		return nil
	}
	next := newAccess(connection, t.stack)
	t.machines.mu.Lock()
	busy := t.machines.pace.hurried > 0
	t.machines.mu.Unlock()
	if busy { // a wrong key must not blind a running operation
		if err := next.cloud.Check(ctx); err != nil {
			next.Close()
			return err
		}
	}
	t.machines.access.Swap(next).Close()
	return nil
}

// Place implements target.Target. Each machine has its own address, and there is no network to make.
func (t *Target) Place(ctx context.Context, wanted *stack.Stack, options target.PlaceOptions) (notices []stack.Notice, err error) {
	for _, name := range wanted.Names() {
		service := wanted.Services[name]
		service.Networks = maps.Clone(service.Networks)
		maps.DeleteFunc(service.Networks, func(_ string, network types.NetworkConfig) bool { return !bool(network.External) })
		engine := t.machines.reach().engine
		if engine == nil || service.Kind() != stack.Container || options.Lenient {
			continue
		}
		paths, err := engine.ImageVolumes(ctx, service)
		if err != nil {
			return nil, err
		}
		for _, path := range paths {
			notices = append(notices, stack.Notice{Service: name, Message: "its image's volume " + path + " " + partOfMachine})
		}
	}
	return notices, nil
}

// Addresses implements target.Target, with those of the first replica that runs.
func (t *Target) Addresses(service string) map[string]stack.Address {
	addresses, replicas := map[string]stack.Address{}, t.view.Replicas(service)
	if n := slices.IndexFunc(replicas, stack.Instance.Live); n >= 0 {
		m := t.machines.sight(replicas[n].ID).member
		for name, port := range m.tags.Endpoints {
			protocol := stack.TCP
			if slices.Contains(m.tags.HTTP, name) {
				protocol = stack.HTTP
			}
			if m.address() != "" && name != "" {
				addresses[name] = stack.Address{URL: string(protocol) + "://" + net.JoinHostPort(m.address(), strconv.Itoa(port)), Host: m.address(), Port: port}
			}
		}
	}
	return addresses
}

// Impaired implements target.Target.
func (t *Target) Impaired(service string) string {
	for _, replica := range t.view.Replicas(service) {
		for _, id := range replica.Linked {
			if _, exists := t.view.Get(id); !exists && replica.Live() {
				return "a machine that it is linked to is gone; `tutti up` links it anew"
			}
		}
	}
	return ""
}

// ResolveImage implements target.Target.
func (t *Target) ResolveImage(ctx context.Context, project stack.Project, service *stack.Service, options target.ImageOptions) (string, error) {
	a := t.machines.reach()
	if a.engine == nil {
		return "", a.noEngine
	}
	return a.engine.ResolveImage(ctx, project, service, options)
}

// Survey implements target.Target.
func (t *Target) Survey(ctx context.Context, wanted *stack.Stack) (survey plan.Survey, err error) {
	a := t.machines.reach()
	if a.engine == nil {
		return survey, a.noEngine
	}
	if err := a.engine.Ping(ctx); err != nil {
		return survey, err
	}
	if _, survey.Volumes, err = a.engine.Resources(ctx, wanted); err != nil {
		return survey, err
	}
	survey.Foreign = map[string][]stack.Change{}
	for _, instance := range t.view.All() {
		service := wanted.Services[instance.Service]
		if instance.Digest != "" || instance.OneOff || instance.Broken || service == nil || service.ImageID == "" {
			continue
		}
		c := driver.Creation{Project: wanted.Project, Service: service, Index: instance.Index, Peers: t.view.Replicas}
		if _, err := a.engine.Inspect(ctx, cloudapi.ContainerID(instance.ID)); err != nil {
			return survey, err
		}
		if survey.Foreign[instance.ID], err = a.engine.Compare(ctx, asContainer(instance), c); err != nil {
			return survey, err
		}
	}
	return survey, nil
}

// Provision implements target.Target. After Place, a plan has only volumes to make.
func (t *Target) Provision(ctx context.Context, wanted *stack.Stack, step plan.ResourceStep, _ target.Reporter) error {
	a := t.machines.reach()
	if a.engine == nil {
		return a.noEngine
	}
	return a.engine.CreateVolume(ctx, step.Key, wanted.Services[step.User].Volumes[step.Key])
}

// Stage implements target.Target. What is linked to other machines has to wait for them.
func (t *Target) Stage(ctx context.Context, change target.Change) (plan.Step, error) {
	if err := t.guardData(ctx, change.Step); err != nil || len(change.Service.Dependencies()) > 0 {
		return change.Step, err
	}
	return t.Target.Stage(ctx, change)
}

// Apply implements target.Target.
func (t *Target) Apply(ctx context.Context, change target.Change) ([]string, error) {
	if err := t.guardData(ctx, change.Step); err != nil {
		return nil, err
	}
	change.Grace = cmp.Or(change.Grace, new(change.Service.StopGrace()))
	return t.Target.Apply(ctx, change)
}

// Stop implements target.Target. A machine does not keep its service's grace period, so each stop says it.
func (t *Target) Stop(ctx context.Context, removal target.Removal) error {
	removal.Grace = cmp.Or(removal.Grace, new(removal.Service.StopGrace()))
	return t.Target.Stop(ctx, removal)
}

// Remove implements target.Target.
func (t *Target) Remove(ctx context.Context, removal target.Removal) error {
	removal.Grace = cmp.Or(removal.Grace, new(removal.Service.StopGrace()))
	return t.Target.Remove(ctx, removal)
}

// HostRoute implements target.Target.
func (t *Target) HostRoute(context.Context) (target.HostRoute, error) {
	return target.HostRoute{Refusal: "machines on Triton cannot reach that; run both as services of this stack"}, nil
}
