// Package local is the target for one machine. It runs a stack as host processes and as containers on a
// Docker engine, through one driver for each, and does the probing, routing and rollouts that they lack.
package local

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/gateway"
	"tutti/internal/parallel"
	"tutti/internal/plan"
	"tutti/internal/proc"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/local/docker"
	"tutti/internal/target/local/driver"
	"tutti/internal/target/local/process"
)

// Type describes this target to the engine.
var Type = target.Type{Name: "local", Open: Open, Discover: Discover, WatchProjects: watchProjects}

// Target implements target.Target.
type Target struct {
	stack     string
	dir       string
	view      *target.View
	notes     target.Notes
	processes *process.Driver
	routes    *router
	// forgetsStarts is set where a container that has stopped no longer tells when it started.
	forgetsStarts bool

	// packing guards the copy of the program that relays run.
	packing  sync.Mutex
	bridging sync.Mutex

	lifetime context.Context
	close    func()

	mu sync.Mutex
	// containers is nil for a stack that has never needed an engine.
	containers driver.Driver
	instances  map[string]*tracked
	// memos holds what was stored of instances that have not been observed yet.
	memos       map[string]memo
	unreachable map[stack.Kind]string
	// volumes holds each replica's anonymous volumes, by their paths.
	volumes    map[string]map[string]stack.Mount
	relaysDown map[string]bool
	refreshed  bool

	// takingOver holds every Refresh back until the first has learnt what runs and what the gateway serves.
	takingOver sync.Mutex
}

// Open returns the target for one stack. It observes nothing before the first Refresh.
func Open(options target.Options) (target.Target, error) {
	t, err := open(options)
	if err != nil {
		return nil, err
	}
	return t, nil
}

// OpenOver returns the rollouts and probes of this target over another driver of containers. What asks a Docker
// engine for more than a driver has, such as images, networks and ports, is the caller's to do. The driver
// need not remember when a stopped instance started, and is closed with the target.
func OpenOver(options target.Options, containers func(driver.Sink) driver.Driver) (*Target, error) {
	options.Connection = nil
	t, err := open(options)
	if err == nil {
		t.containers, t.forgetsStarts = containers(sink{t}), true
	}
	return t, err
}

func open(options target.Options) (*Target, error) {
	t := &Target{
		stack: options.Stack, dir: options.Dir, view: options.View, notes: options.Notes,
		instances: map[string]*tracked{}, unreachable: map[stack.Kind]string{},
	}
	var err error
	if t.memos, err = load[memo](options.Notes, memoPrefix); err != nil {
		return nil, err
	}
	if t.volumes, err = load[map[string]stack.Mount](options.Notes, volumesPrefix); err != nil {
		return nil, err
	}
	if t.routes, err = newRouter(gateway.NewClient(options.Dir), options.Notes, t.backends); err != nil {
		return nil, err
	}
	if options.Connection != nil {
		if t.containers, err = docker.New(*options.Connection, t.stack, sink{t}); err != nil {
			return nil, err
		}
	}
	t.processes = process.New(options.Dir, sink{t}, options.Env, t.routes.reserved)
	t.lifetime, t.close = context.WithCancel(context.Background())
	return t, nil
}

// Connect implements target.Target.
func (t *Target) Connect(ctx context.Context, connection target.Connection) error {
	if t.driver(stack.Container) != nil {
		return nil
	}
	containers, err := docker.New(connection, t.stack, sink{t})
	if err != nil {
		return err
	}
	err = containers.Ping(ctx)
	t.mu.Lock()
	defer t.mu.Unlock()
	if err != nil || t.containers != nil {
		containers.Close()
		return err
	}
	t.containers = containers
	return nil
}

func (t *Target) driver(kind stack.Kind) driver.Driver {
	if kind == stack.Process {
		return t.processes
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.containers
}

// docker is nil unless a Docker engine runs the containers.
func (t *Target) docker() *docker.Driver {
	engine, _ := t.driver(stack.Container).(*docker.Driver)
	return engine
}

// Refresh implements target.Target.
func (t *Target) Refresh(ctx context.Context) error {
	err := t.processes.Refresh(ctx)
	if containers := t.driver(stack.Container); containers != nil {
		err = errors.Join(err, containers.Refresh(ctx))
	}
	if err == nil {
		err = t.refreshRelays(ctx)
	}
	if err != nil {
		return err
	}
	t.takingOver.Lock()
	defer t.takingOver.Unlock()
	t.mu.Lock()
	first, gone := !t.refreshed, t.memos
	t.refreshed, t.memos = true, nil
	instances := slices.Collect(maps.Values(t.instances))
	t.mu.Unlock()
	if !first {
		return nil
	}
	for id := range gone {
		t.forget(id)
	}
	// What was already running when this target opened is not "starting" just because no one has asked it yet.
	patience, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	for _, instance := range instances {
		select {
		case <-instance.judged:
		case <-patience.Done():
		}
	}
	t.routes.start(t.lifetime)
	return t.dropCutOffRelays(ctx)
}

// Review implements target.Target.
func (t *Target) Review(wanted *stack.Stack) []stack.Notice {
	var notices []stack.Notice
	for _, name := range wanted.Names() {
		service := wanted.Services[name]
		refuse := func(field, message string) {
			notices = append(notices, stack.Notice{Service: name, Field: field, Message: message, Fatal: true})
		}
		switch {
		case service.IsChart():
			refuse("provider.type", "a chart needs a cluster; pass --target kubernetes, or give the service a profile that is off on this machine")
		case service.Kind() == stack.Resource:
		case len(service.Compose.Models) > 0:
			refuse("models", "models are not supported; give the service its model's address in `environment`")
		case service.Kind() == stack.Process:
			notices = append(notices, process.Review(service)...)
		default:
			notices = append(notices, t.docker().Review(wanted.Project, service)...)
		}
		for _, host := range service.Hosts() {
			if other := wanted.Services[host]; other != nil && other.Kind() == stack.Process {
				refuse("", "it shares a namespace or volumes with "+host+", which is a host process and has none")
			}
		}
	}
	return notices
}

// ResolveImage implements target.Target.
func (t *Target) ResolveImage(ctx context.Context, project stack.Project, service *stack.Service, options target.ImageOptions) (string, error) {
	return t.docker().ResolveImage(ctx, project, service, options)
}

// Survey implements target.Target.
func (t *Target) Survey(ctx context.Context, wanted *stack.Stack) (survey plan.Survey, err error) {
	if !wanted.HasContainers() {
		return survey, nil
	}
	if survey.Networks, survey.Volumes, err = t.docker().Resources(ctx, wanted); err != nil {
		return survey, err
	}
	if survey.Foreign, err = t.compareForeign(ctx, wanted); err != nil {
		return survey, err
	}
	survey.Unrelayed, err = t.unrelayed(ctx, slices.Collect(maps.Values(wanted.Services))...)
	return survey, err
}

// PinImages implements target.Target.
func (t *Target) PinImages(ctx context.Context, ids []string) error {
	if t.docker() == nil {
		return nil
	}
	return t.docker().PinImages(ctx, ids)
}

// Usage implements target.Target.
func (t *Target) Usage(ctx context.Context, instances []stack.Instance) (map[string]stack.Usage, error) {
	all := map[string]stack.Usage{}
	for _, kind := range []stack.Kind{stack.Process, stack.Container} {
		if own := slices.DeleteFunc(slices.Clone(instances), func(i stack.Instance) bool { return i.Kind != kind }); len(own) > 0 {
			usage, err := t.driver(kind).Usage(ctx, own)
			if err != nil {
				return nil, err
			}
			maps.Copy(all, usage)
		}
	}
	return all, nil
}

// Provision implements target.Target.
func (t *Target) Provision(ctx context.Context, wanted *stack.Stack, step plan.ResourceStep, reporter target.Reporter) error {
	user := wanted.Services[step.User]
	if step.Kind == plan.Volume {
		return t.docker().CreateVolume(ctx, step.Key, user.Volumes[step.Key])
	}
	if step.Action == plan.Replace {
		if err := t.vacate(ctx, wanted, step.Name, reporter); err != nil {
			return err
		}
	}
	return t.docker().CreateNetwork(ctx, step.Key, user.Networks[step.Key])
}

// vacate stops a network's containers and removes it, provided that the plan replaces all of them.
func (t *Target) vacate(ctx context.Context, wanted *stack.Stack, network string, reporter target.Reporter) error {
	for name, service := range wanted.Services {
		if slices.ContainsFunc(slices.Collect(maps.Values(service.Networks)), func(n types.NetworkConfig) bool { return n.Name == network }) {
			if err := t.closeRelay(ctx, name); err != nil {
				return err
			}
		}
	}
	if err := t.docker().RemoveRelays(ctx, docker.Bridge, ""); err != nil { // they are made again once the networks are there
		return err
	}
	users, err := t.docker().NetworkUsers(ctx, network)
	if err != nil {
		return err
	}
	var stops []func() error
	for id, name := range users {
		instance, own := t.view.Get(id)
		service := wanted.Services[instance.Service]
		if !own || instance.OneOff || service == nil {
			return errors.New("it cannot be replaced while " + name + " uses it, which this command would not start again; stop that container, or run `tutti up` for the whole stack")
		}
		stops = append(stops, func() error {
			return t.stopInstances(ctx, target.Removal{Service: service, Instances: []stack.Instance{instance}, Reporter: reporter}, false)
		})
	}
	if err := parallel.Each(stops, func(stop func() error) error { return stop() }); err != nil {
		return err
	}
	return t.docker().RemoveNetwork(ctx, network)
}

// Teardown implements target.Target.
func (t *Target) Teardown(ctx context.Context, options target.TeardownOptions) (target.Leftovers, error) {
	if err := t.routes.closeAll(ctx); err != nil || t.docker() == nil {
		return target.Leftovers{}, err
	}
	if err := errors.Join(t.docker().RemoveRelays(ctx, docker.AnyRelay, ""), os.RemoveAll(t.programDir())); err != nil {
		return target.Leftovers{}, err
	}
	notices, err := t.releaseAllVolumes(ctx, options.DropVolume != nil)
	if err != nil {
		return target.Leftovers{}, err
	}
	left, err := t.docker().Teardown(ctx, options)
	left.Notices = append(notices, left.Notices...)
	return left, err
}

// Logs implements target.Target.
func (t *Target) Logs(ctx context.Context, instance stack.Instance, lines stack.LogRange, emit func(stack.LogLine) error) error {
	return t.driver(instance.Kind).Logs(ctx, instance, lines, emit)
}

// Inherited implements target.Inheritor.
func (t *Target) Inherited(ctx context.Context, id string) (proc.Env, error) {
	return t.processes.Environment(ctx, id)
}

// Close implements target.Target.
func (t *Target) Close() {
	t.close()
	t.processes.Close()
	if containers := t.driver(stack.Container); containers != nil {
		containers.Close()
	}
}

// OpenSessions returns what a command needs to work with instances of one kind by itself.
func OpenSessions(kind stack.Kind, options target.Options) (target.Sessions, error) {
	if kind == stack.Process {
		return process.New(options.Dir, nil, nil, func(int) bool { return false }), nil
	}
	return docker.New(*options.Connection, options.Stack, nil)
}
