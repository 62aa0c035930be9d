package triton

import (
	"context"
	"errors"
	"testing"
	"time"

	"tutti/internal/core/store"
	"tutti/internal/host/home"
	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/local/docker"
	"tutti/internal/target/triton/cloudapi"
	"tutti/internal/target/triton/tritontest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestPace(t *testing.T) {
	for name, c := range map[string]struct {
		pace pace
		want time.Duration
	}{
		"during an operation":  {pace{hurried: 1, listed: epoch.Add(time.Hour), active: epoch}, quickPause},
		"soon after one":       {pace{listed: epoch.Add(4 * time.Second), active: epoch}, 4 * time.Second},
		"with none":            {pace{listed: epoch}, slowPause},
		"after three failures": {pace{hurried: 1, failures: 3}, 8 * quickPause},
		"after a great number": {pace{hurried: 1, failures: 500}, slowPause},
	} {
		if got := c.pace.pause(); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestHowARunEnded(t *testing.T) {
	exited := func(code int, policy string, ago time.Duration) *docker.Inspection {
		return &docker.Inspection{Instance: stack.Instance{Phase: stack.PhaseExited, ExitCode: code, FinishedAt: epoch.Add(-ago)}, Restart: stack.RestartPolicy{Mode: policy}}
	}
	for name, c := range map[string]struct {
		state cloudapi.State
		run   run
		want  stack.State
	}{
		"by CloudAPI alone":      {cloudapi.Stopped, run{}, stack.Stopped},
		"cleanly":                {cloudapi.Stopped, run{inspection: exited(0, "", 0)}, stack.Completed},
		"badly":                  {cloudapi.Stopped, run{inspection: exited(1, "", 0)}, stack.Failed},
		"before CloudAPI knows":  {cloudapi.Running, run{inspection: exited(1, "", 0)}, stack.Failed},
		"by tutti":               {cloudapi.Stopped, run{inspection: exited(143, "always", 0), stopped: true}, stack.Stopped},
		"to restart":             {cloudapi.Stopped, run{inspection: exited(1, "always", time.Second)}, stack.Restarting},
		"and has not restarted":  {cloudapi.Stopped, run{inspection: exited(143, "always", time.Minute)}, stack.Stopped},
		"with the endpoint away": {cloudapi.Stopped, run{uninspected: errors.New("away")}, stack.Failed},
		"not, but is seen once":  {cloudapi.Running, run{unconfirmed: true}, stack.Starting},
	} {
		if got := instanceOf(member{Machine: cloudapi.Machine{State: c.state}}, c.run, epoch).Judge(epoch); got.State != c.want {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
	}
}

func TestRunsAreToldApartWithoutTheirStarts(t *testing.T) {
	at := func(seconds int) time.Time { return epoch.Add(time.Duration(seconds) * time.Second) }
	var r run
	for n, c := range []struct {
		seen stack.Instance
		want time.Time
	}{
		{stack.Instance{Phase: stack.PhaseCreated}, time.Time{}},
		{stack.Instance{Phase: stack.PhaseExited, FinishedAt: at(1)}, at(1)},
		{stack.Instance{Phase: stack.PhaseRunning, StartedAt: at(2), FinishedAt: at(1)}, at(2)},
		{stack.Instance{Phase: stack.PhaseExited, FinishedAt: at(3)}, at(2)},
		{stack.Instance{Phase: stack.PhaseExited, FinishedAt: at(3)}, at(2)},
		{stack.Instance{Phase: stack.PhaseExited, FinishedAt: at(4)}, at(4)},
	} {
		if r.started = r.startOf(&docker.Inspection{Instance: c.seen}); !r.started.Equal(c.want) {
			t.Errorf("sighting %d: got %s, want %s", n, r.started, c.want)
		}
	}
}

func TestAMachineThatHasNotRunHasNoStart(t *testing.T) {
	for _, state := range []cloudapi.State{cloudapi.Provisioning, cloudapi.Failed} {
		var r run
		if r.advance(member{Machine: cloudapi.Machine{State: state, Created: epoch}}, epoch, epoch, true); !r.started.IsZero() {
			t.Errorf("%s: it started at %s", state, r.started)
		}
	}
}

func TestACheckIsLeftOutWhereItCannotReach(t *testing.T) {
	m := member{Machine: cloudapi.Machine{State: cloudapi.Running, PrimaryIP: "127.0.0.1"}}
	m.tags.Checks.Ready, m.tags.Endpoints = &stack.Ready{TCP: true, Endpoint: "web"}, map[string]int{"web": 80}
	for _, c := range []struct {
		unpublished   []int
		reach, checks bool
	}{{nil, false, true}, {[]int{81}, false, true}, {[]int{80}, true, true}, {[]int{80}, false, false}} {
		if m.tags.Unpublished = c.unpublished; instanceOf(m, run{reach: &c.reach}, epoch).Checks.Any() != c.checks {
			t.Errorf("%+v", c)
		}
	}
}

func opened(t *testing.T, centre *tritontest.DataCentre) (target.Target, *target.View) {
	dir := home.Dir(t.TempDir())
	db, err := store.Open(dir)
	must(t, err)
	t.Cleanup(func() { db.Close() })
	connection, err := Resolve(stack.Target{}, centre.Env())
	must(t, err)
	view := target.NewView(func(_, _ *stack.Instance) {})
	tt, err := Open(target.Options{Stack: "shop", Dir: dir.Stack("s"), Home: dir, ID: "s", Notes: db.Notes("shop"), View: view, Connection: connection})
	must(t, err)
	t.Cleanup(tt.Close)
	must(t, tt.Refresh(t.Context()))
	return tt, view
}

func removalOf(instances ...stack.Instance) target.Removal {
	return target.Removal{Action: plan.Remove, Service: &stack.Service{Name: "web"}, Instances: instances, Reporter: target.Reporter{Progress: func(string) {}}}
}

func TestAChangeSeenBeforeItsStepCounts(t *testing.T) {
	centre := tritontest.New(t)
	id := centre.Add(tritontest.Composed("shop", "web", 1))
	tt, view := opened(t, centre)
	planned := removalOf(view.All()...)
	centre.Change(id, "deleted")
	must(t, tt.Refresh(t.Context()))
	// No later listing could tell of it again.
	centre.Set(tritontest.Faults{Lag: time.Hour, ShortPages: true})
	must(t, tt.End(t.Context(), planned))
}

func TestOnlyItsOwnMachineCompletesARemoval(t *testing.T) {
	centre := tritontest.New(t)
	stopped := tritontest.Composed("shop", "web", 1)
	stopped.State = "stopped"
	centre.Add(stopped)
	tt, view := opened(t, centre)
	planned := removalOf(view.All()...)
	namesake := centre.Add(stopped)
	centre.Change(namesake, "deleted")
	centre.Set(tritontest.Faults{Lag: time.Hour})
	ctx, cancel := context.WithTimeout(t.Context(), 4*quickPause)
	defer cancel()
	if err := tt.End(ctx, planned); !errors.Is(err, context.DeadlineExceeded) || len(view.All()) != 1 {
		t.Fatalf("got %v, with %+v", err, view.All())
	}
}

func TestARemovalWaitsOutAProvision(t *testing.T) {
	centre := tritontest.New(t)
	machine := tritontest.Composed("shop", "web", 1)
	machine.State = "provisioning"
	id := centre.Add(machine)
	tt, view := opened(t, centre)
	centre.Set(tritontest.Faults{Lag: quickPause})
	centre.Change(id, "stopped")
	must(t, tt.End(t.Context(), removalOf(view.All()...)))
	if states := centre.States(); states != `{"deleted":1}` {
		t.Errorf("got %s", states)
	}
}
