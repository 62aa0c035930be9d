package triton

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"tutti/internal/host/background"
	"tutti/internal/host/proc"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/local/docker"
	"tutti/internal/target/local/driver"
	"tutti/internal/target/triton/cloudapi"
)

// machines is the driver for one project's machines. It acts through the Docker endpoint where it can, and else
// through CloudAPI. Either way a change is done only when CloudAPI's listing shows it.
type machines struct {
	sink     driver.Sink
	notes    target.Notes
	access   atomic.Pointer[access]
	lifetime context.Context
	close    func()
	// listing lets one listing run at a time, and calls bounds the look-ups that come before changes.
	listing, calls chan struct{}
	// changed fires after each listing, and paced when the time of the next may have changed.
	changed, paced background.Signal

	// volumes holds, by machine, the paths that the Docker endpoint has told. They never change.
	volumes sync.Map

	mu    sync.Mutex
	fleet *fleet
	runs  map[string]run
	shown map[string]stack.Instance
	// starting counts, by machine, the starts that are awaited.
	starting map[string]int
	// dismissed holds the failed machines that have been removed, which CloudAPI may go on listing.
	dismissed   map[string]bool
	pace        pace
	unreachable error
}

var _ interface {
	driver.Driver
	driver.Renamer
} = (*machines)(nil)

const dismissedPrefix = "dismissed/"

func newMachines(options target.Options) (*machines, error) {
	d := &machines{
		notes: options.Notes, listing: make(chan struct{}, 1), calls: make(chan struct{}, sideBySide), fleet: newFleet(options.Stack),
		runs: map[string]run{}, shown: map[string]stack.Instance{}, starting: map[string]int{}, dismissed: map[string]bool{},
	}
	dismissed, err := options.Notes.Load(dismissedPrefix)
	for id := range dismissed {
		d.dismissed[id] = true
	}
	d.access.Store(newAccess(*options.Connection, options.Stack))
	d.lifetime, d.close = context.WithCancel(context.Background())
	return d, err
}

func (d *machines) reach() *access { return d.access.Load() }

// Close implements driver.Driver.
func (d *machines) Close() {
	d.close()
	d.reach().Close()
}

// viaDocker returns the Docker endpoint if that answers for a machine, and otherwise nil.
func (d *machines) viaDocker(ctx context.Context, id string) (*docker.Driver, *docker.Inspection) {
	engine := d.reach().engine
	if engine == nil {
		return nil, nil
	}
	d.calls <- struct{}{}
	defer func() { <-d.calls }()
	if inspection, _ := engine.Inspect(ctx, cloudapi.ContainerID(id)); inspection != nil { // CloudAPI will do
		return engine, inspection
	}
	return nil, nil
}

// provisionTimeout allows for a compute node that has to fetch the image first.
const provisionTimeout = 10 * time.Minute

// Create implements driver.Driver.
func (d *machines) Create(ctx context.Context, c driver.Creation) (string, error) {
	a, peers := d.reach(), c.Peers
	if a.engine == nil {
		return "", a.noEngine
	}
	c.Peers = func(service string) []stack.Instance { return asContainers(peers(service)...) }
	if c.Predecessor != nil {
		c.Predecessor = new(asContainer(*c.Predecessor))
	}
	container, err := a.engine.Create(ctx, c)
	if err != nil {
		return "", err
	}
	id := cloudapi.MachineID(container)
	d.mu.Lock()
	d.fleet.expect(id)
	d.mu.Unlock()
	return id, d.await(ctx, id, "provisioned", provisionTimeout, func(s sighting) (bool, error) {
		switch s.State {
		case cloudapi.Failed:
			return false, &stack.Failure{Reason: failedToProvision, Instance: s.tags.Name, Next: "`triton instance audit " + id + "` says why; `tutti up` tries again"}
		case cloudapi.Deleted:
			return false, &stack.Failure{Reason: "something else deleted its new machine", Next: "tutti up"}
		}
		return s.State == cloudapi.Stopped || runs(s.State), nil
	})
}

// relapseTimeout is how long a machine that has changed and is still stopped is given to show as running.
const relapseTimeout = 15 * time.Second

// Start implements driver.Driver.
func (d *machines) Start(ctx context.Context, instance stack.Instance, service *stack.Service, caller target.Caller) error {
	id := instance.ID
	// One that is on its way cannot be started yet.
	if err := d.await(ctx, id, "at rest", provisionTimeout, func(s sighting) (bool, error) {
		return s.State != cloudapi.Provisioning && s.State != cloudapi.Stopping, nil
	}); err != nil {
		return err
	}
	before := d.sight(id)
	if before.instance.Broken {
		return &stack.Failure{Reason: failedToProvision, Next: "`tutti up` replaces it"}
	} else if before.instance.Phase == stack.PhaseRunning && before.State == cloudapi.Running {
		return nil
	}
	engine, last := d.viaDocker(ctx, id)
	var err error
	switch {
	case engine != nil:
		if service, err = withContents(service); err == nil {
			err = engine.Start(ctx, asContainer(instance), service, caller)
		}
	case len(service.Files) > 0 && before.instance.Phase == stack.PhaseCreated:
		err = errors.New("its configs and secrets cannot be copied in without Triton's Docker endpoint")
	default:
		err = d.reach().cloud.Start(ctx, id)
	}
	if err != nil {
		return err
	}
	d.mark(id, func(r *run) { r.stopped, d.starting[id] = false, d.starting[id]+1 })
	defer d.mark(id, func(*run) {
		if d.starting[id]--; d.starting[id] == 0 {
			delete(d.starting, id)
		}
	})
	var relapsed time.Time
	return d.await(ctx, id, "running", stack.DefaultDeadline, func(s sighting) (bool, error) {
		switch {
		case s.ended() || s.gone():
			return false, &stack.Failure{Reason: cmp.Or(s.instance.Error, "something else removed its instance"), Next: "tutti up"}
		case last != nil && s.inspection != nil: // a job can come and go between two listings
			return last.Live() && runs(s.State) || s.inspection.StartedAt.After(last.StartedAt) || s.inspection.FinishedAt.After(last.FinishedAt), nil
		case s.State != cloudapi.Stopped || !s.updated.After(before.updated):
			relapsed = time.Time{}
		case relapsed.IsZero():
			relapsed = time.Now()
		case time.Since(relapsed) > relapseTimeout:
			return false, &stack.Failure{Reason: "it stopped again at once, and CloudAPI does not tell its exit code", Next: "set up the Docker endpoint, then run `tutti logs`"}
		}
		return s.State == cloudapi.Running, nil
	})
}

// mark changes what is known of a machine's run, under d.mu.
func (d *machines) mark(id string, change func(*run)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	r, known := d.runs[id]
	if change(&r); known {
		d.runs[id] = r
	}
}

// Finish implements driver.Renamer.
func (d *machines) Finish(ctx context.Context, instance stack.Instance) error {
	engine := d.reach().engine
	if !instance.Unfinished || instance.Broken || engine == nil {
		return nil
	}
	if err := engine.Finish(ctx, asContainer(instance)); err != nil {
		return err
	}
	return d.await(ctx, instance.ID, "under its own name", stack.DefaultDeadline, func(s sighting) (bool, error) { return !s.instance.Unfinished, nil })
}

// Stop implements driver.Driver.
func (d *machines) Stop(ctx context.Context, id string, grace *time.Duration) (err error) {
	if engine, _ := d.viaDocker(ctx, id); engine != nil {
		err = engine.Stop(ctx, cloudapi.ContainerID(id), grace)
	} else if d.sight(id).State != cloudapi.Stopping {
		err = d.reach().cloud.Stop(ctx, id)
	}
	if err != nil && d.sight(id).State != cloudapi.Stopped {
		return err
	}
	return d.awaitStop(ctx, id, stack.Value(grace))
}

func (d *machines) awaitStop(ctx context.Context, id string, grace time.Duration) error {
	return d.await(ctx, id, "stopped", stack.DefaultDeadline+grace, func(s sighting) (bool, error) {
		d.mark(id, func(r *run) { r.stopped = true })
		return s.gone() || s.State == cloudapi.Stopped && !s.instance.Live(), nil
	})
}

// Signal implements driver.Driver.
func (d *machines) Signal(ctx context.Context, id, name string) error {
	a := d.reach()
	if a.engine == nil {
		return a.noEngine
	}
	defer d.Hurry()()
	err := a.engine.Signal(ctx, cloudapi.ContainerID(id), name)
	if signal, _ := proc.ParseSignal(name); err != nil || signal != syscall.SIGKILL {
		return err
	}
	return d.awaitStop(ctx, id, 0)
}

// Remove implements driver.Driver. A machine's own volumes go with it, whatever is asked.
func (d *machines) Remove(ctx context.Context, id string, _ bool) (err error) {
	s := d.sight(id)
	if s.gone() {
		return nil
	} else if s.State == cloudapi.Failed {
		err = d.dismiss(ctx, id)
	} else if engine, _ := d.viaDocker(ctx, id); engine != nil {
		err = engine.Remove(ctx, cloudapi.ContainerID(id), false)
	} else {
		err = d.reach().cloud.Delete(ctx, id)
	}
	if err != nil && s.State == cloudapi.Provisioning { // Triton may refuse until that has ended, one way or the other
		if err := d.await(ctx, id, "provisioned", provisionTimeout, func(now sighting) (bool, error) { return now.gone() || now.State != s.State, nil }); err != nil {
			return err
		}
		return d.Remove(ctx, id, false)
	} else if err != nil {
		return err
	}
	return d.await(ctx, id, "deleted", stack.DefaultDeadline, func(s sighting) (bool, error) { return s.gone(), nil })
}

func (d *machines) dismiss(ctx context.Context, id string) error {
	_ = d.reach().cloud.Delete(ctx, id) // there is nothing to it but an entry in the history, which may stay
	d.mu.Lock()
	defer d.mu.Unlock()
	d.dismissed[id] = true
	return d.notes.Save(dismissedPrefix+id, true)
}

// Logs implements driver.Driver.
func (d *machines) Logs(ctx context.Context, instance stack.Instance, lines stack.LogRange, emit func(stack.LogLine) error) error {
	a := d.reach()
	if a.engine == nil {
		return a.noEngine
	}
	instance = asContainer(instance)
	if inspection, err := a.engine.Inspect(ctx, instance.ID); inspection == nil {
		return err
	}
	if lines.Follow { // whoever follows wants to know how it ended
		defer func() { d.Hurry()() }()
	}
	return a.engine.Logs(ctx, instance, lines, emit)
}

// Usage implements driver.Driver.
func (d *machines) Usage(ctx context.Context, instances []stack.Instance) (map[string]stack.Usage, error) {
	a := d.reach()
	if a.engine == nil {
		return nil, a.noEngine
	}
	measured, err := a.engine.Usage(ctx, asContainers(instances...))
	usage := map[string]stack.Usage{}
	for id, u := range measured {
		usage[cloudapi.MachineID(id)] = u
	}
	return usage, err
}

// Exec implements driver.Driver.
func (d *machines) Exec(ctx context.Context, instance stack.Instance, command target.Command, streams target.Streams) (int, error) {
	return d.reach().Exec(ctx, instance, command, streams)
}

// Run implements driver.Driver.
func (d *machines) Run(ctx context.Context, oneOff target.OneOff, streams target.Streams) (int, error) {
	oneOff.Remove = true // its caller would look for it in a listing that may not have it yet
	return d.reach().Run(ctx, oneOff, streams)
}

// Copy implements driver.Driver.
func (d *machines) Copy(ctx context.Context, instance stack.Instance, transfer target.Transfer) error {
	return d.reach().Copy(ctx, instance, transfer)
}
