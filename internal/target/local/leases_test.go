package local

import (
	"testing"
	"time"

	"tutti/internal/stack"
)

func TestWhoHoldsAnOldAddress(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	run := func(id, address string, started, lastFinished int64) stack.Instance {
		return stack.Instance{ID: id, Phase: stack.PhaseRunning, StartedAt: at(started), FinishedAt: at(lastFinished), Attached: map[string]string{address: "net"}}
	}
	first, stopped := run("a", ".2", 10, 0), stack.Instance{ID: "a", Phase: stack.PhaseExited, StartedAt: at(10), FinishedAt: at(20)}
	completed := stopped
	stopped.Stopped = true
	for name, test := range map[string]struct {
		// seen is the service's instances at each look after the first.
		seen          [][]stack.Instance
		callerStarted int64
		holds         bool
	}{
		"unchanged":                   {[][]stack.Instance{{first}}, 11, false},
		"back at its address":         {[][]stack.Instance{{stopped}, {run("b", ".2", 30, 0)}}, 11, false},
		"at another":                  {[][]stack.Instance{{stopped}, {run("b", ".3", 30, 0)}}, 11, true},
		"a one-shot that runs again":  {[][]stack.Instance{{completed}, {run("a", ".3", 30, 20)}}, 11, false},
		"still down":                  {[][]stack.Instance{{stopped}}, 11, false},
		"restarted unseen":            {[][]stack.Instance{{run("a", ".3", 30, 20)}}, 11, true},
		"both restarted, as at boot":  {[][]stack.Instance{{run("a", ".3", 30, 20)}}, 25, false},
		"both replaced by Compose":    {[][]stack.Instance{{run("b", ".3", 30, 0)}}, 31, false},
		"the caller saw both at once": {[][]stack.Instance{{first, run("b", ".3", 15, 0)}, {stopped, run("b", ".3", 15, 0)}}, 17, true},
	} {
		caller, l := run("c", ".9", test.callerStarted, 0), leases{}.observe([]stack.Instance{first}, nil, true)
		for _, holders := range test.seen {
			l = l.observe(holders, append([]stack.Instance{caller, run("old", ".8", 1, 0)}, holders...), true)
		}
		if got := l.heldBy(caller, map[string]string{"net": ""}); got != test.holds || l.heldBy(caller, map[string]string{"other": ""}) {
			t.Errorf("%s: holds = %t with %+v", name, got, l)
		}
	}
}
