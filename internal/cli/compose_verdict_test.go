package cli

import (
	"testing"
	"time"

	"tutti/internal/core"
	"tutti/internal/stack"
)

func TestAFailureEndsInComposesWords(t *testing.T) {
	status := core.Status{Services: []core.ServiceStatus{{Instances: []core.InstanceStatus{
		{Instance: stack.Instance{Name: "shop-db-1", Phase: stack.PhaseExited, ExitCode: 3}},
		{Instance: stack.Instance{Name: "shop-api-1", Phase: stack.PhaseRunning}},
	}}}}
	for want, c := range map[string]struct {
		stack.Cause
		timedOut time.Duration
	}{
		"dependency failed to start: container shop-db-1 exited (3)": {Cause: stack.Cause{Failure: stack.Failure{Instance: "shop-db-1"}, Blocked: make([]stack.Wait, 1)}},
		"container shop-api-1 is unhealthy":                          {Cause: stack.Cause{Failure: stack.Failure{Instance: "shop-api-1", Check: "refused"}}},
		"application not healthy after 3s":                           {stack.Cause{Failure: stack.Failure{Instance: "shop-api-1"}}, 3 * time.Second},
		"api hook exited with status 127":                            {Cause: stack.Cause{Failure: stack.Failure{Service: "api", HookExit: 127}}},
		"":                                                           {Cause: stack.Cause{Failure: stack.Failure{Service: "api", Reason: "its port is taken"}}},
	} {
		if got := composeVerdict(c.Cause, status, c.timedOut); got != want {
			t.Errorf("got %q, and not %q", got, want)
		}
	}
}
