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

// Type describes this target to the core.
var Type = target.Type{Name: stack.Triton, Open: Open, Capabilities: capabilities, Discover: Discover}

func capabilities(target.Location) target.Capabilities {
	return target.Capabilities{
		AlwaysConnected: true, CopiesFiles: true, SkipsChecks: true, Backoff: stack.EngineBackoff,
		Ephemeral: "on Triton a volume with no name is part of its machine", Reachable: "machines whose state is known",
		Refusals: target.Refusals{
			Intercept: "a service on Triton cannot be intercepted, since its machines cannot reach this one",
			Pause:     "Triton cannot pause a machine; `tutti stop` keeps its disk, and `tutti start` boots it again",
			HostRoute: "machines on Triton cannot reach that; run both as services of this stack",
		},
	}
}

// rollouts is the part of the local target that needs no more than a driver.
type rollouts interface {
	target.Target
	target.Precreator
	target.Sampler
	target.Meter
	target.TaskRunner
}

// Target is one stack in one account.
type Target struct {
	rollouts
	stack    string
	view     *target.View
	machines *machines
}

var _ interface {
	rollouts
	target.Connector
	target.Describer
	target.EphemeralStorage
	target.Mute
	target.Placer
	target.Poller
	target.Router
} = (*Target)(nil)

// Open returns the target for one stack. It observes nothing before the first Refresh.
func Open(options target.Options) (target.Target, error) {
	if stack.Value(options.Connection).Triton == nil {
		return nil, errors.New("a stack on Triton needs a data centre")
	}
	d, err := newMachines(options)
	if err != nil {
		return nil, err
	}
	inner, err := local.OpenOver(options, func(sink driver.Sink) driver.Driver {
		d.sink = sink
		return d
	})
	if err != nil {
		return nil, err
	}
	go d.watch()
	return &Target{inner, options.Stack, options.View, d}, nil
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

// Place implements target.Placer. Each machine has its own address, and there is no network to make.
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

// Impaired implements target.Router.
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

// Observe implements target.Target.
func (t *Target) Observe(ctx context.Context, wanted *stack.Stack) (observation plan.Observation, err error) {
	a := t.machines.reach()
	if a.engine == nil {
		return observation, a.noEngine
	}
	if err := a.engine.Ping(ctx); err != nil {
		return observation, err
	}
	if _, observation.Volumes, err = a.engine.Resources(ctx, wanted); err != nil {
		return observation, err
	}
	observation.Foreign = map[string][]stack.Change{}
	for _, instance := range t.view.All() {
		service := wanted.Services[instance.Service]
		if instance.Digest != "" || instance.OneOff || instance.Broken || service == nil || service.ImageID == "" {
			continue
		}
		c := driver.Creation{Project: wanted.Project, Service: service, Index: instance.Index, Peers: t.view.Replicas}
		if _, err := a.engine.Inspect(ctx, cloudapi.ContainerID(instance.ID)); err != nil {
			return observation, err
		}
		if observation.Foreign[instance.ID], err = a.engine.Compare(ctx, asContainer(instance), c); err != nil {
			return observation, err
		}
	}
	return observation, nil
}

// Provision implements target.Target. After Place, a plan has only volumes to make, and volumes and images to remove.
func (t *Target) Provision(ctx context.Context, wanted *stack.Stack, step plan.ResourceStep, _ target.Reporter) error {
	a := t.machines.reach()
	if a.engine == nil {
		return a.noEngine
	}
	if step.Action == plan.Remove {
		return a.engine.RemoveItem(ctx, step)
	}
	return a.engine.CreateVolume(ctx, step.Key, wanted.Services[step.User].Volumes[step.Key])
}

// Precreate implements target.Precreator. What is linked to other machines has to wait for them.
func (t *Target) Precreate(ctx context.Context, change target.Change) (plan.Step, error) {
	if err := t.guardData(ctx, change.Step); err != nil || len(change.Service.Dependencies()) > 0 {
		return change.Step, err
	}
	return t.rollouts.Precreate(ctx, change)
}

// Apply implements target.Target.
func (t *Target) Apply(ctx context.Context, change target.Change) ([]string, error) {
	if err := t.guardData(ctx, change.Step); err != nil {
		return nil, err
	}
	change.Grace = cmp.Or(change.Grace, new(change.Service.StopGrace()))
	return t.rollouts.Apply(ctx, change)
}

// End implements target.Target. A machine does not keep its service's grace period, so each stop says it.
func (t *Target) End(ctx context.Context, removal target.Removal) error {
	removal.Grace = cmp.Or(removal.Grace, new(removal.Service.StopGrace()))
	return t.rollouts.End(ctx, removal)
}
