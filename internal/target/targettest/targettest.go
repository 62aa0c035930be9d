// Package targettest holds the tests that every target must pass.
package targettest

import (
	"slices"
	"testing"

	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// Subject is a target with one kind of service. Of a target.Orchestrator the tests ask only what a cluster can give:
// it names the instances, keeps none that is stopped, and merges their two streams.
type Subject struct {
	Open func(target.Options) (target.Target, error)
	// Service returns a service that runs a script under sh.
	Service func(name, script string) *stack.Service
	// Pack, if set, adds what a stack needs for this target.
	Pack func(*stack.Stack) *stack.Stack
}

// idle runs until it is told to stop.
const idle = "trap 'exit 0' TERM; echo up; while :; do sleep 1 & wait; done"

// Run tests the contract of target.Target.
func Run(t *testing.T, subject Subject) {
	for name, test := range map[string]func(*testing.T, *harness){
		"staging starts nothing":          stagingStartsNothing,
		"a step may run twice":            stepMayRunTwice,
		"an update replaces":              updateReplaces,
		"scaling keeps the rest":          scalingKeepsTheRest,
		"stop, start and remove":          stopStartAndRemove,
		"a signal arrives":                signalArrives,
		"logs outlast the run":            logsOutlastTheRun,
		"a reopened target sees the same": reopenedSeesTheSame,
		"only listed data goes":           onlyListedDataGoes,
		"nothing stays":                   nothingStays,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newHarness(t, subject))
		})
	}
}

func stagingStartsNothing(t *testing.T, h *harness) {
	h.want(idle, 2)
	change := h.plan()
	var err error
	change.Step, err = h.precreate(change)
	if h.must(err); slices.ContainsFunc(h.instances(), stack.Instance.Live) {
		t.Fatalf("staging started %+v", h.instances())
	}
	ids := h.apply(change)
	if h.expect(stack.PhaseRunning, ids); len(ids) != 2 {
		t.Fatalf("got the instances %v, want two", ids)
	}
}

func stepMayRunTwice(t *testing.T, h *harness) {
	h.want(idle, 1)
	change := h.plan()
	var err error
	change.Step, err = h.precreate(change)
	h.must(err)
	ids := h.apply(change)
	started := h.instances()[0].StartedAt
	h.apply(change)
	again := h.plan()
	h.apply(again)
	if h.expect(stack.PhaseRunning, ids); again.Step.Action != plan.Keep || !h.instances()[0].StartedAt.Equal(started) {
		t.Fatalf("planned %+v, and left %+v", again.Step, h.instances())
	}
}

func updateReplaces(t *testing.T, h *harness) {
	old := h.up(idle, 2)
	ids := h.up("echo new; "+idle, 2)
	if h.expect(stack.PhaseRunning, ids); slices.Contains(ids, old[0]) || slices.Contains(ids, old[1]) {
		t.Fatalf("went from %v to %v", old, ids)
	}
	h.awaitLine("new")
}

func scalingKeepsTheRest(t *testing.T, h *harness) {
	first := h.up(idle, 1)
	both := h.up(idle, 2)
	if h.expect(stack.PhaseRunning, both); len(both) != 2 || both[0] != first[0] {
		t.Fatalf("went from %v to %v", first, both)
	}
	// A cluster chooses for itself which one goes.
	if left := h.up(idle, 1); h.orchestrator != nil && slices.Contains(both, left[0]) {
		first = left[:1]
	}
	h.expect(stack.PhaseRunning, first)
}

func stopStartAndRemove(t *testing.T, h *harness) {
	ids := h.up(idle, 1)
	h.awaitLine("up")
	removal := h.removal()
	for range 2 {
		h.must(h.end(plan.Stop, removal))
		h.expectStopped(ids)
	}
	if again := h.apply(h.plan()); h.orchestrator != nil {
		ids = again
	}
	if h.expect(stack.PhaseRunning, ids); len(ids) != 1 {
		t.Fatalf("got the instances %v, want one", ids)
	}
	for range 2 {
		h.must(h.end(plan.Remove, removal))
		h.expect("", nil)
	}
	h.must(h.Refresh(h.ctx))
	h.expect("", nil)
}

func signalArrives(t *testing.T, h *harness) {
	h.job = true
	h.up("trap 'exit 7' USR1; "+idle, 1)
	h.awaitLine("up")
	h.must(h.end(plan.Kill, h.removal()))
	if instance := h.awaitExit(); instance.ExitCode != 7 || instance.Stopped {
		t.Fatalf("want an exit of its own with 7, got %+v", instance)
	}
}

func logsOutlastTheRun(t *testing.T, h *harness) {
	h.job = true
	h.up("echo one; echo two; echo oops >&2; exit 3", 1)
	followed := h.logs(stack.LogRange{Follow: true})
	h.awaitExit()
	all := h.logs(stack.LogRange{})
	want := []string{"!oops\n", "one\n", "two\n"}
	if h.orchestrator != nil {
		want = []string{"one\n", "oops\n", "two\n"}
	}
	// The two streams may overtake each other.
	if !slices.Equal(slices.Sorted(slices.Values(all)), want) || !slices.Equal(followed, all) {
		t.Fatalf("followed %q, and read %q", followed, all)
	}
	if tail := h.logs(stack.LogRange{Tail: new(1)}); !slices.Equal(tail, all[2:]) {
		t.Fatalf("the tail of %q is %q", all, tail)
	}
}

func reopenedSeesTheSame(t *testing.T, h *harness) {
	ids := h.up(idle, 1)
	h.awaitLine("up")
	started := h.instances()[0].StartedAt
	h.Close()
	h.open()
	if h.expect(stack.PhaseRunning, ids); !h.instances()[0].StartedAt.Equal(started) {
		t.Fatal("it was restarted")
	}
	h.awaitLine("up")

	h.must(h.end(plan.Stop, h.removal()))
	h.Close()
	h.open()
	h.expectStopped(ids)
}
