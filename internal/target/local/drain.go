package local

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/text"
)

const (
	// briefDrain bounds the wait for open connections where nobody counts on the service meanwhile.
	briefDrain = 2 * time.Second
	// publicDrain is the default for an exposed service while other instances take its new callers.
	publicDrain = 30 * time.Second
	// publicHold is about as long as a browser or a proxy in front waits for an answer.
	publicHold = time.Minute
)

// meanwhile says what becomes of a service's new callers while some of its instances stop.
type meanwhile int

const (
	nothingServes meanwhile = iota
	successorFollows
	othersServe
)

func servedIf(others bool) meanwhile {
	if others {
		return othersServe
	}
	return nothingServes
}

// drainLimit is how long the open requests of instances that stop get to finish.
func drainLimit(removal target.Removal, m meanwhile) time.Duration {
	service, limit := removal.Service, removal.Service.StopGrace()
	exposed := len(service.Sites) > 0
	if removal.Grace != nil {
		limit = *removal.Grace
	} else if exposed && m == othersServe && service.Compose.StopGracePeriod == nil {
		limit = publicDrain
	}
	if m == othersServe || m == successorFollows && exposed || asksToFinishRequests(service) {
		return limit
	}
	return min(limit, briefDrain)
}

// succession is an instance's taking the place of one that served an exposed service. All of the service's callers wait
// for it, since the longer drain holds up all of them.
type succession struct {
	hold time.Duration
	// tried is set once the rollout has started the successor or failed to, and run is the start that it left.
	tried bool
	run   time.Time
}

// holdFor is how long callers wait for the successor, which is not at all once it has been judged.
func (s succession) holdFor(successor stack.Instance) time.Duration {
	starts := successor.Phase == stack.PhaseRunning && successor.StartedAt.Equal(s.run) && !successor.Stopping
	unjudged := successor.Health == stack.HealthPending || successor.Health == "" && time.Since(successor.UpSince) < s.hold
	if !s.tried || starts && unjudged {
		return s.hold
	}
	return 0
}

// holdCallers has an exposed service's callers wait for a successor. Call the result once its start has been tried.
func (r *rollout) holdCallers(successor string, m meanwhile) (tried func()) {
	if len(r.Service.Sites) == 0 {
		return func() {}
	}
	hold, routes, service := drainLimit(r.removal(), m)+publicHold, r.routes, r.Service.Name
	r.update(successor, func(i *tracked) { i.succession = succession{hold: hold} })
	return func() {
		r.update(successor, func(i *tracked) { i.succession.run, i.succession.tried = i.raw.StartedAt, true })
		time.AfterFunc(hold, func() { routes.touch(service) }) // one with no check is never judged
	}
}

// asksToFinishRequests is false where a grace period would be used up by a connection that merely stays open.
func asksToFinishRequests(service *stack.Service) bool {
	return service.Compose.StopGracePeriod != nil &&
		!slices.ContainsFunc(slices.Collect(maps.Values(service.Tutti.Endpoints)), func(e stack.Endpoint) bool { return e.Protocol != stack.HTTP })
}

// drain lets the requests that are open at some backends finish, and tells of public ones that an update will cut.
func (t *Target) drain(ctx context.Context, removal target.Removal, backends []string, m meanwhile) {
	limit := drainLimit(removal, m)
	ended, told := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(told)
		select {
		case <-ended:
		case <-time.After(briefDrain + time.Second):
			removal.Progress(fmt.Sprintf("waiting up to %s for open requests and streams", limit))
		}
	}()
	open, err := t.routes.drain(ctx, removal.Service.Name, backends, limit)
	close(ended)
	<-told
	switch service := removal.Service; {
	case ctx.Err() != nil:
	case err != nil:
		removal.Progress("its connections could not be drained: " + err.Error())
	case open > 0 && m != nothingServes && len(service.Sites) > 0 && removal.Grace == nil && service.Compose.StopGracePeriod == nil:
		removal.Warn(fmt.Sprintf("its old instance was stopped with %s still open after %s; stop_grace_period sets how long to wait",
			text.Count(open, "stream"), limit))
	}
}
