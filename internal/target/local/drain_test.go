package local

import (
	"testing"
	"time"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
	"tutti/internal/target"
)

func TestDrainLimit(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		exposed       bool
		period, flag  time.Duration
		alone, follow time.Duration
		beside        time.Duration
	}{
		"private":               {false, 0, 0, 2 * s, 2 * s, 10 * s},
		"private, with a grace": {false, 5 * s, 0, 5 * s, 5 * s, 5 * s},
		"exposed":               {true, 0, 0, 2 * s, 10 * s, 30 * s},
		"exposed, with a grace": {true, 5 * s, 0, 5 * s, 5 * s, 5 * s},
		"exposed, with -t":      {true, 0, s, s, s, s},
	} {
		removal := target.Removal{Service: &stack.Service{}}
		if c.exposed {
			removal.Service.Sites = map[string]stack.Site{"http": {Host: "shop.test"}}
		}
		if c.period > 0 {
			removal.Service.Compose.StopGracePeriod = new(types.Duration(c.period))
		}
		if c.flag > 0 {
			removal.Grace = &c.flag
		}
		for m, want := range map[meanwhile]time.Duration{nothingServes: c.alone, successorFollows: c.follow, othersServe: c.beside} {
			if got := drainLimit(removal, m); got != want {
				t.Errorf("%s, meanwhile %d: got %s, want %s", name, m, got, want)
			}
		}
	}
}

func TestCallersWaitForASuccessorUntilItIsJudged(t *testing.T) {
	now := time.Now()
	running := func(health stack.Health, age time.Duration) stack.Instance {
		return stack.Instance{Phase: stack.PhaseRunning, StartedAt: now, UpSince: now.Add(-age), Health: health}
	}
	tried := succession{hold: time.Minute, tried: true, run: now}
	for name, c := range map[string]struct {
		succession succession
		successor  stack.Instance
		want       time.Duration
	}{
		"not started yet":       {succession{hold: time.Minute}, stack.Instance{}, time.Minute},
		"slow to start":         {tried, running(stack.HealthPending, time.Hour), time.Minute},
		"new, with no check":    {tried, running("", 0), time.Minute},
		"old, with no check":    {tried, running("", time.Hour), 0},
		"ready":                 {tried, running(stack.HealthPassing, 0), 0},
		"failing":               {tried, running(stack.HealthFailing, 0), 0},
		"exited":                {tried, stack.Instance{Phase: stack.PhaseExited, StartedAt: now}, 0},
		"restarted since":       {succession{hold: time.Minute, tried: true, run: now.Add(-time.Hour)}, running(stack.HealthPending, 0), 0},
		"that succeeds nothing": {succession{}, running(stack.HealthPending, 0), 0},
	} {
		if got := c.succession.holdFor(c.successor); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
