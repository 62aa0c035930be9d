package target

import (
	"runtime"
	"testing"

	"tutti/internal/stack"
)

func TestWhoeverSeesThePodsGoSeesTheirWorkloadStopped(t *testing.T) {
	pods := []stack.Instance{{ID: "1", Service: "web"}}
	workloadIs := func(state stack.State) map[string]*stack.Workload {
		return map[string]*stack.Workload{"web": {Verdict: stack.Verdict{State: state}}}
	}
	for range 300 {
		view := NewView(func(_, _ *stack.Instance) {})
		view.Replace(pods, workloadIs(stack.Stopping))
		go view.Replace(nil, workloadIs(stack.Stopped))
		for len(view.Replicas("web")) > 0 { // a wait on the signal would wake too late to see a gap
			runtime.Gosched()
		}
		if state := view.Workload("web").State; state != stack.Stopped {
			t.Fatalf("with no pods the workload is %s", state)
		}
	}
}
