package stack

import (
	"fmt"
	"testing"
	"time"

	"github.com/compose-spec/compose-go/v2/types"
)

var now = time.Unix(1000, 0)

func TestInstanceJudge(t *testing.T) {
	for _, test := range []struct {
		instance Instance
		want     Verdict
	}{
		{Instance{Phase: PhaseRunning, UpSince: now.Add(-SettleTime + 1)}, Verdict{Starting, ""}},
		{Instance{Phase: PhaseRunning, UpSince: now.Add(-SettleTime)}, Verdict{Running, ""}},
		{Instance{Phase: PhaseRunning, UpSince: now, Health: HealthPassing}, Verdict{IsReady, ""}},
		{Instance{Phase: PhaseRunning, Health: HealthPending, CheckOutput: "refused"}, Verdict{Starting, "refused"}},
		{Instance{Phase: PhaseRunning, Health: HealthFailing, CheckOutput: "500"}, Verdict{Unhealthy, "500"}},
		{Instance{Phase: PhaseRunning, Health: HealthPassing, Unknown: "no engine"}, Verdict{Unknown, "no engine"}},
		{Instance{Phase: PhaseRunning, Health: HealthPassing, Stopping: true}, Verdict{Stopping, ""}},
		{Instance{Phase: PhasePaused, Health: HealthPassing}, Verdict{State: Paused}},
		{Instance{Phase: PhaseRestarting, ExitCode: 2}, Verdict{Restarting, "exited with code 2"}},
		{Instance{Phase: PhaseCreated}, Verdict{Stopped, "created, not started"}},
		{Instance{Phase: PhaseCreated, Error: "no such program"}, Verdict{Failed, "no such program"}},
		{Instance{Phase: PhaseExited}, Verdict{Completed, ""}},
		{Instance{Phase: PhaseExited, Vitals: Vitals{Role: RoleServer}}, Verdict{Failed, "exited with code 0, but a server has to go on running"}},
		{Instance{Phase: PhaseExited, Error: "its exit was lost"}, Verdict{Failed, "its exit was lost"}},
		{Instance{Phase: PhaseExited, ExitCode: 143, Stopped: true, Stopping: true}, Verdict{Stopped, ""}},
		{Instance{Phase: PhaseExited, ExitCode: 137, ExitNote: "out of memory", Health: HealthPassing}, Verdict{Failed, "exited with code 137 (out of memory)"}},
		{Instance{Phase: PhaseExited, ExitCode: 1, Restarts: 2}, Verdict{Failed, "exited with code 1, 3 times"}},
	} {
		if got := test.instance.Judge(now); got != test.want {
			t.Errorf("got %v, want %v for %+v", got, test.want, test.instance)
		}
	}
}

func TestRecordJudge(t *testing.T) {
	ready := Instance{Digest: "new", Phase: PhaseRunning, Health: HealthPassing}
	old := Instance{Digest: "old", Phase: PhaseRunning, Health: HealthPassing}
	sick := Instance{Digest: "new", Phase: PhaseRunning, Health: HealthFailing, CheckOutput: "500"}
	stopped := Instance{Digest: "new", Phase: PhaseExited, Stopped: true}
	created := Instance{Digest: "new", Phase: PhaseCreated}
	one, two := new(Service), new(Service).WithReplicas(2)
	for name, test := range map[string]struct {
		record   Record
		replicas []Instance
		blockers []string
		want     Verdict
	}{
		"all ready":             {Record{Spec: two}, []Instance{ready, ready}, nil, Verdict{IsReady, ""}},
		"the worst decides":     {Record{Spec: two}, []Instance{ready, sick}, nil, Verdict{Unhealthy, "a-2: 500"}},
		"one is gone":           {Record{Spec: two}, []Instance{ready}, nil, Verdict{Degraded, "1 of 2 replicas serving; 1 of 2 instances are gone: something else removed them"}},
		"one is stopped":        {Record{Spec: two}, []Instance{ready, stopped}, nil, Verdict{Degraded, "1 of 2 replicas serving; a-2: stopped"}},
		"a failed update":       {Record{Spec: one, Failure: &Failure{Reason: "why"}}, []Instance{old, stopped}, nil, Verdict{Degraded, "an earlier revision is still serving; why"}},
		"a failed build":        {Record{Spec: one, Failure: &Failure{Reason: "why"}}, []Instance{ready}, nil, Verdict{Degraded, "it is still serving; why"}},
		"old ones do not count": {Record{Spec: one, Pending: true}, []Instance{old}, nil, Verdict{Waiting, "waiting for `tutti up` to start it"}},
		"blocked":               {Record{Spec: one}, []Instance{created}, []string{"db", "cache"}, Verdict{Waiting, "waiting for db, cache"}},
		"up despite a blocker":  {Record{Spec: one}, []Instance{ready}, []string{"db"}, Verdict{IsReady, ""}},
		"a failure lasts":       {Record{Spec: one, Failure: &Failure{Reason: "why"}}, []Instance{sick}, nil, Verdict{Failed, "why"}},
		"unknown beats all":     {Record{Spec: one, Failure: &Failure{}}, []Instance{{Unknown: "no engine"}}, nil, Verdict{Unknown, "no engine"}},
		"scaled to 0":           {Record{Spec: one.WithReplicas(0)}, nil, nil, Verdict{Stopped, "scaled to 0"}},
		"stopped and removed":   {Record{Spec: one, Idle: true}, nil, []string{"db"}, Verdict{Stopped, ""}},
		"only created":          {Record{Spec: one, Idle: true}, []Instance{created}, []string{"db"}, Verdict{Stopped, "created, not started"}},
		"a once job, removed":   {Record{Spec: &Service{Tutti: Extension{Job: JobOnce}}, Completed: "old"}, nil, nil, Verdict{Completed, ""}},
	} {
		test.record.Digest = "new"
		for i := range test.replicas {
			test.replicas[i].Index, test.replicas[i].Name = i+1, fmt.Sprint("a-", i+1)
		}
		if got := test.record.Judge(Observed{Replicas: test.replicas}, test.blockers, now); got != test.want {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}

func TestRecovered(t *testing.T) {
	crashed := Vitals{Runs: Runs{Crashes: []Crash{{At: now.Add(-time.Minute), Lasted: 2 * time.Second, Count: 1}}}}
	for name, test := range map[string]struct {
		fixes    bool
		instance Instance
		want     bool
	}{
		"ready":                  {true, Instance{Health: HealthPassing, Checks: Checks{Ready: &Ready{}}, Restarts: 3, UpSince: now}, true},
		"a failure that lasts":   {false, Instance{Health: HealthPassing}, false},
		"still unhealthy":        {true, Instance{Health: HealthFailing}, false},
		"between two crashes":    {true, Instance{Vitals: crashed, UpSince: now.Add(-4*time.Second + 1)}, false},
		"has outlasted its loop": {true, Instance{Vitals: crashed, UpSince: now.Add(-4 * time.Second)}, true},
	} {
		test.instance.Phase = PhaseRunning
		if got := (Record{Spec: new(Service), Failure: &Failure{Transient: test.fixes}}).Recovered(Observed{Replicas: []Instance{test.instance}}, now); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestRestartPolicy(t *testing.T) {
	deploy := func(condition string) *types.DeployConfig {
		return &types.DeployConfig{RestartPolicy: &types.RestartPolicy{Condition: condition}}
	}
	// The answers are for a clean exit, a first crash and a third.
	for _, test := range []struct {
		restart string
		deploy  *types.DeployConfig
		want    [3]bool
	}{
		{"", nil, [3]bool{}},
		{"no", nil, [3]bool{}},
		{"always", nil, [3]bool{true, true, true}},
		{"unless-stopped", nil, [3]bool{true, true, true}},
		{"on-failure", nil, [3]bool{false, true, true}},
		{"on-failure:2", nil, [3]bool{false, true, false}},
		{"always", deploy("none"), [3]bool{}},
		{"no", deploy("any"), [3]bool{true, true, true}},
	} {
		var s Service
		s.Compose.Restart, s.Compose.Deploy = test.restart, test.deploy
		p := s.RestartPolicy()
		if got := [3]bool{p.Allows(0, 0), p.Allows(1, 0), p.Allows(1, 2)}; got != test.want {
			t.Errorf("%+v: got %v, want %v", p, got, test.want)
		}
	}
}

func TestDeadline(t *testing.T) {
	slow := Instance{Checks: Checks{Healthcheck: NewHealthcheck(Healthcheck{Test: []string{"CMD", "true"}, StartPeriod: time.Minute})}}
	for _, test := range []struct {
		tutti    Extension
		instance Instance
		want     time.Duration
	}{
		{Extension{}, Instance{}, 2 * time.Minute},
		{Extension{}, slow, 4 * time.Minute},
		{Extension{ReadyTimeout: time.Second}, slow, time.Second},
		{Extension{Job: JobAlways}, slow, time.Hour},
	} {
		if got := (&Service{Tutti: test.tutti}).Deadline(test.instance); got != test.want {
			t.Errorf("got %s, want %s", got, test.want)
		}
	}
}
