package engine

import (
	"fmt"
	"testing"
	"time"

	"tutti/internal/stack"
)

func TestVigil(t *testing.T) {
	const s = time.Second
	began := time.Unix(1000, 0)
	running := func(health stack.Health, output string) stack.Instance {
		return stack.Instance{Phase: stack.PhaseRunning, Health: health, CheckOutput: output, StartedAt: began, UpSince: began}
	}
	ended := func(phase stack.Phase, code, restarts int) stack.Instance {
		return stack.Instance{Phase: phase, ExitCode: code, Restarts: restarts}
	}
	unchecked, pending, ready := running("", ""), running(stack.HealthPending, "refused"), running(stack.HealthPassing, "")
	readyAgain, scarred := ready, pending
	readyAgain.StartedAt, readyAgain.Restarts, scarred.Restarts = began.Add(2*s), 2, 5
	type look struct {
		at       time.Duration
		instance stack.Instance
		want     string
	}
	for name, test := range map[string]struct {
		vigil vigil
		looks []look
	}{
		"no check": {looks: []look{{0, unchecked, "starting, again at 500ms"}, {stack.SettleTime, unchecked, "is running"}}},
		"a check":  {looks: []look{{s / 2, pending, "starting, again at 1s"}, {s, pending, "starting: refused, again at 30s"}, {2 * s, ready, "is ready"}}},
		"unhealthy is retried until the deadline": {looks: []look{
			{40 * s, running(stack.HealthFailing, "500"), "unhealthy: 500, again at 1m0s"},
			{60 * s, running(stack.HealthFailing, "500"), "fails: it was not ready in 1m0s"}}},
		"ready at the deadline": {looks: []look{{60 * s, ready, "is ready"}}},
		"unknown is waited out": {looks: []look{
			{s, stack.Instance{Unknown: "no engine"}, "unknown: no engine, again at 30s"},
			{60 * s, stack.Instance{Unknown: "no engine"}, "fails: it was not ready in 1m0s: unknown: no engine"}}},
		"a clean exit":    {looks: []look{{s, ended(stack.PhaseExited, 0, 0), "is completed"}}},
		"a crash":         {looks: []look{{s, ended(stack.PhaseExited, 1, 0), "fails: exited with code 1"}}},
		"out of restarts": {looks: []look{{4 * s, ended(stack.PhaseExited, 1, 2), "fails: exited with code 1, 3 times in 4s"}}},
		"stopped":         {looks: []look{{s, stack.Instance{Phase: stack.PhaseExited, Stopped: true}, "fails: something else stopped it"}}},
		"no such program": {looks: []look{{s, ended(stack.PhaseRestarting, 127, 1), "fails: exited with code 127: its program was not found or cannot be run"}}},
		"two crashes and a recovery": {looks: []look{
			{31 * s, ended(stack.PhaseRestarting, 1, 2), "exited with code 1; restart 2, again at 1m0s"}, {32 * s, readyAgain, "is ready"}}},
		"a crash loop": {looks: []look{
			{s, ended(stack.PhaseRestarting, 1, 3), "exited with code 1; restart 3, again at 30s"},
			{30 * s, ended(stack.PhaseRestarting, 1, 3), "fails: exited with code 1, 3 times in 30s"}}},
		"earlier crashes are no loop": {vigil{restarts: 5}, []look{{40 * s, scarred, "starting: refused, again at 1m0s"}}},
		"a job":                       {vigil{job: true}, []look{{40 * s, unchecked, "running, again at 1m0s"}, {60 * s, unchecked, "fails: it did not complete in 1m0s"}}},
		"monitored": {vigil{stayFor: 5 * s}, []look{
			{s, ready, "ready; watching it for 5s, again at 6s"}, {5 * s, ready, "ready; watching it for 5s, again at 6s"}, {6 * s, ready, "is ready"}}},
		"restarted between two looks": {vigil{stayFor: 5 * s}, []look{
			{s, ready, "ready; watching it for 5s, again at 6s"},
			{6 * s, readyAgain, "fails: it did not stay up for the 5s that update_config.monitor asks: ready"}}},
	} {
		t.Run(name, func(t *testing.T) {
			v := test.vigil
			v.began, v.allowed, v.deadline = began, time.Minute, began.Add(time.Minute)
			for _, look := range test.looks {
				f := v.look(look.instance, began.Add(look.at))
				got := fmt.Sprintf("%s, again at %s", f.detail, f.again.Sub(began))
				if f.failure != nil {
					got = "fails: " + f.failure.Reason
				} else if f.state != "" {
					got = "is " + string(f.state)
				}
				if got != look.want {
					t.Fatalf("at %s: got %q, want %q", look.at, got, look.want)
				}
			}
		})
	}
}
