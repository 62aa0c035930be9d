package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"tutti/internal/stack"
	"tutti/internal/text"
)

// Exit is the end of one run of an instance.
type Exit struct {
	Service string     `json:"service"`
	Name    string     `json:"name"`
	ID      string     `json:"id"`
	Kind    stack.Kind `json:"kind"`
	Code    int        `json:"exit_code"`
}

// Wait sends the end of the present run of each of some services' instances as it comes, and returns after the last.
func (m *Manager) Wait(ctx context.Context, ref Ref, services []string, send func(Exit) error) error {
	c, release := m.acquire(ref)
	defer release()
	if err := c.observeAs(ctx, ref, Selection{Services: services}); err != nil {
		return err
	}
	var awaited []stack.Instance
	var unknown []error
	for undecided, found := slices.Compact(slices.Sorted(slices.Values(services))), false; ; {
		observed, changed := c.view.Changed(), c.changed.Wait()
		undecided = slices.DeleteFunc(undecided, func(service string) bool {
			if c.state().current != nil && c.record(service).Pending { // the run that is meant is the one that the operation is about to start
				return false
			}
			awaited = append(awaited, runsToAwait(selected(c.view.All(), []string{service}, 0))...)
			return true
		})
		if found = found || len(awaited) > 0; !found && len(undecided) == 0 {
			return NoInstanceError(fmt.Sprintf("no instance of %s has been started; `tutti up -d` does that", text.List(services)))
		}
		slices.SortStableFunc(awaited, func(a, b stack.Instance) int { return a.FinishedAt.Compare(b.FinishedAt) })
		var running []stack.Instance
		for _, run := range awaited {
			switch code, ended, err := c.exitOf(run); {
			case !ended:
				running = append(running, run)
			case err != nil:
				unknown = append(unknown, err)
			default:
				if err := send(Exit{Service: run.Service, Name: run.Name, ID: run.ID, Kind: run.Kind, Code: code}); err != nil {
					return err
				}
			}
		}
		if awaited = running; len(awaited)+len(undecided) == 0 {
			return errors.Join(unknown...)
		}
		select {
		case <-observed:
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// runsToAwait picks among a service's instances: the replicas that have been started, and the one-offs that still run.
// While such a one-off runs, replicas that ended earlier say nothing about it.
func runsToAwait(instances []stack.Instance) []stack.Instance {
	active := func(i stack.Instance) bool { return i.Live() || i.Pending != "" }
	oneOffRuns := slices.ContainsFunc(instances, func(i stack.Instance) bool { return i.OneOff && active(i) })
	return slices.DeleteFunc(instances, func(i stack.Instance) bool {
		return !active(i) && (oneOffRuns || i.OneOff || i.Phase != stack.PhaseExited)
	})
}

// exitOf tells whether the run has ended that an instance was in. It never passes off an unknown code as 0.
func (c *controller) exitOf(run stack.Instance) (code int, ended bool, _ error) {
	now, exists := c.view.Get(run.ID)
	finished := exists && (run.Phase == stack.PhaseExited || !now.FinishedAt.Equal(run.FinishedAt))
	switch {
	case run.Unknown != "":
		return 0, true, &stack.UnreachableError{Message: run.Name + ": " + run.Unknown}
	case exists && !finished && now.Phase != stack.PhaseExited:
		return 0, false, nil
	case exists && (now.ExitUnknown || now.ExitCode == 0 && now.Error != ""):
		return 0, true, NoInstanceError(run.Name + " has ended with no known exit code: " + cmp.Or(now.Error, "its runtime has forgotten it"))
	case finished:
		return now.ExitCode, true, nil
	}
	// It has gone between two looks, as one of `run --rm` does, and only its events remain.
	c.flushEvents()
	events, err := c.manager.store.Events(c.id, 0)
	for _, event := range events {
		if event.ID == run.ID && event.Action == "die" && event.Time.After(run.FinishedAt) {
			code, err := strconv.Atoi(event.Attributes["exitCode"])
			return code, true, err
		}
	}
	return 0, true, cmp.Or[error](err, NoInstanceError(run.Name+" was removed before its exit code could be read"))
}
