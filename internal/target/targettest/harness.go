package targettest

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/core/store"
	"tutti/internal/host/home"
	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// timeout bounds every wait. Only a test that fails uses it up.
const timeout = 3 * time.Minute

var quiet = target.Reporter{Progress: func(string) {}, Warn: func(string) {}}

// harness stands in for the core, for a stack of one service.
type harness struct {
	target.Target
	t       *testing.T
	ctx     context.Context
	subject Subject
	project stack.Project
	options target.Options
	service *stack.Service
	// job makes the service one, so that a cluster does not restart it.
	job bool
	// volume gives a container a named volume, and endpoint gives a host process one, with a gateway and a port.
	volume, endpoint bool
	// orchestrator is nil for a target that is none.
	orchestrator target.Orchestrator
	unlock       func()
}

func newHarness(t *testing.T, subject Subject) *harness {
	dir := home.Dir(t.TempDir())
	h := &harness{t: t, subject: subject, project: stack.Project{Name: "t" + strings.ToLower(rand.Text()[:9]), Dir: string(dir)}}
	var cancel func()
	h.ctx, cancel = context.WithTimeout(context.Background(), timeout)
	t.Cleanup(cancel)
	notes, err := store.Open(dir)
	h.must(err)
	t.Cleanup(func() { notes.Close() })
	h.options = target.Options{Stack: h.project.Name, Dir: dir.Stack("s"), Home: dir, ID: "s", Notes: notes.Notes(h.project.Name), Env: os.Environ()}
	h.open()
	t.Cleanup(func() {
		defer h.Close()
		h.ctx, cancel = context.WithTimeout(context.Background(), timeout)
		defer cancel()
		if h.service != nil {
			h.down(dropAll)
		}
	})
	return h
}

func (h *harness) must(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

// open starts with an empty view, as a new daemon does.
func (h *harness) open() {
	h.options.View = target.NewView(func(_, _ *stack.Instance) {})
	opened, err := h.subject.Open(h.options)
	h.must(err)
	h.Target = opened
	h.must(h.Refresh(h.ctx))
	if h.orchestrator, _ = opened.(target.Orchestrator); h.orchestrator != nil {
		_, h.unlock, err = opened.(target.StateBackend).Lock(h.ctx, target.LockOptions{Create: true, Timeout: timeout, Waiting: quiet.Progress})
		h.must(err)
	}
}

func (h *harness) Close() {
	if h.unlock != nil {
		h.unlock()
		h.unlock = nil
	}
	h.Target.Close()
}

func (h *harness) instances() []stack.Instance { return h.options.View.All() }

func (h *harness) ids() (ids []string) {
	for _, instance := range h.instances() {
		ids = append(ids, instance.ID)
	}
	return ids
}

func (h *harness) removal() target.Removal {
	return target.Removal{Service: h.service, Instances: h.instances(), Whole: true, Grace: h.grace(), Reporter: quiet}
}

// grace cuts short a pod's pause before its stop.
func (h *harness) grace() *time.Duration {
	if h.orchestrator == nil {
		return nil
	}
	return new(time.Second)
}

// want makes the script the wanted service.
func (h *harness) want(script string, replicas int) {
	h.service = h.subject.Service("app", script).WithReplicas(replicas)
	if h.job {
		h.service.Tutti.Job = stack.JobOnChange
	}
	if h.endpoint && h.service.Kind() == stack.Process {
		h.service.Tutti.Endpoints = map[string]stack.Endpoint{"web": {PortEnv: "PORT", Protocol: stack.TCP}}
	}
	if h.volume && h.service.Kind() == stack.Container {
		h.service.Compose.Volumes = []types.ServiceVolumeConfig{{Type: types.VolumeTypeVolume, Source: "data", Target: "/data"}}
		h.service.Volumes = map[string]types.VolumeConfig{"data": {Name: h.project.Name + "_data"}}
	}
	if h.service.Image != "" {
		var err error
		h.service.ImageID, err = h.ResolveImage(h.ctx, h.project, h.service, target.ImageOptions{Env: os.Environ(), Progress: quiet.Progress})
		h.must(err)
	}
}

// plan makes the service's networks and volumes, and returns its step.
func (h *harness) plan() target.Change {
	wanted := &stack.Stack{Project: h.project, Services: map[string]*stack.Service{h.service.Name: h.service}}
	if h.orchestrator != nil {
		wanted = h.subject.Pack(wanted)
		h.must(h.orchestrator.Render(wanted))
		h.service = wanted.Services[h.service.Name]
	}
	if placer, ok := h.Target.(target.Placer); ok {
		_, err := placer.Place(h.ctx, wanted, target.PlaceOptions{})
		h.must(err)
	}
	observation, err := h.Observe(h.ctx, wanted)
	h.must(err)
	p := plan.Make(plan.Desired{Wanted: wanted}, plan.Observed{Instances: h.instances(), Observation: observation})
	for _, step := range p.Resources {
		if step.Kind != plan.Folder { // which comes with the commit
			h.must(h.Provision(h.ctx, wanted, step, quiet))
		}
	}
	return target.Change{
		Project: h.project, Service: h.service, Step: p.All()[0], Caller: target.Caller{Env: os.Environ(), Fresh: true}, Reporter: quiet, Timeout: timeout,
		Await: func(ctx context.Context, id string, _ time.Duration) error {
			return h.until(ctx, func() bool {
				instance, _ := h.options.View.Get(id)
				return instance.Phase == stack.PhaseRunning
			})
		},
	}
}

func (h *harness) apply(change target.Change) []string {
	h.t.Helper()
	h.deliver(target.Commit{Changes: []target.Change{change}, Planned: true})
	ids, err := h.Apply(h.ctx, change)
	if h.must(err); h.orchestrator == nil {
		return ids
	}
	h.must(h.until(h.ctx, func() bool {
		instances, workload := h.instances(), h.options.View.Workload(h.service.Name)
		return len(instances) == h.service.Replicas() && (h.job && instances[0].Phase != stack.PhaseCreated || !h.job && workload != nil && workload.State.OK())
	}))
	return h.ids()
}

func (h *harness) up(script string, replicas int) []string {
	h.t.Helper()
	h.want(script, replicas)
	return h.apply(h.plan())
}

// until relies on the target to keep the view current: it never refreshes.
func (h *harness) until(ctx context.Context, condition func() bool) error {
	for {
		changed := h.options.View.Changed()
		if condition() {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return fmt.Errorf("the view stays at %+v", h.instances())
		}
	}
}

func (h *harness) awaitExit() stack.Instance {
	h.t.Helper()
	h.must(h.until(h.ctx, func() bool { return h.instances()[0].Phase == stack.PhaseExited }))
	return h.instances()[0]
}

// expect checks that the view holds exactly these instances of the wanted spec, now.
func (h *harness) expect(phase stack.Phase, ids []string) {
	h.t.Helper()
	if !slices.Equal(h.ids(), ids) {
		h.t.Fatalf("want the instances %v, got %+v", ids, h.instances())
	}
	for n, i := range h.instances() {
		if i.Phase != phase || i.Index != n+1 || h.orchestrator == nil && i.Name != h.project.InstanceName(h.service, n+1) ||
			i.Service != h.service.Name || i.Digest != h.service.Digest() || i.Unfinished {
			h.t.Fatalf("want replica %d to be %s with the digest %s, got %+v", n+1, phase, h.service.Digest(), i)
		}
	}
}

func (h *harness) expectStopped(ids []string) {
	h.t.Helper()
	if h.orchestrator != nil {
		if h.expect("", nil); stack.Value(h.options.View.Workload(h.service.Name)).State != stack.Stopped {
			h.t.Fatalf("the workload is %+v, want it stopped", h.options.View.Workload(h.service.Name))
		}
	} else if h.expect(stack.PhaseExited, ids); !h.instances()[0].Stopped {
		h.t.Fatal("the exit is not marked as asked for")
	}
}

// logs returns the first instance's output, with standard error marked by "!".
func (h *harness) logs(lines stack.LogRange) (got []string) {
	h.t.Helper()
	h.must(h.Logs(h.ctx, h.instances()[0], lines, func(line stack.LogLine) error {
		if line.Stderr {
			got = append(got, "!"+string(line.Data))
		} else {
			got = append(got, string(line.Data))
		}
		return nil
	}))
	return got
}

func (h *harness) awaitLine(line string) {
	h.t.Helper()
	for !slices.Contains(h.logs(stack.LogRange{}), line+"\n") {
		h.must(h.ctx.Err())
		time.Sleep(20 * time.Millisecond)
	}
}

func (h *harness) end(action plan.Action, removal target.Removal) error {
	removal.Action, removal.Signal = action, "SIGUSR1"
	switch change := (target.Change{Service: h.service, Step: plan.Step{Service: h.service.Name, Action: action}}); action {
	case plan.Stop:
		change.Step.Action, change.Step.Order.Replicas = plan.Scale, new(0)
		h.deliver(target.Commit{Changes: []target.Change{change}})
	case plan.Remove:
		h.deliver(target.Commit{Changes: []target.Change{change}, All: true})
	}
	return h.End(h.ctx, removal)
}

// deliver has an applier bring a change to the cluster. Any other target needs none.
func (h *harness) deliver(commit target.Commit) {
	applier, ok := h.Target.(target.Applier)
	if !ok {
		return
	}
	commit.Title, commit.Timeout, commit.Reporter = h.t.Name(), timeout, quiet
	delivery, err := applier.Send(h.ctx, commit)
	h.must(err)
	for _, stage := range delivery.Stages {
		_, err := stage.Await(h.ctx, quiet.Progress)
		h.must(err)
	}
}

func dropAll(target.Data) bool { return true }

func (h *harness) teardown(drop target.Drop) *target.TeardownOptions {
	return &target.TeardownOptions{Drop: drop, Last: []*stack.Service{h.service}, Progress: quiet.Progress}
}

// preview returns the data that down would delete, and what it would leave.
func (h *harness) preview(drop target.Drop) ([]plan.Deletion, target.Leftovers) {
	h.t.Helper()
	planned, err := target.PlanTeardown(h.ctx, h.Target, []target.Removal{h.removal()}, h.teardown(drop))
	h.must(err)
	shown := plan.New()
	shown.AddResources(planned.Steps...)
	return shown.Deletes, planned.Left
}

func (h *harness) down(drop target.Drop) target.Leftovers {
	h.t.Helper()
	h.must(h.end(plan.Remove, h.removal()))
	left, err := target.TearDown(h.ctx, h.Target, *h.teardown(drop))
	h.must(err)
	return left
}

// precreate returns what is left of the step.
func (h *harness) precreate(change target.Change) (plan.Step, error) {
	if precreator, ok := h.Target.(target.Precreator); ok {
		return precreator.Precreate(h.ctx, change)
	}
	return change.Step, nil
}
