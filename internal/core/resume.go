package core

import (
	"encoding/json"
	"log/slog"
	"slices"
	"time"

	"tutti/internal/core/store"
	"tutti/internal/stack"
)

// clockWentBack reports that times cannot tell what an interrupted operation has done, so that it has to do all again.
func (c *controller) clockWentBack(began time.Time) bool {
	now := time.Now()
	return began.After(now) || slices.ContainsFunc(c.view.All(), func(i stack.Instance) bool { return i.CreatedAt.After(now) || i.StartedAt.After(now) })
}

// findInterrupted notes the operation that the last daemon left unfinished.
func (c *controller) findInterrupted(s *state) error {
	unfinished, err := c.manager.store.Unfinished(c.id)
	if len(unfinished) == 0 {
		return err
	}
	// A signal has gone alongside the operation before it, and superseded nothing.
	last := len(unfinished) - 1
	for i, candidate := range unfinished {
		if !requestOf(candidate).onlySignals() {
			last = i
		}
	}
	s.interrupted = &unfinished[last]
	return c.commit(s, func(w *writer) {
		for _, superseded := range slices.Concat(unfinished[:last], unfinished[last+1:]) {
			endInterrupted(w, superseded.Operation)
		}
		if revision := latest(w.revisions); revision.Outcome == stack.OutcomeRunning {
			w.changeRevision(revision.Number, func(r *stack.Revision) { r.Outcome = stack.OutcomeInterrupted })
		}
	})
}

func endInterrupted(w *writer, op stack.Operation) {
	op.Outcome, op.Error = stack.OutcomeInterrupted, "the daemon ended before it did"
	w.EndOperation(op)
}

// requestOf returns one of no kind if it cannot be read.
func requestOf(unfinished store.Unfinished) (request Request) {
	if json.Unmarshal(unfinished.Request, &request) != nil {
		return Request{}
	}
	return request
}

// resumeAhead resumes the interrupted operation for a request that would not have superseded it while it ran.
func (c *controller) resumeAhead(request Request) {
	interrupted := c.state().interrupted
	if interrupted == nil {
		return
	}
	earlier := requestOf(*interrupted)
	if earlier.key() != request.key() && (request.yields() || request.onlySignals() || request.Queues() && earlier.Kind.startsServices()) {
		c.resume()
	}
}

// resume finishes the interrupted operation, if there is one and nothing has taken its place.
func (c *controller) resume() {
	interrupted := c.state().interrupted
	if interrupted == nil {
		return
	}
	request := requestOf(*interrupted)
	_, err := commandFor(request.Kind)
	if err == nil {
		err = c.connect(c.manager.lifetime, request.Connection)
	}
	if request.Env = c.header().Env; err == nil && request.removes() {
		err = c.settleFile(c.manager.lifetime, &request) // format 1 need not have stored that
	}
	if err == nil {
		_, _, err = c.begin(request, false)
	}
	if err != nil {
		slog.Warn("cannot finish an interrupted operation", "operation", interrupted.Operation.ID, "error", err)
	}
}
