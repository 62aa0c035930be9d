package api

import (
	"context"
	"maps"
	"slices"
	"sync"

	"tutti/internal/core"
	"tutti/internal/host/background"
	"tutti/internal/host/gateway"
	"tutti/internal/host/home"
	"tutti/internal/host/proc"
	"tutti/internal/host/supervisor"
	"tutti/internal/stack"
)

// The daemon may have been started under `nice` or a low `ulimit`, which it cannot undo for another stack. A command that
// has more than the daemon therefore starts its stacks' supervisors and the gateway itself.

// helper is a supervisor or a gateway that a request may need.
type helper struct {
	*background.Client
	stack        string
	isSupervisor bool
}

func helpersOf(dir home.Dir, ref core.Ref, request core.Request) (helpers []helper) {
	if ref.Cluster != nil {
		return nil
	}
	specs := map[string]map[string]*stack.Service{ref.Name: request.Resources}
	for _, wanted := range request.Stacks() {
		specs[wanted.Name] = wanted.Services
	}
	served := false
	for name, services := range specs {
		onHost := false
		for _, service := range services {
			onHost = onHost || service.Kind() == stack.Process || len(stack.Value(service.Provider).Command) > 0
			served = served || len(service.Tutti.Endpoints) > 0
		}
		if k := supervisor.NewClient(dir.Stack(name)); onHost || k.HasInstances() {
			helpers = append(helpers, helper{k.Client, name, true})
		}
	}
	if served {
		helpers = append(helpers, helper{gateway.NewClient(dir, ref.Name).Client, ref.Name, false})
	}
	return helpers
}

// stacksOf returns the ids of the stacks that supervisors and the gateway work for.
func stacksOf(ctx context.Context, dir home.Dir, residents []background.Resident) (ids []string) {
	for _, r := range residents {
		if id, has := r.Stack(); has {
			ids = append(ids, id)
			continue
		}
		shared := gateway.NewClient(dir, "")
		routes, _ := shared.AllRoutes(ctx) // one that does not answer has been ended
		shared.Close()
		ids = slices.AppendSeq(ids, maps.Keys(routes))
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// startHelpers costs a few reads of files where the daemon has all that this command has, as it mostly does.
func (c *Client) startHelpers(ctx context.Context, ref core.Ref, request core.Request) {
	helpers, own := helpersOf(c.home, ref, request), proc.OwnAttrs()
	// A new daemon first calls back the helpers whose folders were deleted. The request itself reports an error.
	if len(helpers) == 0 || c.checkFormat() != nil || c.daemon.Start(ctx) != nil {
		return
	}
	daemons, known := c.daemon.Attrs()
	ctx, cancel := context.WithTimeout(ctx, background.StartTimeout)
	defer cancel()
	var starting sync.WaitGroup
	for _, h := range helpers {
		if present, runs := h.Attrs(); runs && !present.CanGive(own) || !runs && known && !daemons.CanGive(own) {
			starting.Go(func() { _ = h.StartAsChild(ctx) }) // the daemon can still start it
		}
	}
	starting.Wait()
	if c.Warn == nil || !slices.Contains([]core.Kind{core.Up, core.Scale, core.Rollback}, request.Kind) {
		return
	}
	for _, h := range helpers {
		if present, runs := h.Attrs(); h.isSupervisor && runs && present.Restricts(own) {
			c.Warn("the host processes of " + h.stack + " were started with a lower priority or lower limits than this shell has, and new ones cannot have more; `tutti stop` and then `tutti up` lifts that")
		}
	}
}

// holdHelpers keeps those that a command has started from leaving while they have no work yet, as during a build: the
// daemon could not start them again as they are. They are held until the operation that release is given has ended.
func (c *call) holdHelpers(request core.Request) (release func(operation string)) {
	if wanted, carried := request.Env.Attrs(); !carried || proc.OwnAttrs().CanGive(wanted) {
		return func(string) {}
	}
	ctx, cancel := context.WithCancel(c.lifetime)
	for _, h := range helpersOf(c.home, c.ref, request) {
		go h.Hold(ctx)
	}
	return func(operation string) {
		go func() {
			defer cancel()
			_ = c.core.Follow(ctx, operation, true, func(stack.Operation) error { return nil }) // a refused request has none
		}()
	}
}
