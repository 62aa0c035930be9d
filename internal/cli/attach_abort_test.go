package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/core"
	"tutti/internal/source/intent"
	"tutti/internal/stack"
)

func TestARunToTheEndStopsOnlyWhatItNamedOrStarted(t *testing.T) {
	services := map[string]*stack.Service{"db": {Name: "db"}, "cache": {Name: "cache"}, "test": {Name: "test"}}
	services["test"].Compose.DependsOn = types.DependsOnConfig{"db": {}, "cache": {}}
	attached := &attachment{
		flags:  attachFlags{exitCodeFrom: "test", services: []string{"test"}},
		wanted: &intent.Wanted{Project: &intent.Project{Stack: &stack.Stack{Services: services}}},
		earlier: map[string]core.InstanceStatus{
			"1": {Instance: stack.Instance{Service: "db", Phase: stack.PhaseRunning}},
			"2": {Instance: stack.Instance{Service: "cache", Phase: stack.PhaseExited}},
		},
	}
	if got := strings.Join(attached.toStop(), " "); got != "cache test" {
		t.Errorf("it stops %q", got)
	}
}

func TestWhichEndStopsTheServices(t *testing.T) {
	ended := func(name string, job stack.JobMode, code, second int) core.ServiceStatus {
		instance := stack.Instance{ID: name, Phase: stack.PhaseExited, ExitCode: code, FinishedAt: time.Unix(int64(second), 0)}
		return core.ServiceStatus{Name: name, Job: job, Instances: []core.InstanceStatus{{Instance: instance}}}
	}
	status := core.Status{Services: []core.ServiceStatus{
		ended("fails", "", 3, 5), ended("passes", "", 0, 4), ended("migrate", stack.JobAlways, 0, 3), ended("seed", stack.JobOnce, 0, 2), ended("unnamed", "", 1, 1),
	}}
	for want, flags := range map[string]attachFlags{"migrate": {abortOnExit: true}, "passes": {exitCodeFrom: "fails"}, "fails": {abortOnFailure: true}} {
		flags.services = []string{"fails", "passes", "migrate", "seed"}
		if got := (&attachment{flags: flags}).firstEnd(status).Name; got != want {
			t.Errorf("with %+v it is %q, and not %s", flags, got, want)
		}
	}
}
