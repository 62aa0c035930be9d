package local

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"tutti/internal/host/proc"
	"tutti/internal/stack"
)

// These spare callers a restart that they do not need.

// takeTurn keeps containers that restart at the same time from swapping addresses, where that would restart a caller.
// The result ends the turn.
func (r *rollout) takeTurn(ctx context.Context, resumes bool) func() {
	if r.docker() == nil || r.Service.Kind() != stack.Container || r.hasTurn {
		return func() {}
	}
	return r.awaitTurn(ctx, resumes && r.Step.KeepsAddress && (len(r.Step.Slots) == 1 || r.Step.Rollout.Parallelism == 1))
}

// takeTurnTogether is one turn for all the replicas, which may swap addresses among themselves.
func (r *rollout) takeTurnTogether(ctx context.Context) func() {
	if r.docker() == nil || r.Service.Kind() != stack.Container || !r.Step.KeepsAddress {
		return func() {}
	}
	r.hasTurn = true
	return r.awaitTurn(ctx, true)
}

// awaitTurn says when it gives up, since that explains a caller's restart.
func (r *rollout) awaitTurn(ctx context.Context, alone bool) func() {
	end, inTurn := r.docker().TakeTurn(ctx, alone)
	if !inTurn && ctx.Err() == nil {
		r.Progress("going ahead beside a slower service, so their addresses may change")
	}
	return end
}

// Uncalled implements target.PortWatcher.
func (t *Target) Uncalled(instance stack.Instance) bool { return uncalled(instance) }

// uncalled reports whether a container is up and is known to have no port, as a worker has none.
func uncalled(instance stack.Instance) bool {
	if len(instance.Ports) > 0 || !instance.Judge(time.Now()).State.Up() || !proc.InContainer(instance.PID, instance.ID) {
		return false
	}
	listeners, err := proc.Listeners(instance.PID)
	if err != nil || slices.ContainsFunc(listeners, func(l proc.Listener) bool { return !l.Address.IsLoopback() }) {
		return false
	}
	for _, table := range []string{"udp", "udp6"} {
		sockets, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/%s", instance.PID, table)) // absent where IPv6 is off
		for line := range strings.Lines(string(sockets)) {
			// State 07 is a socket that takes datagrams from anyone, and the address is that of Docker's own DNS server.
			if fields := strings.Fields(line); len(fields) > 3 && fields[3] == "07" && !strings.HasPrefix(fields[1], "0B00007F:") {
				return false
			}
		}
	}
	return true
}
